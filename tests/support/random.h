// Seeded test data. The standard fixes an engine's numbers but not its distributions', so none is
// used and a seed means the same everywhere.
#pragma once

#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <numeric>
#include <random>
#include <vector>

#include "quant/stored_tensor.h"

namespace idaten::testing {

class Random {
 public:
  explicit Random(uint32_t seed = 1) : engine_(seed) {}

  size_t below(size_t bound) { return engine_() % bound; }
  size_t between(size_t least, size_t most) { return least + below(most - least + 1); }
  bool one_in(size_t count) { return below(count) == 0; }

  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(choices.size())];
  }

  // Uniform within +-bound.
  std::vector<float> floats(size_t count, float bound = 1) {
    std::vector<float> values(count);
    for (float& value : values) {
      value = (static_cast<float>(engine_() >> 8) * 0x1p-23F - 1) * bound;
    }
    return values;
  }

  std::vector<int32_t> indices(size_t count, size_t bound) {
    std::vector<int32_t> values(count);
    for (int32_t& value : values) {
      value = static_cast<int32_t>(below(bound));
    }
    return values;
  }

  std::vector<int32_t> permutation(size_t count) {
    std::vector<int32_t> values(count);
    std::iota(values.begin(), values.end(), 0);
    for (size_t size = count; size > 1; --size) {
      std::swap(values[size - 1], values[below(size)]);
    }
    return values;
  }

  // A matrix is scaled so that a product with it keeps the size of its input.
  quant::StoredTensor tensor(const Shape& shape, quant::Format format = quant::Format::F32) {
    const float bound = shape.rank() == 2 ? std::sqrt(3.0F / static_cast<float>(shape[1])) : 1;
    return quant::convert(quant::from_floats(shape, floats(shape.elements(), bound)), format);
  }

 private:
  std::mt19937 engine_;
};

}  // namespace idaten::testing
