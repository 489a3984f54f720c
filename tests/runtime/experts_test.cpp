// Mixtures of experts, from the passes to the executor.
#include <gtest/gtest.h>

#include <limits>
#include <numeric>

#include "passes/passes.h"
#include "quant/stacks.h"
#include "runtime/allocations.h"
#include "runtime/runner.h"
#include "support/each_isa.h"
#include "support/errors.h"

namespace idaten::runtime {
namespace {

using namespace idaten::testing;
using quant::Format;

struct ToyMixture {
  Format format = Format::Q4_0;
  size_t hidden = 96;
  size_t width = 160;
  size_t experts = 7;
  size_t chosen = 3;
  ir::ExpertGate gate;
  bool has_extras = false;  // Biases and scales.
  bool normalised = true;
};

constexpr ir::ExpertGate clamped_gate = {.sharpness = 1.702F, .limit = 0.7F, .offset = 1};

// The router's logits are the second input, so that no rounding can change the choices. The
// segments of the layer before are what makes a graph worth sharding.
ir::Graph mixture_graph(const ToyMixture& toy) {
  Sketch sketch;
  const auto experts = [&](size_t columns, size_t depth) {
    const auto matrix = sketch.random.tensor({toy.experts * columns, depth}, toy.format);
    return ir::Parameters{
        ir::constant(sketch.graph, "experts", reshaped(matrix, {toy.experts, columns, depth})),
        toy.has_extras ? sketch.constant({toy.experts, columns}) : ir::Value()};
  };
  const ir::Value x = sketch.project(sketch.matrix(64), toy.hidden, {.segments = 2});
  const ir::Value logits = sketch.matrix(toy.experts);
  const ir::Value choices = ir::apply(ir::ChooseExperts{toy.chosen}, {logits});
  const ir::Parameters up = experts(2 * toy.width, toy.hidden);
  const ir::Parameters down = experts(toy.hidden, toy.width);
  ir::Value slots =
      ir::apply(ir::ExpertLinear{toy.gate}, {rms_norm(x, {}, 1e-5F), choices, up.weight, up.bias});
  slots = ir::apply(ir::ExpertLinear{}, {slots, choices, down.weight, down.bias});
  const ir::Value scales = toy.has_extras ? sketch.constant({toy.experts}) : ir::Value();
  sketch.output(ir::apply(ir::MixExperts{toy.normalised}, {slots, choices, logits, scales}));
  return std::move(sketch.graph);
}

// Every token chooses expert 2, so that it has several bands, and none chooses expert 4.
Feeds mixture_feeds(const ToyMixture& toy, size_t tokens, size_t first = 0) {
  Floats x;
  Floats logits;
  for (size_t token = first; token < first + tokens; ++token) {
    Random random(static_cast<uint32_t>(token));
    Floats own = random.floats(toy.experts);
    own[2] = 1;
    own[4] = -2;
    std::ranges::copy(own, std::back_inserter(logits));
    std::ranges::copy(random.floats(64), std::back_inserter(x));
  }
  return {Feed({tokens, 64}, x), Feed({tokens, toy.experts}, logits)};
}

Runner::Options in_shards(const std::vector<size_t>& groups) {
  return {.threads = std::accumulate(groups.begin(), groups.end(), size_t{0}), .groups = groups};
}

using ExpertsTest = IsaTest;
INSTANTIATE_TEST_SUITE_P(, ExpertsTest, each_isa());

TEST_P(ExpertsTest, AgreeWithTheReference) {
  const ToyMixture toys[] = {
      {.format = Format::F32, .hidden = 37, .width = 21, .normalised = false},
      {.format = Format::F16, .hidden = 70, .width = 45, .gate = clamped_gate, .has_extras = true},
      {.format = Format::BF16, .width = 33, .gate = {UnaryKind::GeluTanh}, .has_extras = true},
      {.format = Format::Q8_0, .hidden = 64, .width = 32, .chosen = 1},
      {.format = Format::Q4_0, .hidden = 32, .width = 544, .experts = 5, .gate = clamped_gate}};
  for (const ToyMixture& toy : toys) {
    const ir::Graph graph = mixture_graph(toy);
    Runner runner(graph, {.isa = isa()});
    const double tolerance = quant::info(toy.format).block_elements == 1 ? 1e-5 : 0.03;
    for (const size_t tokens : {1, 9}) {
      const Feeds feeds = mixture_feeds(toy, tokens);
      EXPECT_TRUE(each(near, runner.run(feeds), evaluate(graph, feeds), tolerance))
          << quant::info(toy.format).name << ", " << tokens << " tokens";
    }
  }
}

TEST_P(ExpertsTest, ATokenHasTheSameBitsAloneAndInAnyBatch) {
  constexpr size_t tokens = 141;
  // Floats, bytes, nibbles, and a format whose activations carry sums for its minima.
  for (const Format format :
       {Format::F32, Format::BF16, Format::Q8_0, Format::Q4_0, Format::Q4_K}) {
    const size_t size = std::max<size_t>(quant::info(format).block_elements, 64);
    const ToyMixture toy = {.format = format, .hidden = size, .width = size, .chosen = 2};
    Runner runner(mixture_graph(toy), {.threads = 3, .isa = isa()});
    const Floats all = runner.run(mixture_feeds(toy, tokens))[0];
    for (const size_t count : {1, 2, 13}) {
      const size_t first = tokens - count - 3;
      EXPECT_TRUE(same_bits(runner.run(mixture_feeds(toy, count, first))[0],
                            part(all, first * size, count * size)))
          << quant::info(format).name << ", " << count << " tokens";
    }
  }
}

TEST(Experts, HaveTheSameBitsWhetherShardedOrPlacedWhole) {
  for (const ToyMixture& toy :
       {ToyMixture{}, ToyMixture{.gate = clamped_gate, .has_extras = true, .normalised = false}}) {
    const ir::Graph graph = mixture_graph(toy);
    Runner single(graph, {.threads = 1});
    // Five shards are the most that the width allows, and nine are more than the experts.
    for (const std::vector<size_t>& groups : {std::vector<size_t>{1, 1},
                                              {3, 1, 2},
                                              {1, 1, 1, 1, 1},
                                              std::vector<size_t>(6, 1),
                                              std::vector<size_t>(9, 1)}) {
      Runner sharded(graph, in_shards(groups));
      const auto& nodes = sharded.program.graph().nodes();
      EXPECT_EQ(std::ranges::any_of(nodes,
                                    [](const ir::Node& node) {
                                      return std::holds_alternative<ir::GatherExperts>(node.op);
                                    }),
                groups.size() > 5);
      for (const size_t tokens : {1, 20}) {
        const Feeds feeds = mixture_feeds(toy, tokens);
        EXPECT_TRUE(each(same_bits, sharded.run(feeds), single.run(feeds)))
            << groups.size() << " shards, " << tokens << " tokens";
      }
    }
  }
}

TEST(Experts, ShardsKeepTheMeaningAndHoldNoExpertTwice) {
  const ToyMixture toy = {.format = Format::F32, .hidden = 70, .width = 70, .has_extras = true};
  const ir::Graph graph = mixture_graph(toy);
  const Feeds feeds = mixture_feeds(toy, 3);
  for (const size_t shards : {2, 3}) {
    const ir::Graph sharded =
        passes::optimise(graph, passes::Shards(std::vector<size_t>(shards, 1)));
    EXPECT_TRUE(each(near, evaluate(sharded, feeds), evaluate(graph, feeds), 1e-5));
    size_t elements = 0;
    for (const ir::ValueInfo& value : sharded.values()) {
      elements += value.stored && value.type.shape.rank() == 3 ? value.type.shape.elements() : 0;
    }
    EXPECT_EQ(elements, 3 * toy.experts * toy.hidden * toy.width);
  }
}

TEST(Experts, OfEqualLogitsTheFirstIsChosenAndNanBeforeAll) {
  constexpr float nan = std::numeric_limits<float>::quiet_NaN();
  constexpr float infinity = std::numeric_limits<float>::infinity();
  Sketch sketch;
  const ir::Value choices = ir::apply(ir::ChooseExperts{2}, {sketch.matrix(4)});
  sketch.output(ir::apply(ir::Cast{DType::F32}, {choices}));
  const Feeds feeds = {Feed({5, 4}, Floats{1,         1,  1,         1,     //
                                           -0.0F,     -1, 0,         0,     //
                                           -3,        -2, -4,        -1,    //
                                           1,         2,  infinity,  -nan,  //
                                           -infinity, 5,  -infinity, -infinity})};
  const Results expected = {{0, 1, 0, 2, 1, 3, 2, 3, 0, 1}};
  EXPECT_EQ(Runner(sketch.graph, {}).run(feeds), expected);
  EXPECT_EQ(evaluate(sketch.graph, feeds), expected);
}

TEST(Experts, AChoiceOutOfRangeIsAnError) {
  Sketch sketch;
  const ir::Value x = sketch.matrix(8);
  const ir::Value choices = ir::input(sketch.graph, "choices", DType::I32, {dynamic, 1});
  sketch.output(ir::apply(ir::ExpertLinear{}, {x, choices, sketch.constant({3, 8, 8})}));
  Runner runner(sketch.graph, {});
  for (const Indices& bad : {Indices{3}, Indices{0, -1}}) {
    const Feeds feeds = {Feed({bad.size(), 8}, Floats(8 * bad.size())), Feed({bad.size(), 1}, bad)};
    EXPECT_THAT([&] { runner.run(feeds); }, fails_with(ErrorCode::InvalidArgument, "out of range"));
  }
}

TEST(Experts, DecodingReadsOnlyTheChosenAndAllocatesNothing) {
  const ToyMixture toy = {.format = Format::F32, .hidden = 64, .width = 64, .experts = 16};
  Runner runner(mixture_graph(toy), {});
  runner.run(mixture_feeds(toy, 1));
  size_t bytes = 0;
  for (const StepReport& step : runner.execution.step_reports()) {
    bytes += std::holds_alternative<ir::ExpertLinear>(step.node->op) ? step.weight_bytes : 0;
  }
  EXPECT_EQ(bytes, toy.chosen * 3 * toy.hidden * toy.width * sizeof(float));
  for (const size_t tokens : {1, 20}) {
    runner.run(mixture_feeds(toy, tokens));
    const size_t before = allocations();
    runner.execution.invoke();
    EXPECT_EQ(allocations(), before);
  }
}

}  // namespace
}  // namespace idaten::runtime
