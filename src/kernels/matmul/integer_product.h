// The arithmetic of block-quantised weights: activations become int8 block by block, each block's
// dot product is exact, and floats come in once a block to scale it.
#pragma once

#include "kernels/matmul/integer_formats.h"

namespace idaten::kernels::IDATEN_ISA {

template <typename Scheme>
struct QuantisedBlock {
  int8_t codes[block_depth];
  float scale;
  // What each group's sum of codes contributes: an integer to the dot product where the weights
  // have a zero point, a float to multiply by their minimum where they have that.
  int32_t sum_terms[Scheme::groups];
};

template <typename Format>
struct IntegerProduct {
  using Scheme = typename Format::Scheme;
  using Activations = QuantisedBlock<Scheme>;
  using Decoded = DecodedFormat<Scheme>;
  static constexpr size_t tile_rows = integer_tile_rows;
  static constexpr size_t block_bytes = Format::block_bytes;
  static constexpr size_t group_depth = block_depth / Scheme::groups;
  static_assert(Scheme::zero == 0 || !Scheme::has_minimum);

  static IDATEN_INLINE size_t block_offset(size_t block) { return Format::block_offset(block); }

  static void pack_column(const std::byte* stored, size_t depth, size_t lane, std::byte* panel) {
    for (size_t block = 0; block < depth / block_depth; ++block) {
      Format::pack_block(stored, block, lane, panel);
    }
  }

  static IDATEN_INLINE void decode_block(const std::byte* panel, size_t block,
                                         typename Decoded::Block& out) {
    Decoded::template decode<Format>(panel, block, out);
  }

  static void unpack_column(const std::byte* panel, size_t depth, size_t lane, float* out) {
    for (size_t block = 0; block < depth / block_depth; ++block) {
      typename Decoded::Block decoded;
      decode_block(panel, block, decoded);
      for (size_t index = 0; index < block_depth; ++index) {
        const auto code = static_cast<int>(decoded.quads[index / 4][lane] >> (index % 4 * 8) & 255);
        const auto& factors = decoded.factors[index / group_depth];
        float value = factors[0][lane] * static_cast<float>(code - Scheme::zero);
        if constexpr (Scheme::has_minimum) {
          value += factors[1][lane];
        }
        out[block * block_depth + index] = value;
      }
    }
  }

  static IDATEN_INLINE void pack_activations(const float* in, size_t /*count*/, Activations& out) {
    constexpr size_t vectors = block_depth / lanes;
    // Magnitudes compare as integers, where NaN is the largest and so reaches the output. The
    // floor keeps the reciprocal finite.
    I32 magnitude = bits_as<I32>(broadcast(1e-30F));
    IDATEN_UNROLL
    for (size_t vector = 0; vector < vectors; ++vector) {
      magnitude = larger(magnitude, load<I32>(in + vector * lanes) & 0x7fffffff);
    }
    const float largest = bits_as<F32>(largest_of_lanes(magnitude))[0];
    const F32 reciprocal = broadcast(127.0F / largest);
    out.scale = largest * (1.0F / 127);

    U32 sums[Scheme::groups] = {};
    IDATEN_UNROLL
    for (size_t vector = 0; vector < vectors; ++vector) {
      const I32 codes = round_to_integer(load<F32>(in + vector * lanes) * reciprocal);
      store_i8(out.codes + vector * lanes, codes);
      sums[vector * lanes / group_depth] += bits_as<U32>(codes);
    }
    IDATEN_UNROLL
    for (size_t group = 0; group < Scheme::groups; ++group) {
      // The sum of finite values fits; the narrowing keeps that of NaN's codes harmless.
      const auto sum = static_cast<int16_t>(sum_of_lanes(sums[group])[0]);
      out.sum_terms[group] = Scheme::has_minimum
                                 ? bits_as<int32_t>(out.scale * static_cast<float>(sum))
                                 : -Scheme::zero * sum;
    }
  }

  template <bool Prefetch, size_t Rows, size_t Panels>
  static IDATEN_INLINE void accumulate(const Activations* rows,
                                       const std::byte* const (&panels)[Panels], size_t block,
                                       F32 (&sums)[Rows][Panels]) {
    IDATEN_UNROLL
    for (size_t group = 0; group < Scheme::groups; ++group) {
      Dot dots[Rows][Panels];
      dot_group<Prefetch>(rows, panels, block, group, dots);
      IDATEN_UNROLL
      for (size_t panel = 0; panel < Panels; ++panel) {
        const F32 scales = Format::scales(panels[panel], block, group);
        IDATEN_UNROLL
        for (size_t row = 0; row < Rows; ++row) {
          F32& sum = sums[row][panel];
          sum = multiply_add(to_float(dots[row][panel].total()), scales * rows[row].scale, sum);
          if constexpr (Scheme::has_minimum) {
            sum = multiply_add(Format::minimums(panels[panel], block, group),
                               broadcast(bits_as<float>(rows[row].sum_terms[group])), sum);
          }
        }
      }
    }
  }

 private:
  using Dot = BlockDot<Scheme::bits, Scheme::zero>;

  template <bool Prefetch, size_t Rows, size_t Panels>
  static IDATEN_INLINE void dot_group(const Activations* rows,
                                      const std::byte* const (&panels)[Panels], size_t block,
                                      size_t group, Dot (&dots)[Rows][Panels]) {
    IDATEN_UNROLL
    for (size_t step = 0; step < group_depth / 4; ++step) {
      const size_t quad = group * group_depth / 4 + step;
      U32 weights[Panels];
      IDATEN_UNROLL
      for (size_t panel = 0; panel < Panels; ++panel) {
        if constexpr (Prefetch) {
          prefetch_share<block_bytes, block_quads>(panels[panel] + block_offset(block), quad);
        }
        weights[panel] = Format::quads(panels[panel], block, quad);
      }
      IDATEN_UNROLL
      for (size_t row = 0; row < Rows; ++row) {
        const I32 activations = broadcast(load<int32_t>(rows[row].codes + 4 * quad));
        IDATEN_UNROLL
        for (size_t panel = 0; panel < Panels; ++panel) {
          if (step == 0) {
            dots[row][panel].start(broadcast(Scheme::zero == 0 ? 0 : rows[row].sum_terms[group]));
          }
          dots[row][panel].add(step, weights[panel], activations);
        }
      }
    }
  }
};

}  // namespace idaten::kernels::IDATEN_ISA
