// The arithmetic of 16-bit floats in fixed point. x86 multiplies two pairs of 16-bit integers in
// the time that it takes for one pair of floats.
//
// Each block of weights or activations has a scale, which sets the length of its vector of codes.
// A dot product is at most the product of two lengths, so it is exact in 32 bits. Bounding each
// code instead would leave it two bits fewer.
#pragma once

#include "kernels/integer_layers/dots.h"
#include "kernels/matmul/codes.h"
#include "kernels/matmul/fixed_point_kernels.h"
#include "kernels/matmul/stored_columns.h"

namespace idaten::kernels::IDATEN_ISA {

// A panel is a run of blocks, in which a step holds two codes of each column in turn. The scales
// are powers of two, which keeps all but the smallest weights exact. Their exponents come in one
// vector before each group of blocks, so that the codes stay aligned.
struct FixedPointProduct {
  struct Activations {
    int16_t codes[block_depth];
    float scale;
  };
  static constexpr size_t tile_rows = float_tile_rows;
  static constexpr size_t steps = block_depth / 2;
  static constexpr size_t code_bytes = steps * vector_bytes;
  static constexpr size_t block_bytes = code_bytes + lanes;

  static IDATEN_INLINE size_t block_offset(size_t block) {
    return block * code_bytes + pieces(block, fixed_point_group) * vector_bytes;
  }

  template <F32 (*Widen)(const void*)>
  static void pack(const std::byte* stored, size_t columns, size_t depth, std::byte* panel) {
    const StoredColumns rows = {stored, columns, 2 * depth};
    for (size_t block = 0; block < pieces(depth, block_depth); ++block) {
      const size_t offset = 2 * block * block_depth;
      const size_t bytes = smaller(2 * block_depth, rows.bytes - offset);
      U32 pairs[steps + StoredColumns::spare_words];
      rows.load_stretch(offset, bytes, pairs);
      for (size_t step = pieces(bytes, 4); step < steps; ++step) {
        pairs[step] = U32{};
      }
      const auto pack_half = [&](size_t first) {
        return pack_pairs<Widen>(reinterpret_cast<const std::byte*>(pairs) + first,
                                 panel + codes_offset(block) + first);
      };
      store_bytes(panel + exponents_offset(block),
                  alternate_lanes(0, pack_half(0), pack_half(vector_bytes / 2)));
    }
  }

  static void unpack_column(const std::byte* panel, size_t depth, size_t lane, float* out) {
    for (size_t index = 0; index < depth; ++index) {
      const size_t block = index / block_depth;
      const size_t pair = index % block_depth / 2 * lanes + lane;
      const auto code = load<int16_t>(panel + codes_offset(block) + 4 * pair + index % 2 * 2);
      out[index] = static_cast<float>(code) * scales_of(panel, block)[lane];
    }
  }

  static IDATEN_INLINE void pack_activations(const float* in, size_t count, Activations& out) {
    constexpr size_t vectors = block_depth / lanes;
    F32 values[vectors];
    for (size_t vector = 0; vector < vectors; ++vector) {
      const size_t first = vector * lanes;
      values[vector] =
          first < count ? load_floats(in + first, smaller(lanes, count - first)) : F32{};
    }
    const I32 exponent = largest_of_lanes(exponents_for(values));
    const F32 squares = sum_of_lanes(scale_and_square(values, exponent));
    // NaN and infinity pass through this to the scale.
    const F32 length = square_root(larger(broadcast(1.0F), squares));
    const F32 factor = activation_length / length;
    for (size_t vector = 0; vector < vectors; ++vector) {
      store_codes(out.codes + vector * lanes, values[vector], factor);
    }
    out.scale = (length * (1 / activation_length) * power_of_two(exponent))[0];
  }

  template <bool Prefetch, size_t Rows, size_t Panels>
  static IDATEN_INLINE void accumulate(const Activations* rows,
                                       const std::byte* const (&panels)[Panels], size_t block,
                                       ptrdiff_t ahead, F32 (&sums)[Rows][Panels]) {
    I32 dots[Rows][Panels];
    for_each_pair<Rows, Panels>([&](size_t row, size_t panel) { dots[row][panel] = I32{}; });
    const size_t offset = codes_offset(block);
    IDATEN_UNROLL
    for (size_t step = 0; step < steps; ++step) {
      I32 weights[Panels];
      IDATEN_UNROLL
      for (size_t panel = 0; panel < Panels; ++panel) {
        if constexpr (Prefetch) {
          prefetch_share<block_bytes, steps>(panels[panel] + ahead, step);
        }
        weights[panel] = load<I32>(panels[panel] + offset + step * vector_bytes);
      }
      IDATEN_UNROLL
      for (size_t row = 0; row < Rows; ++row) {
        const I32 pair = broadcast(load<int32_t>(rows[row].codes + 2 * step));
        IDATEN_UNROLL
        for (size_t panel = 0; panel < Panels; ++panel) {
          dots[row][panel] = integer_layers::PairDot::add(dots[row][panel], pair, weights[panel]);
        }
      }
    }
    for_each_pair<Rows, Panels>([&](size_t row, size_t panel) {
      sums[row][panel] = multiply_add(to_float(dots[row][panel]) * scales_of(panels[panel], block),
                                      broadcast(rows[row].scale), sums[row][panel]);
    });
  }

 private:
  // Rounding adds at most sqrt(32) / 2 to a length, and 32763 * 65539 is under 2^31.
  static constexpr float activation_length = 32760;
  static constexpr float weight_length = 65536;

  static IDATEN_INLINE size_t codes_offset(size_t block) {
    return block_offset(block + 1) - code_bytes;
  }
  static IDATEN_INLINE size_t exponents_offset(size_t block) {
    return block_offset(block - block % fixed_point_group) + block % fixed_point_group * lanes;
  }

  // Exponents are biased, as in a float.
  static IDATEN_INLINE F32 power_of_two(I32 exponents) { return bits_as<F32>(exponents << 23); }
  static IDATEN_INLINE F32 scales_of(const std::byte* panel, size_t block) {
    return power_of_two(load_i8(panel + exponents_offset(block)) & 0xff);
  }

  // Of the least scales under which each lane's values fit 16 bits, and whose reciprocals are
  // finite.
  template <size_t Count>
  static IDATEN_INLINE I32 exponents_for(const F32 (&values)[Count]) {
    I32 largest = broadcast(int32_t{15} << 23);
    IDATEN_UNROLL
    for (const F32 value : values) {
      largest = larger(largest, bits_as<I32>(value) & 0x7f800000);
    }
    return (largest >> 23) - 14;
  }

  // Divides the values by their scales, after which their squares cannot overflow, and sums those.
  template <size_t Count>
  static IDATEN_INLINE F32 scale_and_square(F32 (&values)[Count], I32 exponents) {
    F32 squares = {};
    IDATEN_UNROLL
    for (F32& value : values) {
      value *= power_of_two(254 - exponents);
      squares = multiply_add(value, value, squares);
    }
    return squares;
  }

  // One block of half of a panel's columns, each of which has two lanes. Returns their exponents.
  template <F32 (*Widen)(const void*)>
  static IDATEN_INLINE U32 pack_pairs(const std::byte* halves, std::byte* codes) {
    F32 weights[steps];
    IDATEN_UNROLL
    for (size_t step = 0; step < steps; ++step) {
      weights[step] = Widen(halves + step * vector_bytes);
    }
    I32 exponents = exponents_for(weights);
    exponents = larger(exponents, swap_lanes(exponents, 1));
    F32 squares = scale_and_square(weights, exponents);
    squares += swap_lanes(squares, 1);
    // A comparison that holds is -1. The length is under 4 times its bound.
    constexpr float bound = weight_length * weight_length;
    const I32 halvings = -(squares >= bound) - (squares >= 4 * bound);
    IDATEN_UNROLL
    for (size_t step = 0; step < steps; ++step) {
      store_codes(codes + step * vector_bytes, weights[step], power_of_two(127 - halvings));
    }
    // An infinite scale takes a weight that is not finite to the results.
    return bits_as<U32>(squares < __builtin_inff() ? exponents + halvings : I32{} + 255);
  }

  static IDATEN_INLINE void store_codes(void* to, F32 values, F32 factors) {
    store_halves(to, bits_as<U32>(multiply_add(values, factors, broadcast(rounding_shift))));
  }
};

template <F32 (*Widen)(const void*)>
struct FixedPointOf : FixedPointProduct {
  static constexpr auto pack_panel = pack<Widen>;
};

}  // namespace idaten::kernels::IDATEN_ISA
