// The microbenchmarks: one call of one kernel on one thread, with operands that fit in the caches.
#pragma once

#include <benchmark/benchmark.h>

#include <cstring>
#include <functional>
#include <string>
#include <vector>

#include "kernels/kernel_sets.h"
#include "platform/memory.h"
#include "support/random.h"

namespace idaten::bench {

using benchmark::State;

struct Case {
  std::string_view family;
  std::string name;
  std::function<void(State&, const kernels::Isa&)> run;
};

std::vector<Case> graph_cases();
std::vector<Case> model_cases();

// Random values, aligned as the engine's own tensors are.
class Floats {
 public:
  explicit Floats(size_t count) : buffer_(count * sizeof(float)) {
    std::memcpy(buffer_.data(), testing::Random().floats(count).data(), buffer_.size());
  }
  float* data() const { return reinterpret_cast<float*>(buffer_.data()); }

 private:
  platform::Buffer buffer_;
};

// An item is a multiplication or an addition in a product, and an element elsewhere.
template <typename Call>
void measure(State& state, size_t items, const Call& call) {
  for ([[maybe_unused]] auto pass : state) {
    call();
  }
  state.SetItemsProcessed(state.iterations() * static_cast<int64_t>(items));
}

}  // namespace idaten::bench
