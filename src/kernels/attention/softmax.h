// From one row of attention scores to the weights of its values. Scores are in units of ln 2.
#pragma once

#include "kernels/simd/math.h"

namespace idaten::kernels::IDATEN_ISA {

// The largest score of some positions, and their sum of 2^(score - largest).
struct Softmax {
  float largest;
  float sum;
};

struct PositionRange {
  size_t begin;
  size_t end;

  bool is_empty() const { return begin >= end; }
  PositionRange joined(PositionRange other) const {
    return {smaller(begin, other.begin), larger(end, other.end)};
  }
  // Relative to the `count` positions from `first` on.
  PositionRange within(size_t first, size_t count) const {
    const auto clip = [&](size_t position) {
      return smaller(larger(position, first) - first, count);
    };
    return {clip(begin), clip(end)};
  }
};

// Makes the scores outside `visible` minus infinity, whatever they were, up to the end of the
// vector that holds `count`. Returns the largest.
IDATEN_INLINE float mask_scores(float* scores, size_t count, PositionRange visible) {
  F32 largest = broadcast(-infinity);
  size_t index = 0;
  for (; visible.begin == 0 && index + 2 * lanes <= visible.end; index += 2 * lanes) {
    largest = larger(larger(load<F32>(scores + index), load<F32>(scores + index + lanes)), largest);
  }
  for (; index < count; index += lanes) {
    // A position before the range wraps around to a large number.
    const U32 distance =
        bits_as<U32>(lane_indices()) + static_cast<uint32_t>(index - visible.begin);
    const F32 values = distance < static_cast<uint32_t>(visible.end - visible.begin)
                           ? load<F32>(scores + index)
                           : broadcast(-infinity);
    store(scores + index, values);
    largest = larger(values, largest);
  }
  return largest_of_lanes(largest)[0];
}

// Replaces scores with their weights, and returns the sum.
IDATEN_INLINE float weigh_scores(float* scores, size_t count, float largest) {
  F32 sum{};
  for (size_t index = 0; index < count; index += lanes) {
    const F32 weights = binary_exponential(load<F32>(scores + index) - largest);
    store(scores + index, weights);
    sum += weights;
  }
  return sum_of_lanes(sum)[0];
}

}  // namespace idaten::kernels::IDATEN_ISA
