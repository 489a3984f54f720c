// What the image kernels share: the walk over pixels, a window's taps and a blend.
#pragma once

#include "kernels/elementwise/elements.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {

// The positions first, first + dilation, ... of `count` taps.
struct Taps {
  ptrdiff_t first;
  ptrdiff_t count;
};

// Of an output's taps, those from position `begin` up to `end`. Only borders need a division.
IDATEN_INLINE Taps taps_within(const PoolAxis& axis, size_t output, ptrdiff_t begin,
                               ptrdiff_t end) {
  const ptrdiff_t first = static_cast<ptrdiff_t>(output) * axis.stride - axis.pad_before;
  const ptrdiff_t last = first + (axis.size - 1) * axis.dilation;
  const ptrdiff_t early = first < begin ? (begin - first - 1) / axis.dilation + 1 : 0;
  const ptrdiff_t late = last >= end ? (last - end) / axis.dilation + 1 : 0;
  return {first + early * axis.dilation, larger<ptrdiff_t>(axis.size - early - late, 0)};
}

IDATEN_INLINE ptrdiff_t padded_taps(const PoolAxis& axis, size_t output) {
  return taps_within(axis, output, -axis.pad_before, axis.input + axis.pad_after).count;
}

IDATEN_INLINE F32 blend(F32 first, F32 second, F32 share) {
  return multiply_add(second, share, first * (1 - share));
}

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
