// The arithmetic of float weights: a panel is one vector for each step of the depth, widened to f32
// as it is loaded, and activations stay f32. Both are padded with zeros to whole blocks.
#pragma once

#include "kernels/kernel_set.h"
#include "kernels/matmul/stored_columns.h"
#include "kernels/simd/factors.h"
#include "kernels/simd/transpose.h"

namespace idaten::kernels::IDATEN_ISA {

template <typename Element, F32 (*Widen)(const void*)>
struct FloatProduct {
  struct Activations {
    float values[block_depth];
  };
  static constexpr size_t tile_rows = float_tile_rows;
  static constexpr size_t step_bytes = lanes * sizeof(Element);
  static constexpr size_t block_bytes = block_depth * step_bytes;

  static IDATEN_INLINE size_t block_offset(size_t block) { return block * block_bytes; }

  static void pack_panel(const std::byte* stored, size_t columns, size_t depth, std::byte* panel) {
    interleave_columns<sizeof(Element)>({stored, columns, depth * sizeof(Element)}, panel);
  }

  static void unpack_column(const std::byte* panel, size_t depth, size_t lane, float* out) {
    for (size_t step = 0; step < depth; ++step) {
      out[step] = Widen(panel + step * step_bytes)[lane];
    }
  }

  static IDATEN_INLINE void pack_activations(const float* in, size_t count, Activations& out) {
    if (count == block_depth) {
      out = load<Activations>(in);
    } else {
      out = {};
      __builtin_memcpy(out.values, in, count * sizeof(float));
    }
  }

  // Where one load brings in several factors, a block is [step][row]: however tall a tile is, its
  // factors then take a quarter of a register for each row.
  static IDATEN_INLINE void interleave_rows(Activations* rows, size_t count)
    requires(factor_lanes > 1)
  {
    float mixed[tile_rows * block_depth];
    size_t first = 0;
    for (; first + lanes <= count; first += lanes) {
      for (size_t step = 0; step < block_depth; step += lanes) {
        F32 square[lanes];
        for (size_t row = 0; row < lanes; ++row) {
          square[row] = load<F32>(rows[first + row].values + step);
        }
        transpose(square);
        for (size_t index = 0; index < lanes; ++index) {
          store(mixed + (step + index) * count + first, square[index]);
        }
      }
    }
    for (; first < count; ++first) {
      for (size_t step = 0; step < block_depth; ++step) {
        mixed[step * count + first] = rows[first].values[step];
      }
    }
    __builtin_memcpy(rows, mixed, count * sizeof(Activations));
  }

  template <bool Prefetch, size_t Rows, size_t Panels>
  static IDATEN_INLINE void accumulate(const Activations* rows,
                                       const std::byte* const (&panels)[Panels], size_t block,
                                       ptrdiff_t ahead, F32 (&sums)[Rows][Panels],
                                       size_t steps = block_depth) {
    constexpr size_t line_steps = cache_line / step_bytes;
#pragma GCC unroll 1
    for (size_t first = 0; first < steps; first += line_steps) {
      const size_t offset = block_offset(block) + first * step_bytes;
      if constexpr (Prefetch) {
        IDATEN_UNROLL
        for (const std::byte* panel : panels) {
          prefetch<cache_line>(panel + ahead + first * step_bytes);
        }
      }
      const float* line = reinterpret_cast<const float*>(rows) + place_of<Rows>(0, first);
      FactorRun<factor_lanes> factors;
      IDATEN_UNROLL
      for (size_t step = 0; step < line_steps; ++step) {
        add_step(line, step, factors, panels, offset + step * step_bytes, sums);
      }
    }
  }

 private:
  template <size_t Rows>
  static IDATEN_INLINE size_t place_of(size_t row, size_t step) {
    return factor_lanes > 1 ? step * Rows + row : row * block_depth + step;
  }

  template <size_t Rows, size_t Panels>
  static IDATEN_INLINE void add_step(const float* line, size_t step,
                                     FactorRun<factor_lanes>& factors,
                                     const std::byte* const (&panels)[Panels], size_t offset,
                                     F32 (&sums)[Rows][Panels]) {
    F32 weights[Panels];
    IDATEN_UNROLL
    for (size_t panel = 0; panel < Panels; ++panel) {
      weights[panel] = Widen(panels[panel] + offset);
    }
    IDATEN_UNROLL
    for (size_t row = 0; row < Rows; ++row) {
      const size_t place = place_of<Rows>(row, step);
      // Every other row spares Zen 4 enough broadcasts. More, or any with 16-bit weights, slow
      // Zen 5.
      const bool in_place = sizeof(Element) == 4 && row % 2 == 1;
      if (place % factor_lanes == 0) {
        factors.take(line + place);
      }
      IDATEN_UNROLL
      for (size_t panel = 0; panel < Panels; ++panel) {
        factors.add_product(place % factor_lanes, weights[panel], sums[row][panel], in_place);
      }
    }
  }
};

}  // namespace idaten::kernels::IDATEN_ISA
