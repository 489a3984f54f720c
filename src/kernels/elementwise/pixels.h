// The walk over a kernel's pixels.
#pragma once

#include "kernels/elementwise/elements.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {

// Consecutive pixels of one row of a result.
struct Stretch {
  size_t image;
  size_t y;
  size_t x;
  size_t count;
  std::byte* out;
};

IDATEN_INLINE void for_each_stretch(const Pixels& pixels, size_t height, size_t width,
                                    const auto& body) {
  Stretch stretch = {pixels.first / width / height, pixels.first / width % height,
                     pixels.first % width, 0, pixels.out};
  for (size_t left = pixels.count; left > 0; left -= stretch.count) {
    stretch.count = smaller(left, width - stretch.x);
    body(stretch);
    stretch.out += static_cast<ptrdiff_t>(stretch.count) * pixels.out_stride;
    stretch.x = 0;
    stretch.y = stretch.y + 1 == height ? 0 : stretch.y + 1;
    stretch.image += stretch.y == 0 ? 1 : 0;
  }
}

}  // namespace idaten::kernels::IDATEN_ISA::elementwise
