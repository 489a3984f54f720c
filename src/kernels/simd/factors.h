// Consecutive floats of a product's left operand, each of which multiplies whole vectors.
#pragma once

#include "kernels/simd/simd.h"

namespace idaten::kernels::IDATEN_ISA {

// An ISA may have its own way to do these three.
template <typename Float>
IDATEN_INLINE F32 multiply_add_scalar(Float factor, F32 values, F32 sums) {
  return multiply_add(broadcast(factor), values, sums);
}

template <typename Float>
IDATEN_INLINE F32 multiply_add_from(const Float* factor, F32 values, F32 sums) {
  return multiply_add_scalar(*factor, values, sums);
}

template <typename Vector>
IDATEN_INLINE F32 multiply_add_lane(Vector factors, size_t lane, F32 values, F32 sums) {
  return multiply_add(broadcast(factors[lane]), values, sums);
}

// `factor_lanes` of them come in with one load, and a multiply names the lane.
template <size_t Count>
class FactorRun {
 public:
  static_assert(Count == lanes);

  IDATEN_INLINE void take(const float* from) { factors_ = load<F32>(from); }
  IDATEN_INLINE void add_product(size_t index, F32 values, F32& sums,
                                 bool /*in_place*/ = false) const {
    sums = multiply_add_lane(factors_, index, values, sums);
  }

 private:
  F32 factors_;
};

// On x86 one holds no register until it is used. On Arm it is loaded at once, or clang would load
// it again for every vector. With `in_place`, AVX-512's multiply reads it from memory, which saves
// a broadcast and costs a load for each vector: a tile gains from that only for some of its rows.
template <>
class FactorRun<1> {
 public:
  IDATEN_INLINE void take(const float* from) {
    from_ = from;
    if constexpr (factor_lanes > 1) {
      factor_ = *from;
    }
  }
  IDATEN_INLINE void add_product(size_t /*index*/, F32 values, F32& sums,
                                 bool in_place = false) const {
    if constexpr (factor_lanes > 1) {
      sums = multiply_add_scalar(factor_, values, sums);
    } else {
      sums = in_place ? multiply_add_from(from_, values, sums)
                      : multiply_add_scalar(*from_, values, sums);
    }
  }

 private:
  const float* from_;
  float factor_;
};

// How many registers the factors of a tile's rows hold.
IDATEN_INLINE constexpr size_t factor_registers(size_t rows) {
  return factor_lanes > 1 ? rows : 1;
}

}  // namespace idaten::kernels::IDATEN_ISA
