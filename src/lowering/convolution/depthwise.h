// The layers whose window slides: depthwise ones, and a network's first.
#pragma once

#include "lowering/convolution/panels.h"

namespace idaten::lowering::convolution {

inline bool is_depthwise(const Layer& layer) {
  return layer.depth == 1 && layer.op.groups > 1;
}

// Null if the layer has none.
const kernels::SlidingKernel* find_sliding(const Layer& layer);
// A panel for each vector of channels.
Panels sliding_panels(const Layer& layer, Compilation& compilation);

// One image's inputs, from the first channel that a block reads.
struct SlidingInput {
  const float* image;
  ImageSteps steps;
  size_t ring = 0;  // If not zero, row r lies in the place of row r % ring.
};

// For a block of single channels, which `to` and `bias` point to the start of.
kernels::SlidingLayer sliding_arguments(const Layer& layer, const Geometry& geometry,
                                        const Panels& panels, const Block& block,
                                        const SlidingInput& x, const float* bias,
                                        const kernels::Destination& to);

// Prefetches a block of a photograph row by row, which brings it from memory several times as fast
// as the many short streams of a window would.
void fetch_photograph(const SlidingInput& x, const Block& block);

// The same destination, from a later pixel on.
inline kernels::Destination advanced(kernels::Destination to, size_t pixels) {
  to.out += static_cast<ptrdiff_t>(pixels) * to.out_stride;
  if (to.residual != nullptr) {
    to.residual += static_cast<ptrdiff_t>(pixels) * to.residual_stride;
  }
  return to;
}

}  // namespace idaten::lowering::convolution
