// Steps that work on the lines of a tensor along some of its axes.
#pragma once

#include <algorithm>
#include <bitset>
#include <optional>

#include "base/arithmetic.h"
#include "lowering/elementwise/converter.h"
#include "lowering/emission.h"

namespace idaten::lowering {

using AxisSet = std::bitset<Shape::max_rank>;

// A dense tensor as [outer, length, inner], with its lines along the middle axis.
struct Sections {
  size_t outer = 1;
  size_t length = 1;
  size_t inner = 1;
  bool is_exact = false;  // Whether they are codes to sum, which floats hold up to 65,536 of.

  // Long lines are summed in parts, which threads share and which keep rounding errors small. The
  // cut depends on neither the threads nor the batch.
  size_t part_length() const {
    const size_t usual = std::clamp<size_t>((is_exact ? 131072 : 16384) / inner, 64, 32768);
    return length < 2 * usual ? length : usual;
  }
  size_t parts() const { return divide_up(length, part_length()); }
};

// Nothing if other axes lie between the chosen ones.
inline std::optional<Sections> sections_of(const Shape& shape, const ir::AxisOrder& order,
                                           AxisSet chosen) {
  Sections sections;
  for (const size_t axis : order) {
    if (chosen[axis] && shape[axis] != 1 && sections.inner != 1) {
      return std::nullopt;
    }
    (chosen[axis]           ? sections.length
     : sections.length == 1 ? sections.outer
                            : sections.inner) *= shape[axis];
  }
  return sections;
}

// A dense tensor whose lines a step reads.
struct LineSource {
  Tensor tensor;
  Coding coding;
  Sections sections;
  bool is_widened = coding.dtype != DType::F32;
};

// Some lines, and where they lie in the tensor.
struct PlacedLines {
  kernels::Lines lines;  // As the kernel reads them.
  size_t number;         // The first one's place in [outer, parts, inner].
  size_t offset;         // Of their first element, in bytes.
  Extents extents;
  kernels::Plane plane;  // With no address.

  kernels::Plane in(const Tensor& tensor) const {
    return {tensor.data<std::byte>() + offset, plane.row_stride, plane.column_stride};
  }
};

// Calls body(placed lines) on all parts of all lines. Widened ones lie densely in scratch.
template <typename Body>
void add_by_lines(Emission& steps, StepLabel label, std::span<const Tensor> used,
                  const LineSource& x, size_t part_length, Body body) {
  // Floats of this many elements stay in the first cache level.
  constexpr size_t piece = 4096;
  const size_t outer = x.sections.outer;
  const size_t length = x.sections.length;
  const size_t inner = x.sections.inner;
  const size_t parts = divide_up(length, part_length);
  const size_t size = size_of(x.coding.dtype);
  const auto visit = [=, converter = Converter(steps.isa(), {x.coding})](
                         size_t element, kernels::Lines lines, size_t number, std::byte* scratch) {
    const bool is_along = lines.step == 1;
    const Extents extents = {is_along ? lines.count : lines.length,
                             is_along ? lines.length : lines.count};
    PlacedLines placed = {
        lines,
        number,
        element * size,
        extents,
        {nullptr, static_cast<ptrdiff_t>((is_along ? lines.length : lines.step) * size),
         static_cast<ptrdiff_t>(size)}};
    placed.lines.in = x.is_widened ? scratch : placed.in(x.tensor).data;
    if (x.is_widened) {
      converter.widen(extents, placed.in(x.tensor), reinterpret_cast<float*>(scratch));
      placed.lines.step = is_along ? 1 : lines.count;
    }
    body(placed);
  };
  if (inner == 1 && parts == 1) {
    const size_t most = std::max<size_t>(piece / length, 1);
    const auto by_rows = [=](size_t first, size_t count, std::byte* scratch) {
      const size_t step = x.is_widened ? most : count;
      for (size_t line = first; line < first + count; line += step) {
        visit(line * length, {nullptr, std::min(step, first + count - line), length, 1}, line,
              scratch);
      }
    };
    // Narrow elements that are read in place cost only their bytes.
    const size_t cost = x.is_widened ? length : divide_up(length * size, sizeof(float));
    steps.add_by_rows(std::move(label), used, outer, cost, by_rows, 1,
                      x.is_widened ? most * length * sizeof(float) : 0);
    return;
  }
  const size_t width = std::min<size_t>(
      inner, x.is_widened ? std::clamp<size_t>(piece / part_length / 16 * 16, 16, 256) : 256);
  const size_t strips = divide_up(inner, width);
  const auto by_strips = [=, sections = x.sections](size_t first, size_t count,
                                                    std::byte* scratch) {
    for (size_t strip = first; strip < first + count; ++strip) {
      const size_t part = strip / strips;
      const size_t column = strip % strips * width;
      const size_t skipped = part % parts * part_length;
      const size_t row = part / parts * sections.length + skipped;
      visit(row * sections.inner + column,
            {nullptr, std::min(width, sections.inner - column),
             std::min(part_length, sections.length - skipped), sections.inner},
            part * sections.inner + column, scratch);
    }
  };
  steps.add_by_rows(std::move(label), used, outer * parts * strips, part_length * width, by_strips,
                    1, x.is_widened ? part_length * width * sizeof(float) : 0);
}

}  // namespace idaten::lowering
