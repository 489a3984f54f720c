#include <gmock/gmock.h>

#include "convolution/layers.h"
#include "kernels/convolution/kernels.h"
#include "platform/cpu_features.h"
#include "support/each_isa.h"

namespace idaten::testing {
namespace {

using ::testing::Contains;
using ::testing::Not;
using ::testing::StartsWith;

// One convolution, whose batch is dynamic.
struct Problem {
  Shape x;
  size_t outputs;
  ir::Convolution op;
  bool bias = true;
  bool residual = false;
  // If so, kernels read the caller's guarded buffers and not copies of them.
  bool channels_last = true;
  quant::Format weights = quant::Format::F32;
  DType type = DType::F32;  // Of the tensors that it reads and writes.
};

class ConvolutionTest : public IsaTest {
 protected:
  static size_t lanes() { return isa().convolution().lanes; }

  ir::Value image(ir::Graph& graph, Feeds& feeds, const Shape& shape, bool channels_last = true) {
    const ir::AxisOrder order =
        channels_last ? ir::channels_last_order(shape.rank()) : ir::row_major_order(shape.rank());
    Shape stored;
    std::vector<size_t> permutation(shape.rank());
    for (const size_t axis : order) {
      permutation[axis] = stored.rank();
      stored.push_back(shape[axis]);
    }
    feeds.emplace_back(stored, random_.floats(stored.elements()));
    stored[0] = dynamic;
    return ir::apply(ir::Transpose{permutation}, {ir::input(graph, "x", DType::F32, stored)});
  }

  // Returns the kernels that ran.
  static std::vector<std::string> check(const ir::Graph& graph, const Feeds& feeds,
                                        double bound = tolerance) {
    Runner runner(graph, {.threads = 1, .pages = 0, .isa = isa()});
    const Results results = runner.run(feeds);
    EXPECT_TRUE(each(near, results, evaluate(graph, feeds), bound));
    return kernels_of(runner);
  }

  ir::Graph build(const Problem& problem, Feeds& feeds) {
    ir::Graph graph;
    const auto cast = [](ir::Value value, DType type) {
      return value.dtype() == type ? value : ir::apply(ir::Cast{type}, {value});
    };
    const ir::Value x = cast(image(graph, feeds, problem.x, problem.channels_last), problem.type);
    ir::Value residual;
    if (problem.residual) {
      Shape shape = convolve(random_, problem.op, x, problem.outputs).shape();
      shape[0] = problem.x[0];
      residual = cast(image(graph, feeds, shape), problem.type);
    }
    graph.add_output(cast(convolve(random_, problem.op, x, problem.outputs, problem.bias, residual,
                                   problem.weights),
                          DType::F32)
                         .id);
    return graph;
  }

  std::vector<std::string> check(const Problem& problem) {
    SCOPED_TRACE(fmt::format("{} to {} channels", problem.x.to_string(), problem.outputs));
    Feeds feeds;
    const ir::Graph graph = build(problem, feeds);
    // A 16-bit result may round the other way.
    return check(graph, feeds,
                 problem.type == DType::F32   ? tolerance
                 : problem.type == DType::F16 ? 0x1p-10
                                              : 0x1p-7);
  }

  Problem random_problem(bool transposed) {
    const size_t groups = random_.pick<size_t>({1, 1, 2, 5, 19});
    const size_t depth = groups > 2 ? 1 : random_.between(1, 7);
    Problem problem = {{random_.between(1, 2), groups * depth},
                       groups * random_.between(1, groups > 2 ? 2 : 20),
                       {.groups = groups, .transposed = transposed},
                       random_.one_in(2),
                       random_.one_in(3),
                       random_.one_in(2)};
    for (size_t axes = random_.between(1, 2); axes != 0; --axes) {
      ir::WindowAxis axis = {random_.between(1, 5), random_.between(1, 3),
                             random_.pick<size_t>({1, 1, 2, 3})};
      const size_t span = (axis.size - 1) * axis.dilation + 1;
      const size_t before = random_.below(transposed ? span : span + 2);
      const size_t after = random_.below(transposed ? span - before : span + 2);
      axis.pad_before = static_cast<int64_t>(before);
      axis.pad_after = static_cast<int64_t>(after);
      problem.op.window.axes.push_back(axis);
      if (transposed) {
        problem.op.output_padding.push_back(random_.below(axis.stride));
      }
      const size_t least = transposed ? 1 : span - std::min(span - 1, before + after);
      problem.x.push_back(least + random_.below(transposed ? 5 : 10));
    }
    return problem;
  }

  static std::string small_winograd() {
    return isa().convolution().multiply_small_image != nullptr ? "small winograd 4x4"
                                                               : "winograd 2x2";
  }

  static std::string narrow(const std::string& kernel) {
    return isa().convolution().multiply_narrow != nullptr ? kernel : "indirect gemm";
  }

  // One for each algorithm, with enough work for several tasks.
  static std::vector<std::pair<std::string, Problem>> algorithms() {
    return {{"gemm", {{1, 24, 19, 17}, 40, {{square(1)}}}},
            {"gemm", {{1, 200, 2, 3}, 300, {{square(1)}}}},
            {"gemm", {{1, 64, 6, 7}, 150, {{square(1)}}}},
            {"indirect gemm", {{1, 3, 45, 43}, 24, {{square(5, 2)}}}},
            {"indirect gemm", {{1, 8, 700}, 17, {{{{5, 1, 6, 12, 12}}}}}},
            {"indirect gemm", {{1, 32, 4, 4}, 70, {{square(3)}}}},
            {"transposed gemm", {{1, 12, 210}, 18, {{{{8, 4, 1, 2, 2}}}, 1, {}, true}}},
            {"sliding depthwise", {{1, 35, 21, 23}, 35, {{square(3)}, 35}}},
            {"sliding depthwise", {{1, 250, 5, 5}, 250, {{square(5)}, 250}}},
            {"sliding depthwise", {{1, 20, 1500}, 20, {{{{5, 2, 1, 2, 1}}}, 20}}},
            {"depthwise", {{1, 20, 900}, 20, {{{{3, 1, 9, 9, 9}}}, 20}}},
            {"winograd 2x2", {{1, 16, 4, 9}, 70, {{square(3)}}}},
            {small_winograd(), {{1, 37, 7, 7}, 40, {{square(3)}}}},
            {"strided winograd 2x2", {{1, 33, 17, 20}, 35, {{square(3, 2)}}}},
            {"polyphase winograd 3x3", {{1, 3, 29, 31}, 33, {{square(7, 2)}}}},
            {"grouped winograd 4x4", {{1, 48, 14, 19}, 48, {{square(3)}, 3}}},
            {"grouped winograd 4x4", {{1, 40, 35, 33}, 40, {{square(3)}, 5}}},
            {narrow("grouped gemm"), {{1, 44, 37, 41}, 44, {{square(3, 2)}, 11}}},
            {narrow("dot products"), {{1, 19, 45, 43}, 1, {{square(3)}}}},
            {"winograd 4x4", {{1, 17, 13, 14}, 19, {{square(3)}}}}};
  }

  Random random_;
};

TEST_P(ConvolutionTest, EveryTileShapeAndChannelRemainder) {
  const size_t widest = isa().convolution().panel_vectors;
  for (size_t pixels = 1; pixels <= 17; ++pixels) {
    for (size_t vectors = 1; vectors <= widest + 1; ++vectors) {
      check({{1, 3, pixels},
             vectors * lanes() - pixels % lanes(),
             {{Axes(1)}},
             true,
             pixels % 2 == 0});
    }
  }
}

TEST_P(ConvolutionTest, SlidingDepthwiseAtEveryWidth) {
  for (const auto& [size, stride] : {std::pair(3, 1), {3, 2}, {5, 1}, {5, 2}, {7, 1}}) {
    for (size_t width = 1; std::cmp_less_equal(width, 17 * stride); ++width) {
      const size_t channels = lanes() + width % lanes();
      for (const bool residual : {false, true}) {
        const Shape x = {1, channels, 3 + width % 5, width};
        EXPECT_THAT(
            check({x, channels, {{square(size, stride)}, channels}, width % 3 != 0, residual}),
            Contains("sliding depthwise"));
      }
    }
  }
}

TEST_P(ConvolutionTest, FirstLayersAtEveryWidth) {
  const bool slides = std::ranges::any_of(isa().convolution().sliding, [](const auto& kernel) {
    return kernel.is_dense && kernel.run;
  });
  for (const size_t stride : {1, 2}) {
    for (size_t width = 1; width <= 17 * stride; ++width) {
      const Shape x = {1, 1 + width % 4, 3 + width % 5, width};
      EXPECT_THAT(check({x, 1 + width, {{square(3, stride)}}, true, false, random_.one_in(2)}),
                  Contains(slides ? "sliding dense" : "indirect gemm"));
    }
  }
}

TEST_P(ConvolutionTest, NarrowPointwiseLayersAtEveryWidth) {
  for (size_t outputs = 1; outputs <= 41; ++outputs) {
    check({{1, 2 + outputs % 7 * 2, 1 + outputs % 19},
           outputs,
           {{Axes(1)}},
           outputs % 3 != 0,
           outputs % 2 == 0});
  }
}

TEST_P(ConvolutionTest, WinogradAtEveryRemainderAndPadding) {
  struct Filter {
    std::string kernel;
    size_t size;
    size_t taps;
    size_t stride;
    std::array<size_t, 2> tiles;
    size_t depth;
    size_t outputs;
  };
  const Filter filters[] = {{"winograd 2x2", 2, 3, 1, {2, 5}, 16, 31},
                            {"winograd 2x2", 2, 5, 1, {3, 4}, 16, 31},
                            {"winograd 4x4", 4, 3, 1, {3, 3}, 16, 31},
                            {small_winograd(), 4, 3, 1, {2, 2}, 40, 31},
                            {"strided winograd 2x2", 2, 3, 2, {5, 5}, 32, 37},
                            {"polyphase winograd 3x3", 3, 7, 2, {5, 5}, 3, 41},
                            {"polyphase winograd 4x4", 4, 5, 2, {5, 5}, 3, 47}};
  for (const Filter& filter : filters) {
    for (size_t remainder = 0; remainder < filter.size * filter.size; ++remainder) {
      const bool is_stem = filter.depth == 3;
      Problem problem = {{1, filter.depth + (is_stem ? remainder % 2 : remainder)},
                         filter.outputs - remainder,
                         {},
                         remainder != 1,
                         remainder % 3 == 0,
                         !is_stem || random_.one_in(2)};
      for (const size_t missing : {remainder / filter.size, remainder % filter.size}) {
        const size_t outputs = filter.tiles[problem.x.rank() - 2] * filter.size - missing;
        const size_t taps = filter.taps + (is_stem ? random_.below(2) : 0);
        const size_t before = random_.below(std::min<size_t>(outputs, 4));
        const size_t after = random_.below(3);
        problem.op.window.axes.push_back(
            {taps, filter.stride, 1, static_cast<int64_t>(before), static_cast<int64_t>(after)});
        problem.x.push_back((outputs - 1) * filter.stride + taps + random_.below(filter.stride) -
                            before - after);
      }
      EXPECT_THAT(check(problem), Contains(filter.kernel));
    }
  }
}

TEST_P(ConvolutionTest, GroupsOfEveryUsualWidth) {
  for (const auto& [depth, outputs] :
       {std::pair<size_t, size_t>(4, 4), {8, 8}, {16, 16}, {24, 24}, {32, 32}, {12, 19}}) {
    for (size_t groups = 2; groups <= 5; ++groups) {
      const bool shares = depth < lanes() && lanes() % depth == 0;
      Problem problem = {{1 + groups % 2, groups * depth, 8 + groups, random_.between(13, 18)},
                         groups * outputs,
                         {{square(3)}, groups},
                         groups != 3,
                         random_.one_in(2),
                         groups != 4};
      EXPECT_THAT(check(problem),
                  Contains(shares || depth >= 8 ? "grouped winograd 4x4" : "indirect gemm"));
      problem.op.window.axes = square(2 * random_.below(3) + 1, 2);
      EXPECT_THAT(check(problem), Contains(shares ? "grouped gemm" : "indirect gemm"));
    }
  }
}

TEST_P(ConvolutionTest, FewOutputsAreDotProducts) {
  for (size_t width = 1; width <= 17; ++width) {
    const size_t groups = 1 + width % 2;
    const size_t outputs = 1 + width % std::max<size_t>(lanes() / 4, 1);
    const Shape x = {1, groups * (12 * outputs + width), 1 + width % 4, width};
    EXPECT_THAT(check({x,
                       groups * outputs,
                       {{square(3, 1 + width % 3 / 2)}, groups},
                       width % 3 != 0,
                       random_.one_in(2)}),
                Contains(narrow("dot products")));
  }
  for (const bool residual : {false, true}) {
    EXPECT_THAT(check({{2, 8, 9, 21}, 1, {{square(3)}, 1, {{UnaryKind::Sigmoid}}}, true, residual}),
                Contains(narrow("dot products")));
  }
  check({{2, 20, 5, 6}, 1, {{square(3, 2)}, 1, {}, true}});
}

TEST_P(ConvolutionTest, SixteenBitWeightsAreHalfTheSize) {
  std::vector<Problem> problems = {{{2, 64, 3, 5}, 80, {{square(1)}}},
                                   {{1, 16, 6, 5}, 64, {{square(3)}, 2}},
                                   {{1, 24, 20}, 48, {{{{4, 2, 1, 1, 1}}}, 1, {}, true}},
                                   {{1, 37, 7, 7}, 32, {{square(3)}}},
                                   {{1, 64, 9, 14}, 64, {{square(3)}, 2}},
                                   {{1, 64, 9, 14}, 64, {{square(3)}, 8}},
                                   {{1, 64, 9, 14}, 64, {{square(3, 2)}, 8}},
                                   {{1, 17, 13, 14}, 32, {{square(3)}}},
                                   {{1, 16, 4, 452}, 32, {{square(3)}}},
                                   {{1, 33, 17, 20}, 32, {{square(3, 2)}}},
                                   {{1, 3, 29, 31}, 32, {{square(7, 2)}}}};
  for (Problem& problem : problems) {
    problem.bias = false;
    std::vector<size_t> bytes;
    for (const auto format : {quant::Format::F32, quant::Format::F16, quant::Format::BF16}) {
      problem.weights = format;
      Feeds feeds;
      const ir::Graph graph = build(problem, feeds);
      bytes.push_back(
          Runner(graph, {.threads = 1, .pages = 0, .isa = isa()}).program.constant_bytes());
      if (format != quant::Format::F32) {
        check(graph, feeds);
        EXPECT_LE(bytes.back(), bytes[0] / 2 + 64) << problem.x.to_string();
      }
    }
  }
}

TEST_P(ConvolutionTest, EveryAlgorithmReadsAndWritesSixteenBits) {
  for (auto [kernel, problem] : algorithms()) {
    problem.x[0] = 2;
    problem.type = random_.pick<DType>({DType::F16, DType::BF16});
    problem.op.epilogue = {{UnaryKind::LeakyRelu, 0.1F}};
    problem.residual = random_.one_in(2);
    EXPECT_THAT(check(problem), Contains(kernel));
  }
  for (size_t round = 0; round < 60; ++round) {
    SCOPED_TRACE(round);
    Problem problem = random_problem(round % 2 == 1);
    problem.type = random_.pick<DType>({DType::F16, DType::BF16});
    EXPECT_THAT(check(problem), Not(Contains("reference")));
  }
}

// Each block would otherwise convert all that lies between its taps.
TEST_P(ConvolutionTest, SixteenBitsUnderAWideDilationAreConvertedOnce) {
  const Axes line = {{3, 1, 600, 600, 600}};
  const Axes image(2, {3, 1, 20, 20, 20});
  for (Problem problem :
       {Problem{{2, 5, 1500}, 7, {{line}}}, Problem{{1, 5, 1500}, 7, {{line}, 1, {}, true}},
        Problem{{2, 3, 50, 23}, 6, {{image}}}, Problem{{1, 5, 50, 23}, 5, {{image}, 5}},
        Problem{{1, 5, 1500}, 10, {{line}, 5}}}) {
    problem.type = random_.pick<DType>({DType::F16, DType::BF16});
    EXPECT_THAT(check(problem), Contains("convert image")) << problem.x.to_string();
    for (ir::WindowAxis& axis : problem.op.window.axes) {
      axis = {3, 1, 2, 2, 2};
    }
    EXPECT_THAT(check(problem), Not(Contains("convert image"))) << problem.x.to_string();
  }
}

TEST_P(ConvolutionTest, NarrowTransposedLayersAreOneProduct) {
  const ir::Convolution square_of_two = {{Axes(2, {2, 2})}, 1, {{UnaryKind::Sigmoid}}, true};
  const ir::Convolution oblong = {{{{3, 3}, {4, 4}}}, 1, {}, true};
  const ir::Convolution line = {{{{4, 4}}}, 1, {}, true};
  for (Problem problem :
       {Problem{{2, 16, 21, 23}, 1, square_of_two},
        Problem{{1, 7, 2, 700}, 2, square_of_two, false},
        Problem{{1, 5, 3, 4}, lanes() + 1, oblong}, Problem{{2, 3, 500}, lanes() + 1, line}}) {
    for (const DType type : {DType::F32, DType::F16}) {
      problem.type = type;
      EXPECT_THAT(check(problem), Contains("subpixel gemm"));
    }
  }
  ir::Graph graph;
  Feeds feeds;
  const ir::Value x = image(graph, feeds, {1, 6, 5, 7});
  graph.add_output(ir::apply(ir::Concat{1}, {convolve(random_, square_of_two, x, 2),
                                             convolve(random_, square_of_two, x, 1)})
                       .id);
  EXPECT_THAT(check(graph, feeds), Contains("subpixel gemm"));
}

TEST_P(ConvolutionTest, NativeF16IsCloseWhereThereIsOneAndIgnoredElsewhere) {
  const kernels::HalfProductKernel& kernel = isa().convolution().halves;
  const bool is_native = kernel.multiply != nullptr &&
                         (kernel.feature == nullptr ||
                          std::ranges::count(platform::cpu_features(), kernel.feature) != 0);
  const auto check_native = [&](const ir::Graph& graph, const Feeds& feeds) {
    Runner runner(graph, {.pages = 0, .isa = isa(), .arithmetic = runtime::Arithmetic::NativeF16});
    EXPECT_TRUE(
        each(near, runner.run(feeds), evaluate(graph, feeds), is_native ? 1e-2 : tolerance));
    EXPECT_EQ(::testing::Value(kernels_of(runner), Contains(StartsWith("f16 "))), is_native);
  };
  for (size_t round = 0; round < 40; ++round) {
    SCOPED_TRACE(round);
    Problem problem = random_problem(round % 2 == 1);
    if (round < 10) {
      problem = {{1, 5 + 2 * round, round + 1},
                 1 + 5 * round,
                 {{Axes(1)}, 1, {{UnaryKind::Silu}}},
                 true,
                 true};
    }
    if (problem.op.groups == 1 || problem.x[1] != problem.op.groups) {
      Feeds feeds;
      const ir::Graph graph = build(problem, feeds);
      check_native(graph, feeds);
    }
  }
  ir::Graph graph;
  const Shape shape = {2, 5, 21};
  const ir::Value x = ir::input(graph, "x", DType::F32, shape);
  const auto layer = [&](ir::Value input, ir::Value residual) {
    return ir::apply(ir::Linear{}, {input, constant(graph, "weight", random_.tensor({21, 21})),
                                    constant(graph, "bias", random_.tensor({21})), residual});
  };
  graph.add_output(layer(ir::apply(ir::Norm{true, 1e-5F}, {layer(x, {})}), x).id);
  check_native(graph, {Feed(shape, random_.floats(shape.elements()))});
}

TEST_P(ConvolutionTest, RandomWindowsAndGroups) {
  for (size_t round = 0; round < 300; ++round) {
    SCOPED_TRACE(round);
    EXPECT_THAT(check(random_problem(round % 2 == 1)), Not(Contains("reference")));
  }
}

TEST_P(ConvolutionTest, EveryAlgorithmIsChosenAndAppliesItsEpilogue) {
  const UnaryFunction activations[] = {{UnaryKind::Clamp, 0, 1},
                                       {UnaryKind::HardSwish},
                                       {UnaryKind::Silu},
                                       {UnaryKind::LeakyRelu, 0.1F}};
  for (auto [kernel, problem] : algorithms()) {
    for (const UnaryFunction& activation : activations) {
      problem.op.epilogue = {activation, -0.25F, 0.75F};
      problem.residual = random_.one_in(2);
      EXPECT_THAT(check(problem), Contains(kernel));
    }
  }
}

TEST_P(ConvolutionTest, NeitherThreadsNorTheBatchChangeABit) {
  for (auto [kernel, problem] : algorithms()) {
    SCOPED_TRACE(kernel);
    problem.x[0] = 3;
    Feeds batch;
    const ir::Graph graph = build(problem, batch);
    Runner alone(graph, {.threads = 1, .pages = 0, .isa = isa()});
    const Floats expected = alone.run(batch)[0];
    for (const size_t threads : {2, 5}) {
      Runner runner(graph, {.threads = threads, .pages = 0, .isa = isa()});
      EXPECT_TRUE(same_bits(runner.run(batch)[0], expected));
      Feed last = batch[0];
      last.type.shape[0] = 1;
      last.bytes.erase(last.bytes.begin(), last.bytes.end() - last.type.bytes());
      const size_t size = expected.size() / 3;
      EXPECT_TRUE(same_bits(runner.run({last})[0], part(expected, 2 * size, size)));
    }
  }
}

TEST_P(ConvolutionTest, ReadsSlicesWritesIntoConcatsAndOverwritesResiduals) {
  for (const ir::Convolution& op :
       {ir::Convolution{{square(1)}}, {{square(3)}}, {{square(5)}}, {{square(3)}, 18}}) {
    ir::Graph graph;
    Feeds feeds;
    const ir::Value wide = image(graph, feeds, {2, 23, 9, 10});
    const ir::Value x = ir::apply(
        ir::Slice{}, {wide, integers(graph, {5}), integers(graph, {23}), integers(graph, {1})});
    const auto layer = [&](ir::Value input, ir::Value residual = {}) {
      return convolve(random_, op, input, 18, true, residual);
    };
    const ir::Value over_residual = layer(x, layer(x));
    const ir::Value beside_input = layer(over_residual, over_residual);
    graph.add_output(ir::apply(ir::Concat{1}, {layer(beside_input), layer(x, x)}).id);
    check(graph, feeds);
  }
}

TEST_P(ConvolutionTest, ThreeSpatialAxesGoToTheReference) {
  EXPECT_THAT(check({{1, 2, 3, 4, 5}, 3, {{Axes(3, {2})}}}), Contains("reference"));
}

INSTANTIATE_TEST_SUITE_P(, ConvolutionTest, each_isa("convolution"));

}  // namespace
}  // namespace idaten::testing
