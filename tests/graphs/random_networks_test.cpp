#include <gtest/gtest.h>

#include <set>

#include "base/error.h"
#include "graphs/random_network.h"
#include "passes/passes.h"
#include "runtime/runner.h"
#include "support/each_isa.h"

namespace idaten::testing {
namespace {

using ::testing::AssertionFailure;
using ::testing::AssertionResult;

constexpr size_t steps = 10;

// Each --gtest_random_seed gives other graphs, for a longer search.
std::vector<uint32_t> seeds() {
  std::vector<uint32_t> all(150);
  std::iota(all.begin(), all.end(), GTEST_FLAG_GET(random_seed) * all.size() + 1);
  return all;
}

// Inputs are near 1, so a result that cancels to much less still has their rounding errors.
AssertionResult close(Floats actual, Floats expected) {
  actual.push_back(1);
  expected.push_back(1);
  return near(actual, expected, 1e-4);
}

AssertionResult runs_like_the_reference(RandomNetwork& network, const kernels::Isa& isa) {
  try {
    Runner alone(network.graph, {.threads = 1, .isa = isa});
    Runner together(network.graph, {.threads = 3, .isa = isa});
    for (const size_t rows : {3, 1}) {
      const Feeds feeds = network.feeds(rows);
      const Results actual = alone.run(feeds);
      if (AssertionResult result = each(close, actual, evaluate(network.graph, feeds)); !result) {
        return result << " with " << rows << " rows";
      }
      if (AssertionResult result = each(same_bits, together.run(feeds), actual); !result) {
        return result << " on three threads";
      }
    }
  } catch (const Error& error) {
    return AssertionFailure() << error.what();
  }
  return ::testing::AssertionSuccess();
}

// Reports the shortest start of the network that fails.
template <typename Check>
void expect_of_every_network(const Check& check) {
  for (const uint32_t seed : seeds()) {
    if (RandomNetwork whole(seed, steps); check(whole)) {
      continue;
    }
    for (size_t length = 1; length <= steps; ++length) {
      RandomNetwork start(seed, length);
      if (const AssertionResult result = check(start); !result || length == steps) {
        ADD_FAILURE() << "seed " << seed << ": " << result.message() << "\n"
                      << describe(passes::optimise(start.graph));
        break;
      }
    }
  }
}

using RandomNetworks = IsaTest;

TEST_P(RandomNetworks, RunLikeTheReferenceAndAlikeOnAnyNumberOfThreads) {
  expect_of_every_network(
      [](RandomNetwork& network) { return runs_like_the_reference(network, isa()); });
}

INSTANTIATE_TEST_SUITE_P(, RandomNetworks, each_isa("convolution"));

TEST(OptimisedNetworks, KeepTheirResults) {
  expect_of_every_network([](RandomNetwork& network) {
    const Feeds feeds = network.feeds(2);
    return each(close, evaluate(passes::optimise(network.graph), feeds),
                evaluate(network.graph, feeds));
  });
}

TEST(OptimisedNetworks, CoverMostOperators) {
  std::set<size_t> operators;
  for (const uint32_t seed : seeds()) {
    const ir::Graph graph = passes::optimise(RandomNetwork(seed, steps).graph);
    for (const ir::Node& node : graph.nodes()) {
      operators.insert(node.op.index());
    }
  }
  EXPECT_GE(operators.size(), 28);
}

}  // namespace
}  // namespace idaten::testing
