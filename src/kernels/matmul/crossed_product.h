// Block dots with three eighths fewer multiplications, by Winograd's identity for inner products:
//
//   a0 w0 + a1 w1 = (a0 + w1) (a1 + w0) - a0 a1 - w0 w1
//
// The last two terms belong to a row and to a column alone, so each is worked out once. That turns
// two dot products into one and two additions, which pays on a core whose adders would otherwise
// idle. The sums are the same integers, so the bits are those of the other tiles.
#pragma once

#include "kernels/matmul/decoded.h"

namespace idaten::kernels::IDATEN_ISA {

// Only the tiers that have crossed dots define it.
template <typename = void>
I32 add_quad_products(I32 sums, U32 unsigned_bytes, U32 signed_bytes);

template <typename Math>
struct CrossedProduct {
  using Activations = typename SingleRows<Math>::Row;
  static constexpr size_t tile_rows = integer_tile_rows;
  static constexpr size_t group_quads = block_quads / Math::groups;

  // A dot product takes one unsigned operand and one signed, so w1 is centred on 128 and w0 on 0.
  struct Block : DecodedBlock<Math> {
    F32 column_terms[Math::groups];  // w0 w1, plus rounding_shift.
  };

  template <typename Scheme>
  static IDATEN_INLINE void prepare(const DecodedBlock<Math>& decoded, Block& out) {
    for_each_pair<Math::groups, Math::has_minimum ? 2 : 1>([&](size_t group, size_t kind) {
      out.factors[group][kind] = decoded.factors[group][kind];
    });
    IDATEN_UNROLL
    for (size_t group = 0; group < Math::groups; ++group) {
      I32 term = bits_as<I32>(broadcast(rounding_shift));
      IDATEN_UNROLL
      for (size_t quad = group * group_quads; quad < (group + 1) * group_quads; quad += 2) {
        U32 first = decoded.quads[quad];
        U32 second = decoded.quads[quad + 1];
        if (is_crossed(quad)) {
          first = add_to_bytes(first, -Math::centre);
          second = add_to_bytes(second, 128 - Math::centre);
          term = add_quad_products(term, second, first);
        }
        out.quads[quad] = first;
        out.quads[quad + 1] = second;
      }
      out.column_terms[group] = bits_as<F32>(term);
    }
  }

  template <bool Prefetch, size_t Rows, size_t Panels>
  static IDATEN_INLINE void accumulate(const Activations* rows,
                                       const std::byte* const (&panels)[Panels], size_t block,
                                       ptrdiff_t /*ahead*/, F32 (&sums)[Rows][Panels]) {
    const auto at = [&](size_t panel) -> const Block& {
      return reinterpret_cast<const Block*>(panels[panel])[block];
    };
    IDATEN_UNROLL
    for (size_t group = 0; group < Math::groups; ++group) {
      I32 dots[Rows][Panels];
      for_each_pair<Rows, Panels>([&](size_t row, size_t panel) {
        dots[row][panel] = broadcast(rows[row].crossed_starts[group]);
      });
      IDATEN_UNROLL
      for (const size_t quad : step_order) {
        if (quad / group_quads == group) {
          is_crossed(quad) ? add_step<true>(rows, at, quad, dots)
                           : add_step<false>(rows, at, quad, dots);
        }
      }
      for_each_pair<Rows, Panels>([&](size_t row, size_t panel) {
        // Both terms started from the bits of rounding_shift, so the difference is also a float.
        const F32 dot = bits_as<F32>(dots[row][panel]) - at(panel).column_terms[group];
        const auto& factors = at(panel).factors[group];
        sums[row][panel] = in_register(add_scaled<Math>(sums[row][panel], dot, factors[0],
                                                        factors[Math::has_minimum ? 1 : 0],
                                                        SingleRows<Math>{rows, Rows}, row, group));
      });
    }
  }

 private:
  // A crossed step takes two quads and mostly adds; a plain one only multiplies. In turn, they keep
  // both kinds of unit busy.
  static constexpr size_t step_order[] = {0, 2, 4, 3, 6};

  template <bool Crossed, typename BlockAt, size_t Rows, size_t Panels>
  static IDATEN_INLINE void add_step(const Activations* rows, const BlockAt& at, size_t quad,
                                     I32 (&dots)[Rows][Panels]) {
    U32 weights[Panels][2];
    for_each_pair<Panels, Crossed ? 2 : 1>([&](size_t panel, size_t next) {
      weights[panel][next] = held(at(panel).quads[quad + next]);
    });
    IDATEN_UNROLL
    for (size_t row = 0; row < Rows; ++row) {
      const auto activations = [&](size_t next) {
        return held(U32{} + load<uint32_t>(rows[row].codes + 4 * (quad + next)));
      };
      const U32 first = activations(0);
      const U32 second = Crossed ? activations(1) : U32{};
      IDATEN_UNROLL
      for (size_t panel = 0; panel < Panels; ++panel) {
        I32& dot = dots[row][panel];
        if constexpr (Crossed) {
          dot = add_quad_products(dot, add_bytes(first, weights[panel][1]),
                                  add_bytes(second, weights[panel][0]));
        } else {
          dot = add_quad_products(dot, weights[panel][0], first);
        }
      }
    }
  }

  static IDATEN_INLINE U32 held(U32 value) {
    return bits_as<U32>(in_register(bits_as<F32>(value)));
  }
  static IDATEN_INLINE U32 add_bytes(U32 first, U32 second) {
    return bits_as<U32>(bits_as<U8>(first) + bits_as<U8>(second));
  }
};

}  // namespace idaten::kernels::IDATEN_ISA
