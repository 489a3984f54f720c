#include "lowering/lines.h"

#include <algorithm>

namespace idaten::lowering {

std::vector<Tensor> Lines::used(std::span<const Tensor> others) const {
  std::vector<Tensor> all = operands;
  all.push_back(source);
  all.insert(all.end(), others.begin(), others.end());
  return all;
}

void Lines::compute(size_t first, size_t count, float* out) const {
  for (const size_t end = first + count; first < end; first += count, out += count * width) {
    count = std::min(end - first, lines_per_run - first % lines_per_run);
    const float* in = source.run(first / lines_per_run) + first % lines_per_run * width;
    if (stages.empty()) {
      std::copy_n(in, count * width, out);
    }
    for (const Stage& stage : stages) {
      stage(first, count, in, out);
      in = out;
    }
  }
}

}  // namespace idaten::lowering
