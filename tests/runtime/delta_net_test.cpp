// A gated delta-net layer, from the operators' rules to their kernels and shards.
#include <gtest/gtest.h>

#include "runtime/runner.h"
#include "support/each_isa.h"
#include "support/errors.h"

namespace idaten::runtime {
namespace {

using namespace idaten::testing;

struct DeltaLayer {
  ir::DeltaRule rule;
  size_t groups = 2;
  size_t taps = 4;
  bool has_projection = false;
};

constexpr size_t delta_hidden = 24;
constexpr size_t delta_pages = 5;
constexpr int32_t fresh = ir::Stretch::zeros;

ir::Graph delta_graph(const DeltaLayer& layer) {
  Sketch sketch;
  const ir::Value x = sketch.matrix(delta_hidden);
  const ir::Value stretches =
      ir::input(sketch.graph, "stretches", DType::I32, {dynamic, dynamic, ir::Stretch::fields});
  const size_t heads = layer.groups * layer.rule.value_heads;
  const size_t channels = layer.groups * layer.rule.group_width();
  // Some heads forget at once, and others remember all of a test's tokens.
  Floats decays = sketch.random.floats(2 * heads);
  std::for_each_n(decays.begin(), heads, [](float& rate) { rate = -std::exp(5 * rate - 2); });
  const ir::Value mixed = ir::apply(
      ir::CausalConvolution{},
      {sketch.project(x, channels),
       ir::constant(
           sketch.graph, "taps",
           quant::from_floats({layer.taps, channels}, sketch.random.floats(layer.taps * channels))),
       stretches});
  const ir::Value y = ir::apply(
      layer.rule, {mixed, sketch.project(x, heads), sketch.project(x, heads),
                   sketch.project(x, heads * layer.rule.value_size),
                   ir::constant(sketch.graph, "decays", quant::from_floats({2, heads}, decays)),
                   sketch.constant({layer.rule.value_size}), stretches});
  sketch.output(layer.has_projection ? sketch.project(y, delta_hidden, {.segments = heads}) : y);
  return std::move(sketch.graph);
}

// Each sequence has equally many stretches.
Feeds delta_feeds(const Floats& x, size_t sequences, const std::vector<ir::Stretch>& stretches) {
  Indices table;
  for (const auto [first, tokens, from, to] : stretches) {
    table.insert(table.end(), {first, tokens, from, to});
  }
  return {Feed({x.size() / delta_hidden, delta_hidden}, x),
          Feed({sequences, stretches.size() / sequences, ir::Stretch::fields}, table)};
}

// A prompt beside a short one; then a draft that moves from page to page, beside plain decoding;
// then the prompt's checkpoint once more, and a new sequence on a used page.
std::vector<Feeds> mixed_passes(int32_t prompt) {
  Random random;
  const auto rows = [&](size_t count) { return random.floats(count * delta_hidden); };
  return {delta_feeds(rows(prompt + 2), 2, {{0, prompt, fresh, 3}, {prompt, 2, fresh, 0}}),
          delta_feeds(rows(3), 2, {{0, 1, 3, 1}, {1, 1, 1, 4}, {2, 1, 0, 0}, {}}),
          delta_feeds(rows(6), 3, {{0, 2, 3, 3}, {2, 1, 4, 4}, {3, 3, fresh, 1}})};
}

Floats results_of_passes(const ir::Graph& graph, const Runner::Options& options) {
  Runner runner(graph, options);
  Floats all;
  for (const Feeds& feeds : mixed_passes(9)) {
    std::ranges::copy(runner.run(feeds)[0], std::back_inserter(all));
  }
  return all;
}

class DeltaNetTest : public IsaTest {
 protected:
  static void expect_reference(const DeltaLayer& layer, int32_t prompt) {
    const ir::Graph graph = delta_graph(layer);
    reference::Evaluator evaluator(graph, delta_pages);
    Runner runner(graph, {2, delta_pages, isa()});
    for (const Feeds& feeds : mixed_passes(prompt)) {
      ASSERT_TRUE(each(near, runner.run(feeds), evaluate(evaluator, feeds), 5e-5))
          << "keys of " << layer.rule.key_size << ", values of " << layer.rule.value_size;
    }
  }
};

INSTANTIATE_TEST_SUITE_P(, DeltaNetTest, each_isa("delta_net"));

TEST_P(DeltaNetTest, AgreesWithTheReferenceAtEveryRemainder) {
  for (size_t size = 1; size <= 33; ++size) {
    expect_reference({{1, 1, 34 - size, size, 0.01F}, 1, 2 + size % 7}, 3);
  }
}

TEST_P(DeltaNetTest, AgreesWithTheReferenceOverSharedKeysAndSeveralBlocksOfTokens) {
  expect_reference({{2, 4, 16, 40, 0.01F}}, 131);
}

TEST_P(DeltaNetTest, NoBitDependsOnHowTheTokensOrTheHeadsAreDivided) {
  constexpr int32_t tokens = 70;
  const ir::Graph graph = delta_graph({{1, 2, 20, 72, 1e-6F}});
  const Floats x = Random().floats(tokens * delta_hidden);
  const Floats expected =
      Runner(graph, {1, delta_pages, isa()}).run(delta_feeds(x, 1, {{0, tokens, fresh, 0}}))[0];
  Runner runner(graph, {3, delta_pages, isa()});
  Floats actual;
  ir::Stretch stretch = {.to = fresh};
  for (const int32_t count : {1, 1, 2, 65, 1}) {
    stretch = {0, count, stretch.to, count % 2};
    const size_t done = actual.size() * tokens / expected.size();
    const Floats rows = part(x, done * delta_hidden, count * delta_hidden);
    std::ranges::copy(runner.run(delta_feeds(rows, 1, {stretch}))[0], std::back_inserter(actual));
  }
  EXPECT_TRUE(same_bits(actual, expected));
}

TEST(DeltaNet, ShardsShareOutTheStateAndGiveTheSameBits) {
  const ir::Graph graph =
      delta_graph({.rule = {2, 4, 16, 32, 1e-6F}, .groups = 4, .has_projection = true});
  const Floats expected = results_of_passes(graph, {1, delta_pages});
  for (const size_t count : {2, 3, 4, 6}) {
    const Runner::Options options = {.pages = delta_pages, .groups = std::vector<size_t>(count, 1)};
    EXPECT_TRUE(same_bits(results_of_passes(graph, options), expected)) << count << " shards";
  }
  const Runner whole(graph, {});
  const Runner halves(graph, {.groups = {1, 1}});
  const size_t half = whole.program.page_bytes(ir::PageKind::Recurrent)[0] / 2;
  EXPECT_THAT(halves.program.page_bytes(ir::PageKind::Recurrent),
              ::testing::ElementsAre(half, half));
}

TEST(DeltaNet, ALayerAndItsTwoProjectionsAreFourStepsForOneToken) {
  Runner runner(delta_graph({.rule = {1, 1, 16, 32, 1e-6F}, .has_projection = true}), {});
  runner.prepare(delta_feeds(Floats(delta_hidden), 1, {{0, 1, fresh, 0}}));
  EXPECT_EQ(runner.execution.step_reports().size(), 4);
}

TEST(DeltaNet, RefusesStretchesOutsideTheBatchOrThePages) {
  Runner runner(delta_graph({{1, 1, 8, 8, 1e-6F}}), {1, delta_pages});
  for (const ir::Stretch stretch :
       {ir::Stretch{1, 2, fresh, 0}, {-1, 2, fresh, 0}, {0, 2, 5, 0}, {0, 2, 0, fresh}}) {
    EXPECT_THAT([&] { runner.run(delta_feeds(Floats(2 * delta_hidden), 1, {stretch})); },
                fails_with(ErrorCode::InvalidArgument, "out of range"));
  }
}

TEST(DeltaNet, RefusesShapesThatItCannotRun) {
  EXPECT_THAT([] { delta_graph({{2, 3, 8, 8, 1e-6F}}); },
              fails_with(ErrorCode::InvalidArgument, "value heads for each key head"));
  EXPECT_THAT([] { delta_graph({{1, 1, 8, 8, 1e-6F}, 1, 9}); },
              fails_with(ErrorCode::InvalidArgument, "2 to 8 taps"));
}

}  // namespace
}  // namespace idaten::runtime
