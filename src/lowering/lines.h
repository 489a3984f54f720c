// The lines along a value's last axis, with the work that is yet to be done on each. A norm or a
// rotation travels to its reader in this form, and so costs neither a step nor a pass over memory.
#pragma once

#include <functional>
#include <vector>

#include "lowering/step_list.h"

namespace idaten::lowering {

// A tensor as contiguous runs that lie `stride` elements apart: pixels, or the rows of a matrix.
struct Runs : Tensor {
  ptrdiff_t stride = 0;

  template <typename T = float>
  T* run(size_t index) const {
    return data<T>() + static_cast<ptrdiff_t>(index) * stride;
  }
};

struct Lines {
  // Takes consecutive lines, all of one run. `in` and `out` may be the same.
  using Stage = std::function<void(size_t first, size_t count, const float* in, float* out)>;

  Runs source;
  size_t width;
  size_t lines_per_run = 1;
  std::vector<Stage> stages;
  std::vector<Tensor> operands;  // Of the stages.

  // What a step uses if it computes lines and uses the `others`.
  std::vector<Tensor> used(std::span<const Tensor> others) const;
  // Writes some finished lines, one after the other.
  void compute(size_t first, size_t count, float* out) const;
};

}  // namespace idaten::lowering
