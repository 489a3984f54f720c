// Pools and resizes of f32 images that lie plane by plane, and are best left that way.
#pragma once

#include <span>

#include "ir/operators/image.h"
#include "kernels/elementwise/kernels.h"
#include "lowering/emission.h"

namespace idaten::lowering {

// Whether a convolution soon reads the node's result, padded or not. It will want channels last.
bool feeds_convolution(const ir::Node& node, const ir::Graph& graph);

// Each adds nothing and gives false if the input lies otherwise or no kernel fits.
bool emit_planar_pool(const ir::Node& node, Emission& steps, ir::PoolKind kind,
                      const kernels::Pooling& pooling);
bool emit_planar_resize(const ir::Node& node, Emission& steps, bool blends,
                        std::span<const kernels::Sample> vertical,
                        std::span<const kernels::Sample> horizontal);

}  // namespace idaten::lowering
