// The arithmetic of bf16 weights on bf16 instructions. Each activation becomes a sum of `Terms`
// bf16 values: one rounds it, and three hold it exactly.
#pragma once

#include "kernels/kernel_set.h"
#include "kernels/matmul/stored_columns.h"
#include "kernels/simd/bf16_stores.h"

namespace idaten::kernels::IDATEN_ISA {

// A panel is a run of steps, and a step holds `StepDepth` consecutive weights of each column in
// turn. Weights and activations are padded with zeros to whole blocks.
template <size_t StepDepth, size_t Terms>
struct Bf16Layout {
  struct Activations {
    uint16_t terms[Terms][block_depth];
  };
  static constexpr size_t step_bytes = lanes * StepDepth * sizeof(uint16_t);
  static constexpr size_t block_bytes = block_depth / StepDepth * step_bytes;

  static IDATEN_INLINE size_t block_offset(size_t block) { return block * block_bytes; }

  static void pack_panel(const std::byte* stored, size_t columns, size_t depth, std::byte* panel) {
    interleave_columns<2 * StepDepth>({stored, columns, 2 * depth}, panel);
  }

  static void unpack_column(const std::byte* panel, size_t depth, size_t lane, float* out) {
    for (size_t index = 0; index < depth; ++index) {
      out[index] = bits_as<float>(uint32_t{load<uint16_t>(panel + offset_of(index, lane))} << 16);
    }
  }

  static IDATEN_INLINE void pack_activations(const float* in, size_t count, Activations& out) {
    IDATEN_UNROLL
    for (size_t first = 0; first < block_depth; first += lanes) {
      F32 rest = first < count ? load_floats(in + first, smaller(lanes, count - first)) : F32{};
      // Each term but the last takes the next eight bits, which leaves an exact difference.
      IDATEN_UNROLL
      for (size_t term = 0; term + 1 < Terms; ++term) {
        store_upper_halves(out.terms[term] + first, bits_as<U32>(rest));
        rest -= bits_as<F32>(bits_as<U32>(rest) & 0xffff0000);
      }
      store_bf16(out.terms[Terms - 1] + first, rest);
    }
  }

 private:
  static IDATEN_INLINE size_t offset_of(size_t index, size_t lane) {
    return index / StepDepth * step_bytes + 2 * (lane * StepDepth + index % StepDepth);
  }
};

// The policy `Dot` has:
//   step_depth          how many weights of a column one instruction takes: 2 or 4
//   tile_rows
//   sums_are_squares    as squares.h describes; the activations of two rows then take turns
//   Tile<Rows, Panels>  a tile's sums, in whatever arrangement the instruction keeps them
//     Tile(sums)
//     add(terms, row_bytes, step, weights)  weights is U32[Panels][step_depth / 2]
//     finish(sums)
template <typename Dot, size_t Terms>
struct Bf16Product : Bf16Layout<Dot::step_depth, Terms> {
  using Layout = Bf16Layout<Dot::step_depth, Terms>;
  using Activations = typename Layout::Activations;
  static constexpr size_t tile_rows = Dot::tile_rows;
  static constexpr bool sums_are_squares = Dot::sums_are_squares;

  static IDATEN_INLINE void interleave_rows(Activations* rows, size_t count)
    requires(sums_are_squares)
  {
    static_assert(Terms == 1);
    for (size_t row = 0; row + 1 < count; row += 2) {
      uint16_t pair[block_depth / Dot::step_depth][2][Dot::step_depth];
      for_each_pair<block_depth / Dot::step_depth, 2>([&](size_t step, size_t own) {
        __builtin_memcpy(pair[step][own], rows[row + own].terms[0] + step * Dot::step_depth,
                         sizeof(pair[step][own]));
      });
      __builtin_memcpy(rows + row, pair, sizeof(pair));
    }
  }

  template <bool Prefetch, size_t Rows, size_t Panels>
  static IDATEN_INLINE void accumulate(const Activations* rows,
                                       const std::byte* const (&panels)[Panels], size_t block,
                                       ptrdiff_t ahead, F32 (&sums)[Rows][Panels]) {
    constexpr size_t steps = block_depth / Dot::step_depth;
    constexpr size_t step_vectors = Layout::step_bytes / vector_bytes;
    typename Dot::template Tile<Rows, Panels> tile(sums);
    IDATEN_UNROLL
    for (size_t step = 0; step < steps; ++step) {
      U32 weights[Panels][step_vectors];
      IDATEN_UNROLL
      for (size_t panel = 0; panel < Panels; ++panel) {
        const std::byte* from = panels[panel] + Layout::block_offset(block);
        if constexpr (Prefetch) {
          prefetch_share<Layout::block_bytes, steps>(panels[panel] + ahead, step);
        }
        IDATEN_UNROLL
        for (size_t vector = 0; vector < step_vectors; ++vector) {
          weights[panel][vector] = load<U32>(from + (step * step_vectors + vector) * vector_bytes);
        }
      }
      IDATEN_UNROLL
      for (size_t term = 0; term < Terms; ++term) {
        tile.add(reinterpret_cast<const std::byte*>(rows->terms[term]), sizeof(Activations), step,
                 weights);
      }
    }
    tile.finish(sums);
  }
};

}  // namespace idaten::kernels::IDATEN_ISA
