// From one row of attention scores to the weights of its values.
#pragma once

#include "kernels/simd/math.h"

namespace idaten::kernels::IDATEN_ISA {

// The largest score of some positions, and their sum of exp(score - largest).
struct Softmax {
  float largest;
  float sum;
};

struct PositionRange {
  size_t begin;
  size_t end;
};

// Replaces whole vectors of scores with exp(score - largest), given each lane's largest.
IDATEN_INLINE Softmax exponentiate(float* scores, size_t end, F32 largest) {
  largest = largest_of_lanes(largest);
  F32 sum{};
  for (size_t index = 0; index < end; index += lanes) {
    const F32 weights = exponential(load<F32>(scores + index) - largest);
    store(scores + index, weights);
    sum += weights;
  }
  return {largest[0], sum_of_lanes(sum)[0]};
}

// The same inside `visible`; elsewhere the weights are zero.
inline Softmax weigh_scores(float* scores, size_t count, PositionRange visible) {
  const size_t end = pieces(count, lanes) * lanes;
  F32 largest = broadcast(-infinity);
  for (size_t index = 0; index < end; index += lanes) {
    F32 values = load<F32>(scores + index);
    if (index < visible.begin || index + lanes > visible.end) {
      // A position before the range wraps around to a large number.
      const U32 distance =
          bits_as<U32>(lane_indices()) + static_cast<uint32_t>(index - visible.begin);
      values = distance < static_cast<uint32_t>(visible.end - visible.begin) ? values
                                                                             : broadcast(-infinity);
      store(scores + index, values);
    }
    largest = larger(values, largest);
  }
  return exponentiate(scores, end, largest);
}

}  // namespace idaten::kernels::IDATEN_ISA
