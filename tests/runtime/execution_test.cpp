#include <gtest/gtest.h>

#include <thread>

#include "platform/resource_limits.h"
#include "runtime/allocations.h"
#include "runtime/runner.h"
#include "support/each_isa.h"
#include "support/errors.h"
#include "support/random_graph.h"

namespace idaten::runtime {
namespace {

using namespace idaten::testing;
using ir::Value;
using quant::Format;

auto refuses(const std::string& message) {
  return fails_with(ErrorCode::InvalidArgument, message);
}

using RandomGraphs = IsaTest;
INSTANTIATE_TEST_SUITE_P(, RandomGraphs, each_isa());

TEST_P(RandomGraphs, MatchTheReferenceAsTheirShapesChange) {
  for (uint32_t seed = 1; seed <= 40; ++seed) {
    RandomGraph sketch(seed);
    Runner runner(sketch.graph, {.isa = isa()});
    for (const size_t rows : {size_t{1}, sketch.random.between(2, 30), size_t{0}, size_t{3}}) {
      const Feeds feeds = sketch.feeds(rows);
      // A rounding can move a cached key to the next f16.
      ASSERT_TRUE(each(near, runner.run(feeds), evaluate(sketch.graph, feeds), 1e-3))
          << "seed " << seed << ", " << rows << " rows";
    }
  }
}

TEST_P(RandomGraphs, GiveTheSameBitsOnAnyNumberOfThreads) {
  for (uint32_t seed = 101; seed <= 110; ++seed) {
    RandomGraph sketch(seed);
    const Feeds feeds = sketch.feeds(Sketch::pages * ir::page_positions - 1);
    const Results expected = Runner(sketch.graph, {.threads = 1, .isa = isa()}).run(feeds);
    for (const size_t threads : {2, 7}) {
      Runner runner(sketch.graph, {.threads = threads, .isa = isa()});
      ASSERT_TRUE(each(same_bits, runner.run(feeds), expected)) << "seed " << seed;
    }
  }
}

TEST(Invoke, AllocatesNothingEvenTheFirstTime) {
  for (uint32_t seed = 1; seed <= 40; ++seed) {
    RandomGraph sketch(seed);
    Runner runner(sketch.graph, {});
    const Feeds feeds = sketch.feeds(30);
    const size_t at_start = allocations();
    runner.prepare(feeds);
    const size_t prepared = allocations();
    runner.execution.invoke();
    const size_t invoked = allocations();
    ASSERT_GT(prepared, at_start) << "allocations are not being counted";
    ASSERT_EQ(invoked, prepared) << "seed " << seed;
  }
}

class ProgramTest : public ::testing::Test, protected Sketch {
 protected:
  // Adds the number of bytes that are read from it to `bytes_read`.
  Value watched_weight(const Shape& shape) {
    const quant::StoredTensor source = random.tensor(shape);
    quant::StoredTensor watched = source;
    watched.read = [this, source](const quant::Region& region, std::byte* out) {
      bytes_read += region.rows * region.columns * sizeof(float);
      source.read(region, out);
    };
    return ir::constant(graph, "watched", watched);
  }

  std::atomic<size_t> bytes_read = 0;
};

TEST_F(ProgramTest, PacksTiedWeightsOnceAndNeverAgain) {
  constexpr size_t bytes = sizeof(float) * 256 * 32;
  const Value table = watched_weight({256, 32});
  output(linear(embedding(table, indices_below(256)), {table}));
  Runner runner(graph, {});
  runner.run(feeds(1));
  runner.run(feeds(9));
  EXPECT_EQ(bytes_read, bytes);
  EXPECT_EQ(runner.program.constant_bytes(), bytes);
}

TEST_F(ProgramTest, PacksTheWeightsOfARepeatedMlpOnce) {
  const Value gate = watched_weight({64, 64});
  const Value up = watched_weight({64, 64});
  Value x = matrix(64);
  for (int layer = 0; layer < 3; ++layer) {
    x = silu(linear(x, {gate})) * linear(x, {up});
  }
  output(x);
  EXPECT_EQ(Runner(graph, {}).program.constant_bytes(), 2 * sizeof(float) * 64 * 64);
}

TEST_F(ProgramTest, ReadsNoWeightsOfAModelThatCannotFit) {
  const Value small = project(matrix(32), 1 << 12);
  output(linear(small, {watched_weight({1, 1 << 12})}));
  const size_t rows = size_t{7} << (sizeof(size_t) == 8 ? 38 : 16);
  output(linear(small, {ir::constant(graph, "huge", {Format::F16, {rows, 1 << 12}})}));
  EXPECT_THAT([&] { Runner(graph, {}); },
              fails_with(ErrorCode::OutOfMemory, "the model's weights"));
  EXPECT_EQ(bytes_read, 0);
}

TEST_F(ProgramTest, PacksAndTilesAMatrixOfManyTasks) {
  // Several packing tasks, one of which spans both halves of the gate.
  const Value x = matrix(500);
  output(silu(project(x, 333)) * project(x, 333));
  const Feeds data = feeds(2);
  EXPECT_TRUE(each(near, Runner(graph, {.threads = 3}).run(data), evaluate(graph, data), 1e-5));
}

TEST_F(ProgramTest, OneRowCanBeBothTheOperandAndTheResidual) {
  // The sum takes over the row's memory, while a worker that starts late has yet to read it.
  const Value x = silu(matrix(1024));
  output(silu(project(x, 1024) + x));
  const Feeds data = feeds(1);
  const Results expected = evaluate(graph, data);
  Runner runner(graph, {.threads = 7});
  for (int run = 0; run < 20; ++run) {
    ASSERT_TRUE(each(near, runner.run(data), expected, 1e-5));
  }
}

TEST_F(ProgramTest, TakesConstantsAndViewsWhereverATensorMayGo) {
  const Value rows = constant({3, 32}, Format::Q8_0);
  const Value view = slice_columns(matrix(40), 5, 32);
  output(project(view, 32) + view);
  output(project(rows, 32) + rows);
  output(take_rows(rows, indices_below(3)) * view);
  output(reshape_rows(slice_columns(rows, 2, 6), {2, 3}));
  output(view);
  const Feeds data = feeds(5);
  EXPECT_TRUE(each(near, Runner(graph, {}).run(data), evaluate(graph, data), 1e-5));
}

TEST_F(ProgramTest, ANormThatIsLeftToItsReaderKeepsItsOperandFromBeingOverwritten) {
  const Value x = silu(matrix(40));
  const Value normalised = layer_norm(x, {constant({40}), constant({40})}, 0.1F);
  // The last node that names x, which could work in place.
  const Value squared = x * x;
  output(project(normalised, 40) * silu(squared));
  const Feeds data = feeds(11);
  EXPECT_TRUE(each(near, Runner(graph, {}).run(data), evaluate(graph, data), 1e-5));
}

TEST_F(ProgramTest, RunsAgainAfterAWorkspaceThatCannotFit) {
  const Value wide = matrix(1 << 24);
  output(slice_columns((wide + wide) * (wide * wide), 0, 1));
  Runner runner(graph, {});
  runner.execution.reshape({{0, 1 << 24}});
  // Either operand of the product would fit, but not both.
  const uint64_t room = platform::read_resource_limits().memory_bytes.value_or(uint64_t{100} << 40);
  const size_t rows = sizeof(size_t) == 8 ? static_cast<size_t>(room * 7 / 10 >> 26) : 28;
  EXPECT_THAT([&] { runner.execution.reshape({{rows, 1 << 24}}); },
              fails_with(ErrorCode::OutOfMemory, "the workspace"));
  EXPECT_THAT([&] { runner.execution.invoke(); }, refuses("reshape it first"));
  EXPECT_EQ(runner.run(feeds(0)), Results(1));
}

TEST_F(ProgramTest, ServesExecutionsOnSeveralThreadsAtOnce) {
  output(project(silu(project(matrix(32), 64, {Format::Q4_0})), 8));
  Runner runner(graph, {});
  std::vector<std::jthread> callers;
  for (const size_t rows : {1, 9, 40}) {
    const Feeds data = feeds(rows);
    callers.emplace_back([&runner, data, expected = runner.run(data)[0]] {
      Execution execution(runner.program, runner.pool);
      execution.reshape({data[0].type.shape});
      execution.bind_input(0, data[0].bytes.data());
      for (int repeat = 0; repeat < 20; ++repeat) {
        Floats out(expected.size());
        execution.bind_output(0, out.data());
        execution.invoke();
        ASSERT_TRUE(same_bits(out, expected));
      }
    });
  }
}

// Its inputs are embedding indices, then row indices.
class ExecutionTest : public ::testing::Test, protected Sketch {
 protected:
  ExecutionTest() : runner(build(), {}), execution(runner.execution) {}

  const ir::Graph& build() {
    const Value x = embedding(constant({10, 8}), indices_below(10));
    output(take_rows(project(silu(project(x, 40)), 8), row_indices(1)));
    return graph;
  }

  ::testing::AssertionResult works() {
    const Feeds data = feeds(3);
    return each(near, runner.run(data), evaluate(graph, data), 1e-5);
  }

  Runner runner;
  Execution& execution;
};

TEST_F(ExecutionTest, NeedsShapesBeforeAnythingElse) {
  EXPECT_THAT([&] { execution.invoke(); }, refuses("reshape it first"));
  EXPECT_THAT([&] { execution.bind_input(0, nullptr); }, refuses("reshape it first"));
  EXPECT_THAT([&] { execution.output_shape(0); }, refuses("reshape it first"));
  EXPECT_TRUE(works());
}

TEST_F(ExecutionTest, RefusesBuffersThatTheGraphDoesNotHave) {
  ASSERT_TRUE(works());
  EXPECT_THAT([&] { execution.bind_input(2, nullptr); }, refuses("no input 2; the graph has 2"));
  EXPECT_THAT([&] { execution.bind_output(1, nullptr); }, refuses("no output 1; the graph has 1"));
  EXPECT_THAT([&] { execution.output_shape(1); }, refuses("no output 1; the graph has 1"));
}

TEST_F(ExecutionTest, ForgetsItsBuffersOnlyWhenShapesChange) {
  ASSERT_TRUE(works());
  execution.reshape({{3}, {3}});
  EXPECT_NO_THROW(execution.invoke());

  execution.reshape({{1}, {1}});
  const int32_t zero = 0;
  execution.bind_input(0, &zero);
  EXPECT_THAT([&] { execution.invoke(); }, refuses("input input is not bound"));
  execution.bind_input(1, &zero);
  execution.invoke();
  EXPECT_EQ(execution.output(0).to_vector<float>(),
            runner.run({Feed(Indices{0}), Feed(Indices{0})})[0]);
  EXPECT_TRUE(works());
}

TEST_F(ExecutionTest, NeedsNoBuffersAndNoStepsForZeroRows) {
  execution.reshape({{0}, {0}});
  EXPECT_NO_THROW(execution.invoke());
  EXPECT_EQ(execution.output_shape(0).to_string(), "[0, 8]");
  EXPECT_TRUE(execution.step_reports().empty());
}

TEST_F(ExecutionTest, RecoversFromEveryKindOfFailedReshape) {
  const size_t too_large = size_t{1} << (sizeof(size_t) == 8 ? 40 : 29);
  for (const Shape& shape : {Shape{3, 1}, Shape{too_large}, Shape{SIZE_MAX / 4 + 1}}) {
    ASSERT_TRUE(works());
    EXPECT_THROW(execution.reshape({{3}, shape}), Error) << shape.to_string();
  }
  EXPECT_TRUE(works());
}

TEST_F(ExecutionTest, TheWorkspaceIsThatOfTheLargestCall) {
  runner.run(feeds(50));
  const size_t largest = execution.workspace_bytes();
  EXPECT_GE(largest, sizeof(float) * 50 * 40);
  for (const size_t rows : {1, 49, 20, 50}) {
    runner.run(feeds(rows));
    EXPECT_EQ(execution.workspace_bytes(), largest);
  }
}

TEST_F(ExecutionTest, ABadIndexThrowsAndLeavesItUsable) {
  for (const int32_t bad : {10, -3, INT32_MAX, INT32_MIN}) {
    const Feed good(Indices{0, 1});
    const Feed wrong(Indices{0, bad});
    EXPECT_THAT([&] { runner.run({wrong, good}); }, refuses("an embedding index is out of range"));
    EXPECT_THAT([&] { runner.run({good, wrong}); }, refuses("out of range"));
    EXPECT_TRUE(works());
  }
  EXPECT_THAT([&] { runner.run({Feed(Indices{}), Feed(Indices{0})}); }, refuses("out of range"));
}

TEST_F(ExecutionTest, ABadIndexIsNoCancellation) {
  std::atomic<bool> cancel = false;
  runner.prepare({Feed(Indices{10}), Feed(Indices{0})});
  EXPECT_THAT([&] { execution.invoke(&cancel); }, refuses("out of range"));
  EXPECT_FALSE(cancel);
}

TEST_F(ExecutionTest, ComputesNothingWhileCancelled) {
  std::atomic<bool> cancel = true;
  runner.prepare(feeds(3));
  EXPECT_THAT([&] { execution.invoke(&cancel); }, fails_with(ErrorCode::Cancelled, "cancelled"));
  EXPECT_THAT(runner.results()[0], ::testing::Each(::testing::IsNan()));
  EXPECT_TRUE(cancel);
  EXPECT_TRUE(works());
}

TEST_F(ExecutionTest, AnotherThreadCancelsItAtAnyMoment) {
  const Feeds data = feeds(200);
  const Results expected = runner.run(data);
  for (int trial = 0; trial < 10; ++trial) {
    std::atomic<bool> cancel = false;
    const std::jthread canceller([&cancel, delay = std::chrono::microseconds(random.below(500))] {
      std::this_thread::sleep_for(delay);
      cancel = true;
    });
    const auto invoke_for_ever = [&] {
      while (true) {
        execution.invoke(&cancel);
      }
    };
    EXPECT_THAT(invoke_for_ever, fails_with(ErrorCode::Cancelled, "cancelled"));
    ASSERT_TRUE(each(same_bits, runner.run(data), expected));
  }
}

}  // namespace
}  // namespace idaten::runtime
