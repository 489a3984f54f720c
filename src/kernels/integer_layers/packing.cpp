// Both operands of an integer layer, on their way into the forms that its kernels read.
#include "kernels/integer_layers/entries.h"

namespace idaten::kernels::IDATEN_ISA::integer_layers {
namespace {

// Up to a vector of codes.
template <typename Element>
IDATEN_INLINE void put(std::byte* to, U8 codes, size_t count) {
  if constexpr (sizeof(Element) == 1) {
    store_bytes(to, codes, count);
  } else {
    store_bytes(to, zip<1, vector_bytes, 0>(codes, U8{}), smaller(2 * count, vector_bytes));
    if (2 * count > vector_bytes) {
      store_bytes(to + vector_bytes, zip<1, vector_bytes, 1>(codes, U8{}),
                  2 * count - vector_bytes);
    }
  }
}

template <typename Element>
IDATEN_INLINE void copy_run(const uint8_t* from, size_t count, uint8_t flip, std::byte* to) {
  size_t index = 0;
  for (; index + vector_bytes <= count; index += vector_bytes) {
    put<Element>(to + index * sizeof(Element), load<U8>(from + index) ^ flip, vector_bytes);
  }
  if (index < count) {
    put<Element>(to + index * sizeof(Element), load_bytes(from + index, count - index) ^ flip,
                 count - index);
  }
}

// Compilers vectorise this.
template <typename Element, size_t Planes>
void join_planes(const uint8_t* __restrict from, ptrdiff_t plane_step, size_t pixels, uint8_t flip,
                 Element* __restrict to) {
  for (size_t pixel = 0; pixel < pixels; ++pixel) {
    repeat<Planes>([&](size_t plane) {
      to[pixel * Planes + plane] = from[static_cast<ptrdiff_t>(plane) * plane_step + pixel] ^ flip;
    });
  }
}

// Whole steps, of channels whose codes are contiguous.
void pack_along_depth(const CodeMatrix matrix, size_t width, std::byte* to) {
  constexpr size_t depth = ProductDot::depth;
  const uint32_t flip = matrix.flip * 0x01010101U;
  for (size_t channel = 0; channel < matrix.channels; ++channel) {
    const uint8_t* from = matrix.codes + static_cast<ptrdiff_t>(channel) * matrix.channel_step;
#pragma GCC unroll 4
    for (size_t step = 0; step < matrix.depth / depth; ++step) {
      uint32_t codes = 0;
      __builtin_memcpy(&codes, from + step * depth, depth);
      codes ^= flip;
      __builtin_memcpy(to + (step * width + channel) * depth, &codes, depth);
    }
  }
}

// Whole steps, of channels that lie side by side.
void pack_across_channels(const CodeMatrix matrix, size_t width, std::byte* to) {
  constexpr size_t depth = ProductDot::depth;
  for (size_t step = 0; step < matrix.depth / depth; ++step, to += width * depth) {
    U8 rows[depth];
    repeat<depth>([&](size_t row) {
      const auto index = static_cast<ptrdiff_t>(step * depth + row);
      rows[row] =
          load_bytes(matrix.codes + index * matrix.depth_step, matrix.channels) ^ matrix.flip;
    });
    I32 packed[4] = {};
    if constexpr (depth == 4) {
      interleave(rows, packed);
      to_channel_order(packed);
    } else {
      packed[0] = bits_as<I32>(zip<1, vector_bytes, 0>(rows[0], rows[1]));
      packed[1] = bits_as<I32>(zip<1, vector_bytes, 1>(rows[0], rows[1]));
    }
    repeat<depth>([&](size_t vector) {
      if (vector * vector_bytes < width * depth) {
        store_bytes(to + vector * vector_bytes, bits_as<U8>(packed[vector]),
                    smaller(width * depth - vector * vector_bytes, vector_bytes));
      }
    });
  }
}

}  // namespace

template <typename Element>
void copy_codes(const CodeCopy& shared) {
  const CodeCopy copy = shared;
  const bool to_is_dense = copy.to_step == copy.channels * sizeof(Element);
  const bool is_interleaved = copy.channel_step == 1 || copy.channels == 1;
  if (is_interleaved && to_is_dense && copy.pixel_step == static_cast<ptrdiff_t>(copy.channels)) {
    copy_run<Element>(copy.from, copy.pixels * copy.channels, copy.flip, copy.to);
    return;
  }
  if (copy.channels == 3 && to_is_dense && copy.pixel_step == 1) {
    join_planes<Element, 3>(copy.from, copy.channel_step, copy.pixels, copy.flip,
                            reinterpret_cast<Element*>(copy.to));
    return;
  }
  for (size_t pixel = 0; pixel < copy.pixels; ++pixel) {
    const uint8_t* const from = copy.from + static_cast<ptrdiff_t>(pixel) * copy.pixel_step;
    std::byte* const to = copy.to + pixel * copy.to_step;
    if (copy.channel_step == 1) {
      copy_run<Element>(from, copy.channels, copy.flip, to);
      continue;
    }
    for (size_t channel = 0; channel < copy.channels; channel = opaque(channel + 1)) {
      store<Element>(to + channel * sizeof(Element),
                     from[static_cast<ptrdiff_t>(channel) * copy.channel_step] ^ copy.flip);
    }
  }
}

template void copy_codes<uint8_t>(const CodeCopy&);
template void copy_codes<uint16_t>(const CodeCopy&);

// The lanes beyond the last channel are left with any value, since their sums are dropped.
void pack_panel(const CodeMatrix& matrix, std::byte* panel) {
  constexpr size_t depth = ProductDot::depth;
  const size_t width = pieces(matrix.channels, lanes) * lanes;
  const size_t steps = pieces(matrix.depth, depth);
  std::byte* const weights = panel + width * channel_header_bytes;
  size_t done = matrix.depth / depth * depth;
  if (matrix.depth_step == 1) {
    pack_along_depth(matrix, width, weights);
  } else if (matrix.channel_step == 1) {
    pack_across_channels(matrix, width, weights);
  } else {
    done = 0;
  }
  for (size_t index = done; index < steps * depth; ++index) {
    for (size_t channel = 0; channel < matrix.channels; channel = opaque(channel + 1)) {
      const ptrdiff_t at = static_cast<ptrdiff_t>(channel) * matrix.channel_step +
                           static_cast<ptrdiff_t>(index) * matrix.depth_step;
      store<uint8_t>(weights + (index / depth * width + channel) * depth + index % depth,
                     index < matrix.depth ? matrix.codes[at] ^ matrix.flip : 0);
    }
  }
  const I32 ones = broadcast(depth == 4 ? 0x01010101 : 0x00010001);
  for (size_t channel = 0; channel < width; channel += lanes) {
    const I32 zeros = load<I32>(matrix.zeros + channel);
    I32 sums = less_product(I32{}, zeros, static_cast<int32_t>(matrix.terms));
    for (size_t step = 0; step < steps; ++step) {
      sums = ProductDot::add(sums, ones,
                             ProductDot::weights(weights + (step * width + channel) * depth));
    }
    store(panel + channel * sizeof(int32_t), sums);
    store(panel + (width + channel) * sizeof(int32_t), zeros);
  }
}

}  // namespace idaten::kernels::IDATEN_ISA::integer_layers
