// Layers that run depth-first, and the nodes beside them that they do the work of.
#include <gmock/gmock.h>

#include <set>

#include "convolution/layers.h"
#include "kernels/convolution/kernels.h"
#include "support/each_isa.h"
#include "support/expressions.h"

namespace idaten::testing {
namespace {

using ::testing::AnyOf;
using ::testing::Contains;
using ::testing::Each;
using ::testing::EndsWith;
using ::testing::Not;
using ::testing::StartsWith;

// Builds the blocks of MobileNets and of MediaPipe's models.
class Network {
 public:
  // With `apart`, every layer's result is an output, which keeps it out of any chain.
  Network(uint32_t seed, const Shape& image, bool apart) : random_(seed), apart_(apart) {
    feeds.emplace_back(image, random_.floats(image.elements()));
    x = ir::input(graph, "x", DType::F32, {dynamic, image[1], image[2], image[3]});
  }

  ir::Value layer(ir::Value input, size_t outputs, ir::Convolution op, ir::Value residual = {}) {
    op.epilogue.activation = random_.pick<UnaryFunction>(
        {{}, {UnaryKind::Clamp, 0, 6}, {UnaryKind::HardSwish}, {UnaryKind::LeakyRelu, 0.5F}});
    const auto format = random_.pick({quant::Format::F32, quant::Format::F16});
    ir::Value y = convolve(random_, op, input, outputs, !random_.one_in(4), residual, format);
    if (random_.one_in(3)) {
      y = prelu(y, {outputs, 1, 1});
    }
    if (apart_) {
      graph.add_output(y.id);
    }
    return y;
  }

  ir::Value prelu(ir::Value input, const Shape& slopes) {
    return binary(BinaryKind::Prelu, input, constant(graph, "slopes", random_.tensor(slopes)));
  }

  ir::Value pointwise(ir::Value input, size_t outputs, ir::Value residual = {}) {
    return layer(input, outputs, {{square(1)}}, residual);
  }

  ir::Value depthwise(ir::Value input, size_t stride) {
    const size_t channels = input.shape()[1];
    const auto padding = random_.pick({ir::Padding::Explicit, ir::Padding::SameUpper});
    Axes axes = square(random_.pick<size_t>({3, 3, 5}), stride);
    if (padding != ir::Padding::Explicit) {
      axes.assign(2, {axes[0].size, stride});
    }
    return layer(input, channels, {{axes, padding}, channels});
  }

  ir::Value padded(ir::Value input, const std::vector<int64_t>& amounts) {
    return ir::apply(ir::Pad{}, {input, integers(graph, amounts)});
  }

  void add_random_blocks() {
    if (x.shape()[1] == 3) {
      x = layer(x, random_.pick<size_t>({8, 16, 24}), {{square(3, random_.between(1, 2))}});
    }
    for (size_t block = 0; block < 2; ++block) {
      const size_t channels = x.shape()[1];
      const size_t stride = random_.one_in(3) ? 2 : 1;
      const ir::Value wide =
          random_.one_in(3) ? x : pointwise(x, random_.pick<size_t>({20, 40, 136}));
      const ir::Value filtered = depthwise(wide, stride);
      const auto more = random_.pick<int64_t>({0, 0, 3, 16});
      const ir::Value residual = more == 0 ? x : padded(x, {0, 0, 0, 0, 0, more, 0, 0});
      x = random_.one_in(4)
              ? filtered
              : pointwise(filtered, channels + more, stride == 1 ? residual : ir::Value{});
    }
    graph.add_output(x.id);
  }

  ir::Graph graph;
  Feeds feeds;
  ir::Value x;

 private:
  Random random_;
  bool apart_;
};

class ChainTest : public IsaTest {
 protected:
  static std::vector<std::string> check(const Network& network) {
    Runner runner(network.graph, {.threads = 1, .pages = 0, .isa = isa()});
    EXPECT_TRUE(
        each(near, runner.run(network.feeds), evaluate(network.graph, network.feeds), 1e-4));
    return kernels_of(runner);
  }
};

TEST_P(ChainTest, ChainsGiveTheBitsOfTheirLayersOnAnyNumberOfThreads) {
  std::set<std::string> seen;
  Random random;
  for (uint32_t seed = 1; seed <= 24; ++seed) {
    SCOPED_TRACE(seed);
    // A tall image has several bands for each worker.
    const Shape image = {random.pick<size_t>({1, 1, 2}), random.pick<size_t>({3, 6, 16}),
                         seed % 3 == 0 ? random.between(40, 70) : random.between(1, 9),
                         random.pick<size_t>({1, 7, 8, 13, 23})};
    Network apart(seed, image, true);
    Network whole(seed, image, false);
    apart.add_random_blocks();
    whole.add_random_blocks();
    Runner layers(apart.graph, {.threads = 1, .pages = 0, .isa = isa()});
    const Floats expected = layers.run(apart.feeds).back();
    EXPECT_THAT(kernels_of(layers), Each(Not(StartsWith("chain"))));
    if (seed <= 8) {
      check(whole);
    }
    for (const size_t threads : {1, 2, 3}) {
      Runner runner(whole.graph, {.threads = threads, .pages = 0, .isa = isa()});
      EXPECT_TRUE(same_bits(runner.run(whole.feeds)[0], expected)) << threads << " threads";
      seen.merge([](auto all) { return std::set(all.begin(), all.end()); }(kernels_of(runner)));
    }
  }
  EXPECT_THAT(seen, Contains("chain of 3 by rows"));
}

TEST_P(ChainTest, ASmallImageIsSharedByChannels) {
  const size_t panel = isa().convolution().panel_vectors * isa().convolution().lanes;
  Network network(1, {1, 40, 4, 7}, false);
  network.graph.add_output(network.depthwise(network.pointwise(network.x, 6 * panel - 3), 1).id);
  check(network);
  Runner alone(network.graph, {.threads = 1, .pages = 0, .isa = isa()});
  Runner together(network.graph, {.threads = 3, .pages = 0, .isa = isa()});
  EXPECT_TRUE(each(same_bits, together.run(network.feeds), alone.run(network.feeds)));
  EXPECT_THAT(kernels_of(together), Contains(EndsWith("by channels")));
}

TEST_P(ChainTest, AConvolutionTakesInItsPaddedResidualAndItsPrelu) {
  const size_t lanes = isa().convolution().lanes;
  for (const auto& [narrow, wide] : {std::pair(lanes, 6 * lanes),
                                     {lanes + 2, lanes + 3},
                                     {2, lanes},
                                     {2 * lanes, 2 * lanes + 1}}) {
    Network network(1, {2, narrow, 5, 7}, false);
    Random random;
    // The residual lies with its channels last, and is made first.
    const ir::Value x = network.pointwise(network.x, narrow);
    const auto more = static_cast<int64_t>(wide - narrow);
    const ir::Value residual = network.padded(x, {0, 0, 0, 0, 0, more, 0, 0});
    const ir::Value y =
        convolve(random, {{square(1)}}, network.depthwise(x, 1), wide, true, residual);
    network.graph.add_output(network.prelu(y, {1, wide, 1, 1}).id);
    EXPECT_THAT(check(network), Each(Not(AnyOf("binary", "copy"))));
  }
}

TEST_P(ChainTest, OtherSlopesAndPaddingsKeepTheirSteps) {
  for (const std::vector<int64_t>& amounts :
       {std::vector<int64_t>{0, 16, 0, 0, 0, 0, 0, 0}, {0, 0, -1, 0, 0, 16, 1, 0}}) {
    Network network(1, {1, 16, 32, 32}, false);
    Random random;
    const ir::Value residual = network.padded(network.x, amounts);
    const ir::Value y = convolve(random, {{square(1)}}, network.x, 32, true, residual);
    network.graph.add_output(network.prelu(y, amounts[1] == 0 ? Shape{32} : Shape{32, 1}).id);
    EXPECT_THAT(check(network), Contains("binary"));
  }
}

TEST_P(ChainTest, SlidingLayersTakeSixteenBitTensors) {
  Random random;
  const Axes dilated(2, {3, 1, 2, 2, 2});
  for (const auto& [depth, outputs, op] : {std::tuple(19, 19, ir::Convolution{{square(3)}, 19}),
                                           {19, 38, {{square(5, 2)}, 19}},
                                           {19, 19, {{dilated}, 19}},
                                           {3, 19, {{square(3, 2)}}}}) {
    Network network(1, {2, static_cast<size_t>(depth), 31, 17}, false);
    const auto narrow = [](ir::Value x) { return ir::apply(ir::Cast{DType::F16}, {x}); };
    const size_t size = op.window.axes[0].size;
    const Shape shape = {static_cast<size_t>(outputs), depth / op.groups, size, size};
    const ir::Value weights = narrow(constant(network.graph, "weight", random.tensor(shape)));
    const ir::Value y = ir::apply(op, {narrow(network.x), weights});
    network.graph.add_output(ir::apply(ir::Cast{DType::F32}, {y}).id);
    Runner runner(network.graph, {.threads = 3, .pages = 0, .isa = isa()});
    EXPECT_TRUE(
        each(near, runner.run(network.feeds), evaluate(network.graph, network.feeds), 2e-3));
    EXPECT_THAT(kernels_of(runner), Not(Contains("reference")));
  }
}

INSTANTIATE_TEST_SUITE_P(, ChainTest, each_isa("convolution"));

}  // namespace
}  // namespace idaten::testing
