// One block of a tile's quantised activations, as block dots of one row or of two take it.
#pragma once

#include <type_traits>

#include "kernels/matmul/codes.h"
#include "kernels/matmul/squares.h"

namespace idaten::kernels::IDATEN_ISA {

template <typename Math, typename Code = int8_t>
struct QuantisedBlock {
  Code codes[block_depth];
  float scale;
  // What each group's sum of codes contributes: an integer to the dot product where the weights
  // have a zero point, and then a float to multiply by their minimum where they have that.
  static constexpr size_t first_float = Math::has_offset && Math::has_minimum ? Math::groups : 0;
  int32_t sum_terms[first_float + Math::groups];
};

template <typename Math>
inline constexpr bool can_cross = has_crossed_dots && Math::is_narrow;

// Three of a block's four pairs of quads are crossed. With all four, Zen 5 is short of adders.
template <typename Index>
IDATEN_INLINE auto is_crossed(Index quad) {
  return quad / 2 != 1;
}

template <typename Math>
struct CrossableBlock : QuantisedBlock<Math> {
  int32_t crossed_starts[Math::groups];  // What a crossed block dot starts from.
};

// What multiplies a vector of quads, unless the ISA has its own way: one quad in every lane.
template <typename = void>
IDATEN_INLINE I32 load_quads(const int8_t* codes, size_t quad) {
  return broadcast(load<int32_t>(codes + 4 * quad));
}

IDATEN_INLINE void store_codes(int8_t* to, I32 codes) {
  store_i8(to, codes);
}

// Activations that were widened once, not in every tile. A quad is stored as its even pair and then
// its odd one, which is how a mask and a shift take the weights' bytes apart.
struct WordQuads {
  I16 even;
  I16 odd;
};

IDATEN_INLINE void store_codes(int16_t* to, I32 codes) {
  using Words [[gnu::vector_size(vector_bytes / 2)]] = int16_t;
  const F32 ordered = shuffle(bits_as<F32>(codes), F32{}, [](size_t lane) {
    return lane / 4 * 4 + lane % 2 * 2 + lane / 2 % 2;
  });
  store(to, __builtin_convertvector(bits_as<I32>(ordered), Words));
}

IDATEN_INLINE WordQuads load_quads(const int16_t* codes, size_t quad) {
  return {bits_as<I16>(broadcast(load<int32_t>(codes + 4 * quad))),
          bits_as<I16>(broadcast(load<int32_t>(codes + 4 * quad + 2)))};
}

// Each vector of sums is one row of a panel.
template <typename Math>
struct SingleRows {
  using Code = std::conditional_t<Math::bits >= least_word_bits, int16_t, int8_t>;
  using Row = std::conditional_t<can_cross<Math>, CrossableBlock<Math>, QuantisedBlock<Math, Code>>;
  const Row* rows;
  size_t count;

  IDATEN_INLINE auto quads(size_t row, size_t vector) const {
    return load_quads(rows[row].codes, vector);
  }
  IDATEN_INLINE F32 scales(size_t row) const { return broadcast(rows[row].scale); }
  IDATEN_INLINE I32 offsets(size_t row, size_t group) const {
    return broadcast(rows[row].sum_terms[group]);
  }
  IDATEN_INLINE F32 code_sums(size_t row, size_t group) const {
    return broadcast(bits_as<float>(rows[row].sum_terms[Row::first_float + group]));
  }
  // Both arrange their values as the sums of `row` are: one for each column, and its block dot.
  IDATEN_INLINE F32 columns(size_t /*row*/, F32 values) const { return values; }
  template <typename Dots>
  IDATEN_INLINE I32 total(size_t /*row*/, const Dots& dots, size_t own) const {
    return dots[own].total();
  }
};

// The sums of two rows are squares. Each lane's arithmetic is that of a single row.
template <typename Math>
struct PairedRows {
  // Floats and integers are repeated for each column of a square.
  struct Pair {
    int8_t octets[block_depth / 8][2][8];
    float scales[2][2];
    int32_t sum_terms[Math::groups][2][2];
  };
  struct Row : QuantisedBlock<Math> {
    std::byte unused[sizeof(Pair) / 2 - sizeof(QuantisedBlock<Math>)];
  };
  const Row* rows;
  size_t count;

  static IDATEN_INLINE void interleave(Row* two_rows) {
    static_assert(Row::first_float == 0);
    Pair pair;
    for (size_t row = 0; row < 2; ++row) {
      const Row& from = two_rows[row];
      for (size_t octet = 0; octet < block_depth / 8; ++octet) {
        __builtin_memcpy(pair.octets[octet][row], from.codes + 8 * octet, 8);
      }
      for (size_t column = 0; column < 2; ++column) {
        pair.scales[row][column] = from.scale;
        for (size_t group = 0; group < Math::groups; ++group) {
          pair.sum_terms[group][row][column] = from.sum_terms[group];
        }
      }
    }
    store(two_rows, pair);
  }

  // A lone row's octet is followed by other bytes of its block, whose sums are dropped.
  IDATEN_INLINE I32 quads(size_t row, size_t vector) const {
    return load<I32>(is_paired(row) ? pair(row).octets[vector / 2][0]
                                    : rows[row].codes + vector / 2 * 8);
  }
  IDATEN_INLINE F32 scales(size_t row) const {
    return is_paired(row) ? load<F32>(pair(row).scales) : broadcast(rows[row].scale);
  }
  IDATEN_INLINE I32 offsets(size_t row, size_t group) const {
    return is_paired(row) ? load<I32>(pair(row).sum_terms[group])
                          : broadcast(rows[row].sum_terms[group]);
  }
  IDATEN_INLINE F32 code_sums(size_t row, size_t group) const {
    return bits_as<F32>(offsets(row, group));
  }
  IDATEN_INLINE F32 columns(size_t row, F32 values) const {
    return is_paired(row) ? halves(row % 2, values, values) : values;
  }
  template <typename Dots>
  IDATEN_INLINE I32 total(size_t row, const Dots& dots, size_t own) const {
    const auto square = [&](size_t half) { return bits_as<F32>(dots[own | half].total()); };
    return is_paired(row) ? dots[own].total() : bits_as<I32>(halves(0, square(0), square(1)));
  }

 private:
  IDATEN_INLINE bool is_paired(size_t row) const { return (row | 1) < count; }
  IDATEN_INLINE const Pair& pair(size_t row) const {
    return reinterpret_cast<const Pair*>(rows)[row / 2];
  }
};

template <typename Math>
using RowBlock = std::conditional_t<dot_rows == 1, SingleRows<Math>, PairedRows<Math>>;

// Adds a group's exact dot to a row's sums. Every kind of tile does it here, and so rounds alike.
template <typename Math, typename Rows>
IDATEN_INLINE F32 add_scaled(F32 sums, F32 dot, F32 scales, F32 minimums, Rows rows, size_t row,
                             size_t group) {
  sums = multiply_add(dot, rows.columns(row, scales) * rows.scales(row), sums);
  if constexpr (Math::has_minimum) {
    sums = multiply_add(rows.columns(row, minimums), rows.code_sums(row, group), sums);
  }
  return sums;
}

}  // namespace idaten::kernels::IDATEN_ISA
