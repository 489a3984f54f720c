// How well the workspace is used, as a figure and as a drawing.
#pragma once

#include <span>
#include <string>

#include "runtime/report.h"

namespace idaten::cli {

// The most bytes that are in use at one step, which no plan of these buffers can go below.
size_t largest_live_set(std::span<const runtime::MemoryReport> segments);

// An SVG image with a rectangle for each buffer: steps go across and addresses up.
std::string draw_memory_plan(std::string_view title,
                             std::span<const runtime::MemoryReport> segments,
                             std::span<const runtime::StepReport> steps);

}  // namespace idaten::cli
