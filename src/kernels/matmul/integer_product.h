// The arithmetic of block-quantised weights: activations become int8 block by block, each block's
// dot product is exact, and floats come in once a block to scale it.
#pragma once

#include "kernels/matmul/integer_rows.h"

namespace idaten::kernels::IDATEN_ISA {

template <typename Format>
struct IntegerProduct {
  using Math = typename Format::Math;
  using Activations = typename RowBlock<Math>::Row;
  static constexpr size_t tile_rows = integer_tile_rows;
  static constexpr bool sums_are_squares = dot_rows == 2;
  static constexpr size_t group_depth = block_depth / Math::groups;

  template <bool Prefetch, size_t Rows, size_t Panels>
  static IDATEN_INLINE void accumulate(const Activations* rows,
                                       const std::byte* const (&panels)[Panels], size_t block,
                                       ptrdiff_t ahead, F32 (&sums)[Rows][Panels]) {
    add_passes<Prefetch, 0, 0>({rows, Rows}, panels, block, ahead, sums);
  }

 private:
  using Dot = BlockDot<Math::bits, Math::has_offset>;

  template <size_t Rows>
  static constexpr size_t padded_rows = pieces(Rows, dot_rows) * dot_rows;

  template <size_t Rows, size_t Panels>
  static constexpr bool is_crowded = padded_rows<Rows> * Panels > most_dots<Math::bits>;

  template <size_t Rows, size_t Panels>
  static constexpr DotPass pass_of =
      is_crowded<Rows, Panels> ? crowded_pass : DotPass{padded_rows<Rows>, Panels, 1};

  // The pass that starts at row `First` and panel `Left`, and those after it. Pointers are opaque
  // because compilers would keep what two passes share in registers, and spill it.
  template <bool Prefetch, size_t First, size_t Left, size_t Rows, size_t Panels>
  static IDATEN_INLINE void add_passes(RowBlock<Math> rows,
                                       const std::byte* const (&all_panels)[Panels], size_t block,
                                       ptrdiff_t ahead, F32 (&sums)[Rows][Panels]) {
    constexpr DotPass pass = pass_of<Rows, Panels>;
    constexpr size_t end = smaller(First + pass.rows, Rows);
    const std::byte* panels[pass.panels];
    IDATEN_UNROLL
    for (size_t panel = 0; panel < pass.panels; ++panel) {
      panels[panel] = First != 0 ? opaque(all_panels[Left + panel]) : all_panels[Left + panel];
    }
    IDATEN_UNROLL
    for (size_t group = 0; group < Math::groups; ++group) {
      Dot dots[pass.panels][padded_rows<end - First>];
      dot_group<Prefetch && First == 0, First, pass.held_vectors>(rows, panels, block, ahead, group,
                                                                  dots);
      IDATEN_UNROLL
      for (size_t panel = 0; panel < pass.panels; ++panel) {
        const F32 scales = Format::factors(panels[panel], block, group, 0);
        F32 minimums{};
        if constexpr (Math::has_minimum) {
          minimums = Format::factors(panels[panel], block, group, 1);
        }
        IDATEN_UNROLL
        for (size_t row = First; row < end; ++row) {
          F32& sum = sums[row][Left + panel];
          sum = add_scaled<Math>(sum, to_float(rows.total(row, dots[panel], row - First)), scales,
                                 minimums, rows, row, group);
          if constexpr (is_crowded<Rows, Panels>) {
            sum = in_register(sum);  // No registers are left for working on all rows at once.
          }
        }
      }
    }
    if constexpr (end < Rows) {
      add_passes<Prefetch, end, Left>(rows, all_panels, block, ahead, sums);
    } else if constexpr (Left + pass.panels < Panels) {
      rows.rows = Rows > 2 ? opaque(rows.rows) : rows.rows;
      add_passes<Prefetch, 0, Left + pass.panels>(rows, all_panels, block, ahead, sums);
    }
  }

  template <bool Prefetch, size_t First, size_t Held, size_t Panels, size_t Rows>
  static IDATEN_INLINE void dot_group(RowBlock<Math> rows, const std::byte* const (&panels)[Panels],
                                      size_t block, ptrdiff_t ahead, size_t group,
                                      Dot (&dots)[Panels][Rows]) {
    constexpr size_t steps = group_depth / 4;
    decltype(rows.quads(0, 0)) activations[Rows];
    IDATEN_UNROLL
    for (size_t first = 0; first < steps; first += Held) {
      U32 weights[Held][Panels];
      for_each_pair<Held, Panels>([&](size_t held, size_t panel) {
        const size_t vector = group * steps + first + held;
        if constexpr (Prefetch) {
          prefetch_share<Format::block_bytes, block_quads>(panels[panel] + ahead, vector);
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
            dot.start(Math::has_offset ? rows.offsets(First + row, group) : I32{});
          }
          dot.add(step, weights[held][panel], activations[row]);
        }
      });
    }
  }
};

}  // namespace idaten::kernels::IDATEN_ISA
