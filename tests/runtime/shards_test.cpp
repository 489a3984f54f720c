// Tensor parallelism, from the pass to the executor.
#include <gtest/gtest.h>

#include <numeric>

#include "ir/builder.h"
#include "passes/passes.h"
#include "runtime/allocations.h"
#include "runtime/batches.h"
#include "runtime/runner.h"
#include "support/each_isa.h"
#include "support/errors.h"

namespace idaten::runtime {
namespace {

using namespace idaten::testing;

using Groups = std::vector<size_t>;

Runner::Options in_groups(const Groups& groups, const kernels::Isa& isa = lowering::default_isa()) {
  return {std::accumulate(groups.begin(), groups.end(), size_t{0}), batch_pages, isa, groups};
}

// Its 24 segments are no whole number of Q6_K's long blocks.
constexpr ToyDecoder divisible = {
    .feed_forward = 1280, .heads = 12, .kv_heads = 4, .head_size = 32, .has_biases = true};

// Prefill, then decoding beside a short prompt.
Floats logits_of(const ir::Graph& graph, const Runner::Options& options) {
  Runner runner(graph, options);
  Floats logits = runner.run(batch({{1, 0, 5}, {0, 0, 66}}))[0];
  for (const Feeds& feeds : {batch({{0, 66, 1}}), batch({{0, 67, 1}, {2, 0, 3}, {1, 5, 1}})}) {
    std::ranges::copy(runner.run(feeds)[0], std::back_inserter(logits));
  }
  return logits;
}

using ShardsTest = IsaTest;
INSTANTIATE_TEST_SUITE_P(, ShardsTest, each_isa());

TEST_P(ShardsTest, LogitsHaveTheSameBitsForAnyNumberOfGroups) {
  const ir::Graph graph = graph_of(divisible);
  const Floats expected = logits_of(graph, in_groups({1}, isa()));
  for (const size_t count : {2, 3, 4, 6, 8}) {
    EXPECT_TRUE(same_bits(logits_of(graph, {2, batch_pages, isa(), Groups(count, 1)}), expected))
        << count << " groups";
  }
}

TEST(Shards, LogitsHaveTheSameBitsForAwkwardModelsAndMachines) {
  const ToyDecoder models[] = {
      {},  // Only every fourth head ends where a segment does.
      {.quantised = false, .feed_forward = 100, .heads = 8, .kv_heads = 4, .has_biases = true},
      {.feed_forward = 768, .heads = 10, .kv_heads = 1, .head_size = 32},
      {.layers = 1, .heads = 9, .kv_heads = 3, .head_size = 64}};
  for (const ToyDecoder& toy : models) {
    const ir::Graph graph = graph_of(toy);
    const Floats expected = logits_of(graph, in_groups({1}));
    for (const Groups& groups : {Groups{2, 2}, {3, 1}, {1, 5, 2}, Groups(5, 1), Groups(27, 1)}) {
      Runner::Options options = in_groups(groups);
      options.sync = groups.size() == 3 ? Sync::Lockstep : Sync::AtGathers;
      EXPECT_TRUE(same_bits(logits_of(graph, options), expected))
          << toy.heads << " heads, " << ::testing::PrintToString(groups);
    }
  }
}

TEST(Shards, AnyCutOfAnyNumberOfSegmentsKeepsTheOrderOfTheSum) {
  Random random;
  for (size_t segments = 2; segments <= 42; segments += segments < 18 ? 1 : 3) {
    ir::Graph graph;
    const size_t depth = 32 * segments + 7;
    const ir::Value x = ir::input(graph, "x", DType::F32, {dynamic, depth});
    const auto weight = ir::constant(graph, "w", random.tensor({9, depth}, quant::Format::F32));
    graph.add_output(linear(x, {weight}, segments).id);
    const Feeds feeds = {Feed({3, depth}, random.floats(3 * depth))};
    const Results expected = Runner(graph, {1}).run(feeds);
    for (const size_t count : {2, 3, 5, 7}) {
      Runner runner(graph, {.threads = 1, .groups = Groups(count, 1)});
      ASSERT_EQ(runner.program.graph().shards(), count);
      ASSERT_TRUE(each(same_bits, runner.run(feeds), expected)) << segments << " in " << count;
    }
  }
}

// The planner knows no way to cut a softmax, so the shards must gather the columns before it.
TEST(Shards, AnOperatorThatCannotBeCutGetsItsInputWhole) {
  Random random;
  ir::Graph graph;
  const auto layer = [&](ir::Value x, size_t columns, size_t segments) {
    const Shape shape = {columns, x.shape().back()};
    return linear(x, {ir::constant(graph, "w", random.tensor(shape, quant::Format::Q8_0))},
                  segments);
  };
  const ir::Value hidden = layer(ir::input(graph, "x", DType::F32, {dynamic, 64}), 256, 1);
  graph.add_output(layer(ir::apply(ir::Softmax{}, {hidden}), 40, 8).id);
  graph.add_output(hidden.id);
  const Feeds feeds = {Feed({5, 64}, random.floats(size_t{5} * 64))};
  EXPECT_TRUE(each(same_bits, Runner(graph, in_groups({1, 2, 1})).run(feeds),
                   Runner(graph, {}).run(feeds)));
}

TEST(Shards, TheReferenceGivesTheShardedGraphTheSameMeaning) {
  const ir::Graph graph = graph_of(divisible);
  reference::Evaluator whole(graph, batch_pages);
  reference::Evaluator sharded(passes::optimise(graph, passes::Shards(Groups{2, 1, 1, 1, 1, 2})),
                               batch_pages);
  const Feeds feeds = batch({{1, 0, 3}, {0, 0, 2}});
  EXPECT_TRUE(each(near, evaluate(sharded, feeds), evaluate(whole, feeds), 1e-3));
}

TEST(Shards, NoMatrixIsHeldTwiceWhileThereAreEnoughKvHeads) {
  const ir::Graph graph =
      graph_of({.quantised = false, .heads = 12, .kv_heads = 4, .head_size = 32});
  const auto matrix_elements = [&](const Groups& groups) {
    const ir::Graph sharded = passes::optimise(graph, passes::Shards(groups));
    size_t elements = 0;
    for (const ir::ValueInfo& value : sharded.values()) {
      elements += value.stored && value.type.shape.rank() == 2 ? value.type.shape.elements() : 0;
    }
    return elements;
  };
  const size_t whole = matrix_elements({1});
  for (const size_t count : {2, 3, 4}) {
    EXPECT_EQ(matrix_elements(Groups(count, 1)), whole) << count;
  }
  // In each of two layers, two shards have a copy of each KV head's two projections.
  EXPECT_EQ(matrix_elements(Groups(8, 1)), whole + size_t{2} * 2 * 4 * 32 * ToyDecoder::hidden);
}

TEST(Shards, ActivationsDoNotGrowWithTheLayers) {
  // With 27 groups, some have no share of any layer.
  for (const size_t count : {2, 3, 27}) {
    const auto workspace_of = [&](uint32_t layers) {
      Runner runner(graph_of({.layers = layers}), {.threads = 1, .groups = Groups(count, 1)});
      runner.prepare(batch({{0, 0, 100}}));
      return runner.execution.workspace_bytes();
    };
    EXPECT_LE(workspace_of(12), workspace_of(4) * 21 / 20) << count;
  }
}

TEST(Shards, GroupsWaitForEachOtherOnlyToGather) {
  Runner runner(graph_of(divisible), in_groups({1, 1, 1}));
  runner.prepare(batch({{0, 0, 1}}));
  size_t waits = 0;
  for (const StepReport& step : runner.execution.step_reports()) {
    const ir::Operator& op = step.node->op;
    const bool gathers = std::holds_alternative<ir::GatherSum>(op) || step.is_of_all_groups;
    EXPECT_EQ(step.waits_for_others, gathers) << step.kernel;
    EXPECT_TRUE(step.remote_bytes == 0 || gathers || std::holds_alternative<ir::Scatter>(op));
    waits += step.group == 1 && step.waits_for_others ? 1 : 0;
  }
  EXPECT_EQ(waits, 2 * divisible.layers + 2);
}

TEST(Shards, ABadTokenThrowsWhicheverShardSeesIt) {
  Runner runner(graph_of({}), in_groups({1, 1, 1}));
  const Feeds good = batch({{0, 0, 1}});
  const Results expected = runner.run(good);
  for (const int32_t token : {-1, int32_t{ToyDecoder::vocabulary}}) {
    Feeds bad = good;
    bad[models::Tokens] = Feed(Indices{token});
    EXPECT_THAT([&] { runner.run(bad); }, fails_with(ErrorCode::InvalidArgument, "out of range"));
    EXPECT_TRUE(each(same_bits, runner.run(good), expected));
  }
}

TEST(Shards, InvokingAllocatesNothing) {
  Runner runner(graph_of(divisible), in_groups({2, 1}));
  runner.prepare(batch({{0, 0, 3}}));
  const size_t before = allocations();
  runner.execution.invoke();
  EXPECT_EQ(allocations(), before);
}

TEST(Shards, AProgramRefusesAPoolWithOtherGroups) {
  const Runner runner(graph_of({}), in_groups({1, 1}));
  platform::WorkerPool other(2);
  EXPECT_THAT([&] { const Execution execution(runner.program, other); },
              fails_with(ErrorCode::InvalidArgument, "compiled for 2 groups"));
}

TEST(Shards, AGraphWithoutSegmentsRunsOnAllGroupsAsOne) {
  Random random;
  ir::Graph graph;
  const ir::Value x = ir::input(graph, "x", DType::F32, {dynamic, 256});
  const auto weight = ir::constant(graph, "w", random.tensor({256, 256}, quant::Format::F32));
  graph.add_output((silu(linear(silu(linear(x, {weight})), {weight})) * x).id);
  const Feeds feeds = {Feed({200, 256}, random.floats(size_t{200} * 256))};
  Runner runner(graph, in_groups({2, 1, 2}));
  EXPECT_TRUE(each(same_bits, runner.run(feeds), Runner(graph, {1}).run(feeds)));
  EXPECT_TRUE(std::ranges::all_of(runner.execution.step_reports(), &StepReport::is_of_all_groups));
}

TEST_P(ShardsTest, AttentionOverPositionsGivesEveryWorkerATaskAndTheSameBits) {
  constexpr int32_t length = 1100;
  constexpr size_t page_rows = length / ir::page_positions + 1;
  for (const size_t window : {0, 40, 300}) {
    ir::Graph graph;
    const auto heads = [&](size_t count) {
      return ir::input(graph, "heads", DType::F32, {dynamic, count, 20});
    };
    const ir::Value queries = heads(4);
    const ir::Value keys = heads(2);
    const ir::Value positions = ir::input(graph, "positions", DType::I32, {dynamic});
    const ir::Value sequences = ir::input(graph, "sequences", DType::I32, {dynamic});
    const ir::Value table = ir::input(graph, "table", DType::I32, {1, page_rows});
    Random random;
    const ir::Value sinks =
        window == 0 ? ir::Value() : ir::constant(graph, "sinks", random.tensor({4}));
    const ir::Value cache =
        ir::apply(ir::StoreKv{.window = window}, {keys, keys, positions, sequences, table});
    graph.add_output(
        ir::apply(ir::Attention{0.5F, window}, {queries, cache, positions, sequences, table, sinks})
            .id);

    const auto feeds_for = [&](int32_t first, size_t count) {
      Indices places(count);
      std::iota(places.begin(), places.end(), first);
      // The pages behind the window have been released.
      const size_t seen = static_cast<size_t>(first) + 1;
      const size_t unseen = window == 0 ? 0 : seen - std::min(seen, window);
      Indices ids = random.permutation(page_rows);
      std::fill_n(ids.begin(), unseen / ir::page_positions, -1);
      return Feeds{Feed({count, 4, 20}, random.floats(count * 80)),
                   Feed({count, 2, 20}, random.floats(count * 40)), Feed(places),
                   Feed(Indices(count)), Feed({1, page_rows}, ids)};
    };
    Runner one(graph, {1, page_rows, isa()});
    Runner few(graph, {3, page_rows, isa()});
    Runner many(graph,
                {9, page_rows, isa()});  // These divide the heads while the context is short.
    for (const Feeds& feeds :
         {feeds_for(0, length), feeds_for(3, 1), feeds_for(510, 4), feeds_for(length - 1, 1)}) {
      const Results expected = one.run(feeds);
      ASSERT_TRUE(each(same_bits, few.run(feeds), expected)) << "window " << window;
      ASSERT_TRUE(each(same_bits, many.run(feeds), expected)) << "window " << window;
    }
    EXPECT_EQ(many.execution.step_reports()[1].tasks, 2 * 9);
  }
}

}  // namespace
}  // namespace idaten::runtime
