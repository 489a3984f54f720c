// A whole decoder on the runtime, with several sequences in a batch.
#include "models/decoder.h"

#include <gtest/gtest.h>

#include "runtime/batches.h"
#include "runtime/runner.h"
#include "support/each_isa.h"
#include "support/errors.h"

namespace idaten::runtime {
namespace {

using namespace idaten::testing;

constexpr size_t pages = batch_pages;

using DecoderTest = IsaTest;
INSTANTIATE_TEST_SUITE_P(, DecoderTest, each_isa());

TEST_P(DecoderTest, MatchesTheReferenceOverSeveralBatches) {
  for (const bool quantised : {false, true}) {
    const ir::Graph graph = graph_of({.quantised = quantised});
    reference::Evaluator evaluator(graph, pages);
    Runner runner(graph, {.pages = pages, .isa = isa()});
    for (const Feeds& feeds : {batch({{1, 0, 5}, {0, 0, 62}}),
                               batch({{0, 62, 4}, {2, 0, 1}, {1, 5, 1}}), batch({{0, 66, 1}})}) {
      // The reference does not round activations to int8.
      ASSERT_TRUE(
          each(near, runner.run(feeds), evaluate(evaluator, feeds), quantised ? 0.03 : 1e-3))
          << "quantised: " << quantised;
    }
  }
}

TEST_P(DecoderTest, AQuantisedCacheMatchesTheReferenceAndIgnoresThePrefillChunks) {
  const ir::Graph graph = graph_of({.layers = 1, .quantised = false}, quant::Format::Q8_0);
  const Feeds whole = batch({{0, 0, 67}});
  const Results expected = Runner(graph, {1, pages, isa()}).run(whole);
  reference::Evaluator evaluator(graph, pages);
  EXPECT_TRUE(each(near, expected, evaluate(evaluator, whole), 1e-3));

  Runner in_pieces(graph, {3, pages, isa()});
  in_pieces.run(batch({{1, 0, 2}, {0, 0, 66}}));
  EXPECT_TRUE(each(same_bits, in_pieces.run(batch({{0, 66, 1}})), expected));
}

TEST_P(DecoderTest, LogitsDoNotDependOnThreadsOrOnTheRestOfTheBatch) {
  const ir::Graph graph = graph_of({});
  const std::vector<Stretch> whole = {{0, 0, 131}, {1, 0, 70}, {2, 0, 3}};
  Floats expected;
  Runner one_by_one(graph, {1, pages, isa()});
  for (const Stretch& stretch : whole) {
    for (int32_t position = 0; position < stretch.count; ++position) {
      one_by_one.run(batch({{stretch.sequence, position, 1}}));
    }
    std::ranges::copy(one_by_one.results()[0], std::back_inserter(expected));
  }

  for (const size_t threads : {1, 2, 3, 8}) {
    EXPECT_TRUE(same_bits(Runner(graph, {threads, pages, isa()}).run(batch(whole))[0], expected))
        << threads << " threads";
    Runner mixed(graph, {threads, pages, isa()});
    mixed.run(batch({{1, 0, 9}, {0, 0, 63}, {2, 0, 2}, {1, 9, 30}}));
    EXPECT_TRUE(same_bits(mixed.run(batch({{0, 63, 68}, {1, 39, 31}, {2, 2, 1}}))[0], expected))
        << threads << " threads";
  }
}

TEST(Decoder, AQuantisedCacheTakes34BytesFor64) {
  const auto page_bytes = [](quant::Format kv) {
    return Runner(graph_of({.head_size = 64}, kv), {.pages = pages}).program.page_bytes()[0];
  };
  EXPECT_EQ(page_bytes(quant::Format::Q8_0) * 64, page_bytes(quant::Format::F16) * 34);
  EXPECT_THROW(graph_of({}, quant::Format::Q4_0), Error);
}

TEST(Decoder, NormsAndRotationsHaveNoStepsOfTheirOwn) {
  Runner runner(graph_of({}), {.pages = pages});
  runner.run(batch({{0, 0, 9}}));
  const auto reports = runner.execution.step_reports();
  // The last layer's first norm is also read by the selection of rows.
  EXPECT_EQ(std::ranges::count(reports, "norm", &StepReport::kernel), 1);
  EXPECT_EQ(std::ranges::count(reports, "rope", &StepReport::kernel), 0);
}

TEST(Decoder, FillsTheCacheWhenNoLogitsAreWanted) {
  const ir::Graph graph = graph_of({});
  Feeds silent = batch({{0, 0, 9}});
  silent[models::LogitRows] = Feed(Indices{});
  Runner runner(graph, {.pages = pages});
  EXPECT_EQ(runner.run(silent), Results(1));
  EXPECT_TRUE(each(same_bits, runner.run(batch({{0, 9, 1}})),
                   Runner(graph, {.pages = pages}).run(batch({{0, 0, 10}}))));
}

TEST(Decoder, ABadPlacementThrowsAndLeavesTheCacheUsable) {
  Runner runner(graph_of({}), {.pages = pages});
  runner.run(batch({{0, 0, 64}}));
  const Feeds next = batch({{0, 64, 1}});
  const Results expected = runner.run(next);

  const std::pair<models::DecoderInput, Feed> mistakes[] = {
      {models::Positions, Feed(Indices{-1})},
      {models::Positions, Feed(Indices{3 * ir::page_positions})},
      {models::Sequences, Feed(Indices{-1})},
      {models::Sequences, Feed(Indices{3})},
      {models::PageTable, Feed({1, 2}, Indices{4, pages})},
      {models::PageTable, Feed({1, 2}, Indices{4, -1})},
      {models::PageTable, Feed({1, 2}, Indices{-1, 1})},  // Only read, not written.
      {models::PageTable, Feed({1, 0}, Indices{})},
      {models::PageTable, Feed({0, 2}, Indices{})}};
  const auto refused = fails_with(ErrorCode::InvalidArgument, "KV page is out of range");
  for (const auto& [input, feed] : mistakes) {
    Feeds wrong = next;
    wrong[input] = feed;
    EXPECT_THAT([&] { runner.run(wrong); }, refused);
    EXPECT_TRUE(each(same_bits, runner.run(next), expected));
  }
  runner.execution.bind_pages(0, {});
  EXPECT_THAT([&] { runner.run(next); }, refused);
}

TEST(Decoder, TheWorkspaceDoesNotGrowWithTheLayers) {
  const auto workspace_of = [](uint32_t layers) {
    Runner runner(graph_of({.layers = layers}), {});
    runner.prepare(batch({{0, 0, 100}}));
    return runner.execution.workspace_bytes();
  };
  EXPECT_EQ(workspace_of(9), workspace_of(3));
}

}  // namespace
}  // namespace idaten::runtime
