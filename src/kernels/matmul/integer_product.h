// The arithmetic of block-quantised weights: activations become int8 block by block, each block's
// dot product is exact, and floats come in once a block to scale it.
#pragma once

#include <type_traits>

#include "kernels/matmul/integer_formats.h"
#include "kernels/matmul/integer_rows.h"

namespace idaten::kernels::IDATEN_ISA {

template <typename Format>
struct IntegerProduct {
  using Scheme = typename Format::Scheme;
  using RowBlock = std::conditional_t<dot_rows == 1, SingleRows<Scheme>, PairedRows<Scheme>>;
  using Activations = typename RowBlock::Row;
  using Decoded = DecodedFormat<Scheme>;
  static constexpr size_t tile_rows = integer_tile_rows;
  static constexpr bool sums_are_squares = dot_rows == 2;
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
        const QuadPlace place = place_of_quad(index / 4, lane);
        const int code = Scheme::value_of(decoded.quads[place.vector][place.lane] >> index % 4 * 8);
        const auto& factors = decoded.factors[index / group_depth];
        float value = factors[0][lane] * static_cast<float>(code);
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
    out.scale = largest * (1.0F / 127 / (1 << Scheme::position));

    U32 sums[Scheme::groups] = {};
    IDATEN_UNROLL
    for (size_t vector = 0; vector < vectors; ++vector) {
      const I32 codes = round_to_integer(load<F32>(in + vector * lanes) * reciprocal);
      store_codes(out.codes + vector * lanes, codes);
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

  static IDATEN_INLINE void interleave_rows(Activations* rows, size_t count)
    requires(sums_are_squares)
  {
    for (size_t row = 0; row + 1 < count; row += 2) {
      RowBlock::interleave(rows + row);
    }
  }

  template <bool Prefetch, size_t Rows, size_t Panels>
  static IDATEN_INLINE void accumulate(const Activations* rows,
                                       const std::byte* const (&panels)[Panels], size_t block,
                                       F32 (&sums)[Rows][Panels]) {
    add_passes<Prefetch, 0, 0>({rows, Rows}, panels, block, sums);
  }

 private:
  using Dot = BlockDot<Scheme::bits, Scheme::zero>;

  template <size_t Rows>
  static constexpr size_t padded_rows = pieces(Rows, dot_rows) * dot_rows;

  template <size_t Rows, size_t Panels>
  static constexpr bool is_crowded = padded_rows<Rows> * Panels > most_dots<Scheme::bits>;

  template <size_t Rows, size_t Panels>
  static constexpr DotPass pass_of =
      is_crowded<Rows, Panels> ? crowded_pass : DotPass{padded_rows<Rows>, Panels, 1};

  // The pass that starts at row `First` and panel `Left`, and those after it. Pointers are opaque
  // because compilers would keep what two passes share in registers, and spill it.
  template <bool Prefetch, size_t First, size_t Left, size_t Rows, size_t Panels>
  static IDATEN_INLINE void add_passes(RowBlock rows, const std::byte* const (&all_panels)[Panels],
                                       size_t block, F32 (&sums)[Rows][Panels]) {
    constexpr DotPass pass = pass_of<Rows, Panels>;
    constexpr size_t end = smaller(First + pass.rows, Rows);
    const std::byte* panels[pass.panels];
    IDATEN_UNROLL
    for (size_t panel = 0; panel < pass.panels; ++panel) {
      panels[panel] = First != 0 ? opaque(all_panels[Left + panel]) : all_panels[Left + panel];
    }
    IDATEN_UNROLL
    for (size_t group = 0; group < Scheme::groups; ++group) {
      Dot dots[pass.panels][padded_rows<end - First>];
      dot_group<Prefetch && First == 0, First, pass.held_vectors>(rows, panels, block, group, dots);
      IDATEN_UNROLL
      for (size_t panel = 0; panel < pass.panels; ++panel) {
        const F32 scales = Format::scales(panels[panel], block, group);
        F32 minimums{};
        if constexpr (Scheme::has_minimum) {
          minimums = Format::minimums(panels[panel], block, group);
        }
        IDATEN_UNROLL
        for (size_t row = First; row < end; ++row) {
          F32& sum = sums[row][Left + panel];
          sum = multiply_add(to_float(rows.total(row, dots[panel], row - First)),
                             rows.columns(row, scales) * rows.scales(row), sum);
          if constexpr (Scheme::has_minimum) {
            sum = multiply_add(rows.columns(row, minimums), rows.code_sums(row, group), sum);
          }
          if constexpr (is_crowded<Rows, Panels>) {
            sum = in_register(sum);  // No registers are left for working on all rows at once.
          }
        }
      }
    }
    if constexpr (end < Rows) {
      add_passes<Prefetch, end, Left>(rows, all_panels, block, sums);
    } else if constexpr (Left + pass.panels < Panels) {
      rows.rows = Rows > 2 ? opaque(rows.rows) : rows.rows;
      add_passes<Prefetch, 0, Left + pass.panels>(rows, all_panels, block, sums);
    }
  }

  template <bool Prefetch, size_t First, size_t Held, size_t Panels, size_t Rows>
  static IDATEN_INLINE void dot_group(RowBlock rows, const std::byte* const (&panels)[Panels],
                                      size_t block, size_t group, Dot (&dots)[Panels][Rows]) {
    constexpr size_t steps = group_depth / 4;
    decltype(rows.quads(0, 0)) activations[Rows];
    IDATEN_UNROLL
    for (size_t first = 0; first < steps; first += Held) {
      U32 weights[Held][Panels];
      for_each_pair<Held, Panels>([&](size_t held, size_t panel) {
        const size_t vector = group * steps + first + held;
        if constexpr (Prefetch) {
          prefetch_share<block_bytes, block_quads>(panels[panel] + block_offset(block), vector);
        }
        weights[held][panel] = Format::quads(panels[panel], block, vector);
      });
      for_each_pair<Rows / dot_rows, Held>([&](size_t band, size_t held) {
        const size_t row = band * dot_rows;
        const size_t step = first + held;
        if (step % steps_per_load == 0) {
          activations[row] = rows.quads(First + row, group * steps + step);
        }
        IDATEN_UNROLL
        for (size_t panel = 0; panel < Panels; ++panel) {
          Dot& dot = dots[panel][row + step % dot_rows];
          if (step < dot_rows) {
            dot.start(Scheme::zero == 0 ? I32{} : rows.offsets(First + row, group));
          }
          dot.add(step, weights[held][panel], activations[row]);
        }
      });
    }
  }
};

}  // namespace idaten::kernels::IDATEN_ISA
