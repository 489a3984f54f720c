#include <gmock/gmock.h>

#include "kernels/integer_layers/kernels.h"
#include "runtime/runner.h"
#include "support/each_isa.h"

namespace idaten::testing {
namespace {

using ::testing::Contains;
using ::testing::Not;
using Axes = std::vector<ir::WindowAxis>;
using Numbers = std::vector<double>;

Axes square(size_t size, size_t stride = 1) {
  const auto padding = static_cast<int64_t>(size / 2);
  return Axes(2, {size, stride, 1, padding, padding});
}

enum class Spread { Absent, Single, Each };

// A convolution, or without a window a product with a weight of that shape.
struct Problem {
  Shape x;
  Shape weight;
  ir::Convolution op;
  DType result = DType::I32;
  DType x_type = DType::U8;
  DType weight_type = DType::I8;
  std::optional<DType> bias = DType::I32;
  std::optional<DType> residual;
  Spread x_parameters = Spread::Single;
  Spread weight_zeros = Spread::Absent;
  bool constant_weights = true;
  bool constant_parameters = true;
  // Otherwise kernels read the caller's guarded buffers as they like them, and not copies.
  bool awkward_order = false;
  // For every code of x and of the weights, in place of random ones.
  std::optional<std::pair<int, int>> codes;

  bool is_linear() const { return op.window.axes.empty(); }
};

Problem convolution(const Shape& x, size_t outputs, const ir::Convolution& op) {
  Shape weight =
      op.transposed ? Shape{x[1], outputs / op.groups} : Shape{outputs, x[1] / op.groups};
  for (const ir::WindowAxis& axis : op.window.axes) {
    weight.push_back(axis.size);
  }
  return {x, weight, op};
}

// One integer layer, and data for its inputs.
class Trial {
 public:
  Trial(const Problem& problem, Random& random) : problem_(problem), random_(random) {
    const bool is_linear = problem.is_linear();
    const Shape& weight = problem.weight;
    const size_t channels = is_linear               ? weight[weight.rank() - 2]
                            : problem.op.transposed ? weight[1] * problem.op.groups
                                                    : weight[0];
    const size_t depth = is_linear ? weight.back() : weight.elements() / channels;
    Shape rows = problem.x;
    for (size_t axis = is_linear ? rows.rank() - 1 : 1; axis < rows.rank(); ++axis) {
      rows[axis] = 1;
    }
    const auto parameter = [&](DType dtype, Spread spread, const Shape& each) {
      return spread == Spread::Absent ? ir::Value{}
                                      : tensor({dtype, spread == Spread::Each ? each : Shape{}},
                                               problem.constant_parameters, natural_order(0));
    };
    const auto& codes = problem.codes;
    inputs_ = {
        tensor({problem.x_type, problem.x}, false,
               natural_order(problem.awkward_order ? 0 : problem.x.rank()),
               codes ? std::optional(codes->first) : std::nullopt),
        tensor({problem.weight_type, weight}, problem.constant_weights,
               is_linear && problem.awkward_order ? swapped_order(weight.rank()) : natural_order(0),
               codes ? std::optional(codes->second) : std::nullopt),
        problem.bias ? parameter(*problem.bias, Spread::Each, {channels}) : ir::Value{},
        {},
        parameter(DType::F32, problem.x_parameters, rows),
        parameter(problem.x_type, problem.x_parameters, rows),
        parameter(DType::F32, random.pick({Spread::Single, Spread::Each}), {channels}),
        parameter(problem.weight_type, problem.weight_zeros, {channels})};

    // Most results then lie within the codes' range.
    const float unit = std::sqrt(static_cast<float>(depth)) / 20 *
                       (problem.x_parameters == Spread::Absent ? 64 : 1);
    ir::IntegerLayer layer = {.result = {problem.result, unit, zero_of(problem.result)}};
    if (problem.residual) {
      const DType dtype = *problem.residual;
      layer.residual = {dtype, unit * 0.70711F, zero_of(dtype)};
      layer.activated = {dtype, unit * 0.90690F, zero_of(dtype)};
      const Shape shape = apply({.result = layer.result}).shape();
      inputs_[ir::IntegerLayer::Residual] =
          tensor({dtype, shape}, false, natural_order(shape.rank()));
    }
    result = layer.result;
    const ir::Value y = apply(layer);
    const ir::AxisOrder order = natural_order(y.shape().rank());
    graph_.add_output(is_linear ? y.id
                                : ir::apply(ir::Transpose{{order.begin(), order.end()}}, {y}).id);
  }

  Numbers expected() const {
    std::vector<ir::TensorView> views(feeds_.size());
    std::ranges::transform(feeds_, views.begin(), &ir::Literal::view);
    return reference::Evaluator(graph_).run(views)[0].to_vector<double>();
  }

  Numbers run(const kernels::Isa& isa, size_t threads = 1) {
    Runner runner(graph_, {.threads = threads, .pages = 0, .isa = isa});
    std::vector<Shape> shapes(feeds_.size());
    std::ranges::transform(feeds_, shapes.begin(), [](auto& feed) { return feed.type.shape; });
    runner.execution.reshape(shapes);
    std::deque<Guarded<std::byte>> buffers;
    for (size_t index = 0; index < feeds_.size(); ++index) {
      runner.execution.bind_input(index, buffers.emplace_back(feeds_[index].bytes).data());
    }
    const ir::TensorType type = {problem_.result, runner.execution.output_shape(0)};
    runner.execution.bind_output(0, buffers.emplace_back(type.bytes()).data());
    runner.execution.invoke();
    for (const runtime::StepReport& step : runner.execution.step_reports()) {
      kernels.push_back(step.kernel);
    }
    return ir::TensorView{type, buffers.back().data()}.to_vector<double>();
  }

  // Of a constant.
  float element(ir::IntegerLayer::Input role, size_t index) const {
    const auto literal = graph_.value(inputs_[role].id).read();
    return literal->view().get<float>(index % literal->view().size());
  }

  Coding result;
  std::vector<std::string> kernels;

 private:
  // Nothing stands for row-major.
  ir::AxisOrder natural_order(size_t rank) const {
    return problem_.is_linear() || rank == 0 ? ir::AxisOrder{} : ir::channels_last_order(rank);
  }

  static ir::AxisOrder swapped_order(size_t rank) {
    ir::AxisOrder order = ir::row_major_order(rank);
    std::swap(order[rank - 2], order.back());
    return order;
  }

  int32_t zero_of(DType dtype) {
    return size_of(dtype) == 1
               ? static_cast<int32_t>(random_.between(64, 192)) - (dtype == DType::I8 ? 128 : 0)
               : 0;
  }

  ir::Value apply(const ir::IntegerLayer& layer) const {
    return problem_.is_linear()
               ? ir::apply_all(ir::IntegerLinear{layer, problem_.op.epilogue}, inputs_)[0]
               : ir::apply_all(ir::IntegerConvolution{layer, problem_.op}, inputs_)[0];
  }

  ir::Value tensor(ir::TensorType type, bool is_constant, const ir::AxisOrder& order,
                   std::optional<int> code = {}) {
    ir::Literal literal(type);
    for (size_t index = 0; index < type.shape.elements(); ++index) {
      const auto byte = static_cast<double>(random_.below(256));
      literal.view().set(index, code                       ? *code
                                : type.dtype == DType::F32 ? (byte + 200) / 20000
                                : type.dtype == DType::I32 ? (byte - 128) * 99
                                : type.dtype == DType::I8  ? byte - 128
                                                           : byte);
    }
    if (is_constant) {
      return {&graph_, graph_.add_constant("constant", std::move(literal))};
    }
    std::vector<size_t> permutation(order.rank());
    for (size_t place = 0; place < order.rank(); ++place) {
      permutation[order[place]] = place;
      literal.type.shape[place] = type.shape[order[place]];
    }
    const ir::Value fed = ir::input(graph_, "x", type.dtype, literal.type.shape);
    feeds_.push_back(std::move(literal));
    return order.rank() == 0 ? fed : ir::apply(ir::Transpose{permutation}, {fed});
  }

  Problem problem_;
  Random& random_;
  ir::Graph graph_;
  std::vector<ir::Literal> feeds_;
  std::vector<ir::Value> inputs_;
};

class IntegerLayersTest : public IsaTest {
 protected:
  static size_t lanes() { return isa().integer_layers().lanes; }

  // Sums are exact. A code may differ by a step, where the reference's doubles fall on the other
  // side of a tie. Returns the kernels that ran.
  std::vector<std::string> check(const Problem& problem) {
    SCOPED_TRACE(fmt::format("{} by {} to {}", problem.x.to_string(), problem.weight.to_string(),
                             name_of(problem.result)));
    Trial trial(problem, random_);
    const Numbers actual = trial.run(isa());
    const Numbers expected = trial.expected();
    EXPECT_EQ(actual.size(), expected.size());
    double largest = 0;
    for (const double number : expected) {
      largest = std::max(largest, std::abs(number));
    }
    const double noise = problem.result == DType::F32 ? 1e-5 * (largest + trial.result.scale) : 0;
    const double step = problem.result == DType::I32   ? 0
                        : problem.result == DType::F32 ? (problem.residual ? trial.result.scale : 0)
                                                       : 1;
    size_t ties = 0;
    for (size_t index = 0; index < std::min(actual.size(), expected.size()); ++index) {
      const double error = std::abs(actual[index] - expected[index]);
      ties += error > noise ? 1 : 0;
      if (!(error <= step + noise)) {
        ADD_FAILURE() << "element " << index << " is " << actual[index] << ", not "
                      << expected[index];
        break;
      }
    }
    EXPECT_LE(ties, 2 + actual.size() / 200);
    EXPECT_THAT(trial.kernels, Not(Contains("reference")));
    return trial.kernels;
  }

  Problem varied(Problem problem) {
    problem.result = random_.pick({DType::I32, DType::F32, DType::I8, DType::U8});
    problem.x_type = random_.pick({DType::I8, DType::U8});
    problem.weight_type = random_.pick({DType::I8, DType::I8, DType::U8});
    problem.weight_zeros =
        random_.pick({Spread::Absent, Spread::Absent, Spread::Single, Spread::Each});
    problem.x_parameters =
        random_.pick({Spread::Absent, Spread::Single, Spread::Single, Spread::Each});
    problem.constant_weights = !random_.one_in(4);
    problem.constant_parameters = !random_.one_in(4);
    problem.awkward_order = random_.one_in(3);
    problem.bias = random_.pick<std::optional<DType>>({std::nullopt, DType::I32, DType::I32});
    if (problem.result != DType::I32 && random_.one_in(2)) {
      problem.bias = random_.pick({DType::I32, DType::F32});
      problem.residual =
          random_.pick<std::optional<DType>>({std::nullopt, DType::I8, DType::U8, DType::F32});
      problem.op.epilogue = {
          random_.pick<UnaryFunction>(
              {{}, {UnaryKind::Clamp, 0, 6}, {UnaryKind::HardSwish}, {UnaryKind::LeakyRelu, 0.1F}}),
          -5, 9};
    }
    return problem;
  }

  Problem random_convolution(bool transposed) {
    const auto groups = random_.pick<size_t>({1, 1, 2, 6, 19, 70});
    const size_t depth = groups > 6 ? 1 : random_.between(1, 8);
    Shape x = {random_.between(1, 2), groups * depth};
    ir::Convolution op = {.groups = groups, .transposed = transposed};
    for (size_t axes = random_.between(1, 2); axes != 0; --axes) {
      ir::WindowAxis axis = {random_.between(1, 4), random_.pick<size_t>({1, 1, 2, 3}),
                             random_.pick<size_t>({1, 1, 2, 5})};
      const size_t span = (axis.size - 1) * axis.dilation + 1;
      const size_t before = random_.below(transposed ? span : span + 2);
      const size_t after = random_.below(transposed ? span - before : span + 2);
      axis.pad_before = static_cast<int64_t>(before);
      axis.pad_after = static_cast<int64_t>(after);
      op.window.axes.push_back(axis);
      if (transposed) {
        op.output_padding.push_back(random_.below(axis.stride));
      }
      const size_t least = transposed ? 1 : span - std::min(span - 1, before + after);
      x.push_back(least + random_.below(transposed ? 3 : 6));
    }
    return convolution(x, groups * (groups > 2 ? random_.pick({1, 1, 2}) : random_.between(1, 20)),
                       op);
  }

  // One for each algorithm, with enough work for several tasks.
  static std::vector<std::pair<std::string, Problem>> algorithms() {
    return {{"integer gemm", convolution({2, 24, 19, 17}, 70, {{square(1)}})},
            {"integer gemm", {{5, 600}, {300, 600}}},
            {"integer gemm", {{3, 40, 50}, {3, 90, 50}}},
            {"windowed integer gemm", convolution({1, 3, 65, 63}, 24, {{square(3, 2)}})},
            {"windowed integer gemm", convolution({1, 8, 900}, 17, {{{{5, 1, 6, 12, 12}}}})},
            {"transposed integer gemm",
             convolution({1, 12, 600}, 18, {{{{8, 4, 1, 2, 2}}}, 1, {}, true})},
            {"integer winograd", convolution({1, 33, 21, 19}, 50, {{square(3)}})},
            {"integer depthwise", convolution({1, 35, 31, 33}, 35, {{square(3)}, 35})},
            {"integer depthwise", convolution({1, 20, 3000}, 20, {{{{5, 2, 1, 2, 1}}}, 20})}};
  }

  Random random_;
};

TEST_P(IntegerLayersTest, EveryTileShapeAndChannelRemainder) {
  const size_t widest = isa().integer_layers().panel_vectors;
  for (size_t rows = 1; rows <= 17; ++rows) {
    for (size_t vectors = 1; vectors <= widest + 1; ++vectors) {
      const size_t depth = random_.between(1, 9);
      Problem problem = {{rows, depth}, {vectors * lanes() - (rows - 1) % lanes(), depth}};
      check(varied(problem));
      problem.result = DType::U8;
      check(problem);
    }
  }
}

TEST_P(IntegerLayersTest, DeepLayersOfOneVectorAtEveryTileHeight) {
  for (size_t rows = 1; rows <= 9; ++rows) {
    for (const size_t depth : {size_t{64}, size_t{68}, size_t{69}}) {
      check(varied({{rows, depth}, {lanes() - rows % 2, depth}}));
    }
    check(varied(convolution({1, 8, rows, 3}, lanes(), {{square(5)}})));
  }
}

TEST_P(IntegerLayersTest, DepthwiseAtEveryChannelRemainder) {
  for (size_t channels = 1; channels <= 4 * lanes() + 2; ++channels) {
    const Axes window = square(channels % 5 == 0 ? 5 : 3, channels % 3 == 0 ? 2 : 1);
    Problem problem =
        convolution({1, channels, random_.between(1, 5), 11}, channels, {{window}, channels});
    check(varied(problem));
    problem.result = DType::I8;
    EXPECT_THAT(check(problem), Contains(::testing::EndsWith("integer depthwise")));
  }
}

TEST_P(IntegerLayersTest, Depthwise3x3WithAnyPaddingAndStrides) {
  for (size_t round = 0; round < 40; ++round) {
    const auto channels = random_.pick<size_t>({1, 3, 8, 24, 64, 72});
    Shape x = {random_.between(1, 2), channels};
    Axes window;
    for (const size_t most : {size_t{5}, 32 / (channels / 24 + 1)}) {
      window.push_back({3, random_.pick<size_t>({1, 1, 2}), 1,
                        static_cast<int64_t>(random_.below(4)),
                        static_cast<int64_t>(random_.below(4))});
      x.push_back(random_.between(3, most));
    }
    Problem problem = convolution(x, channels, {{window}, channels});
    problem.result = random_.pick({DType::I8, DType::U8});
    problem.x_type = random_.pick({DType::I8, DType::U8});
    check(problem);
  }
}

TEST_P(IntegerLayersTest, ShallowLayersWithEachQuickEpilogue) {
  for (size_t round = 0; round < 48; ++round) {
    const size_t outputs = (round % 4 + 1) * lanes() - random_.below(2) * random_.below(lanes());
    Problem problem = round % 5 == 0
                          ? convolution({1, 3, 2, 32 + round % 9}, outputs, {{square(3)}})
                          : Problem{{32 + round % 9, 9 + round / 4}, {outputs, 9 + round / 4}};
    problem.result = random_.pick({DType::I8, DType::U8});
    if (round % 3 == 1) {
      problem.op.epilogue.activation = {UnaryKind::Clamp, 0, 6};
    } else if (round % 3 == 2) {
      problem.residual = random_.pick({DType::I8, DType::U8});
    }
    check(problem);
  }
}

TEST_P(IntegerLayersTest, SumsOfExtremeCodesAreExact) {
  const auto dtype_of = [](int code) { return code == 0 || code == 255 ? DType::U8 : DType::I8; };
  for (Problem problem :
       {Problem{{2, 700}, {3, 700}}, convolution({1, 5, 4, 4}, 5, {{square(3)}, 5}),
        convolution({1, 32, 4, 4}, 3, {{square(3)}})}) {
    for (const int x : {-128, 127, 0, 255}) {
      for (const int weight : {-128, 127, 0, 255}) {
        problem.codes = {x, weight};
        problem.x_type = dtype_of(x);
        problem.weight_type = dtype_of(weight);
        problem.weight_zeros = random_.pick({Spread::Absent, Spread::Each});
        check(problem);
      }
    }
  }
}

TEST_P(IntegerLayersTest, WinogradAtEveryRemainderAndPadding) {
  for (size_t remainder = 0; remainder < 4; ++remainder) {
    Axes window = square(3);
    window[0].pad_before = window[1].pad_after = static_cast<int64_t>(remainder);
    Problem problem = varied(
        convolution({1 + remainder / 3, 32 + remainder, 21, 17}, 32 + 15 * remainder, {{window}}));
    problem.constant_weights = problem.constant_parameters = true;
    problem.weight_type = DType::I8;
    problem.weight_zeros = Spread::Absent;
    EXPECT_THAT(check(problem), Contains("integer winograd"));
  }
}

// Uniform codes make every sum the depth times their product. 227 * 9 * 128 * 128 just fits 26
// bits.
TEST_P(IntegerLayersTest, WinogradGivesWayWhereItsSumsWouldWrap) {
  for (const size_t depth : {227, 228}) {
    Problem problem = convolution({1, depth, 22, 18}, 32, {{Axes(2, {3})}});
    problem.x_type = DType::I8;
    problem.codes = {-128, -128};
    problem.bias = std::nullopt;
    problem.x_parameters = Spread::Absent;
    Trial trial(problem, random_);
    EXPECT_THAT(trial.run(isa()), ::testing::Each(static_cast<double>(depth * 9 * 128 * 128)));
    EXPECT_THAT(trial.kernels,
                Contains(depth == 227 ? "integer winograd" : "windowed integer gemm"));
  }
}

TEST_P(IntegerLayersTest, RandomWindowsAndGroups) {
  for (size_t round = 0; round < 200; ++round) {
    SCOPED_TRACE(round);
    check(varied(random_convolution(round % 3 == 0)));
  }
}

TEST_P(IntegerLayersTest, BatchesOfMatricesBroadcast) {
  for (const auto& [x, weight] : {std::pair<Shape, Shape>{{2, 3, 7, 10}, {2, 3, 21, 10}},
                                  {{2, 1, 4, 33}, {3, 70, 33}},
                                  {{5, 8}, {2, 9, 8}},
                                  {{2, 5, 8}, {1, 1, 9, 8}},
                                  {{13}, {6, 13}}}) {
    for (size_t round = 0; round < 10; ++round) {
      check(varied({x, weight}));
    }
  }
}

TEST_P(IntegerLayersTest, EveryAlgorithmIsChosenAndThreadsChangeNoBit) {
  for (auto [kernel, problem] : algorithms()) {
    EXPECT_THAT(check(problem), Contains(kernel));
    problem.result = DType::U8;
    for (const Problem& variant : {problem, varied(problem)}) {
      Trial trial(variant, random_);
      EXPECT_TRUE(trial.run(isa()) == trial.run(isa(), 3)) << kernel;
    }
  }
}

TEST_P(IntegerLayersTest, CodesAreRoundedAsOnnxRuntimeRoundsThem) {
  using Layer = ir::IntegerLayer;
  constexpr size_t channels = 70;
  for (Problem problem : {Problem{{300, 20}, {channels, 20}},
                          convolution({1, channels, 17, 17}, channels, {{square(3)}, channels})}) {
    Random for_sums;
    Random for_codes;
    const Numbers sums = Trial(problem, for_sums).expected();
    problem.result = DType::U8;
    Trial trial(problem, for_codes);
    Numbers expected;
    for (size_t index = 0; index < sums.size(); ++index) {
      const float scale = trial.element(Layer::XScale, 0) *
                          trial.element(Layer::WeightScale, index % channels) / trial.result.scale;
      const double rounded = std::nearbyint(static_cast<float>(sums[index]) * scale);
      expected.push_back(std::clamp(rounded + trial.result.zero, 0.0, 255.0));
    }
    EXPECT_TRUE(trial.run(isa()) == expected);
  }
}

// With scales that are powers of two nothing is inexact, so the results are the reference's.
TEST_P(IntegerLayersTest, InvertedBottlenecksShareStepsAndFlipTheirCodes) {
  for (size_t round = 0; round < 8; ++round) {
    const Coding coding = {round % 2 == 0 ? DType::I8 : DType::U8, 1, round % 2 == 0 ? -9 : 140};
    ir::Graph graph;
    const ir::Value zero = ir::scalar(graph, coding.dtype, coding.zero);
    const auto layer = [&](ir::Value x, size_t outputs, size_t size, ir::Value residual = {}) {
      const ir::Convolution op = {{square(size)}, size == 1 ? 1 : outputs};
      ir::Literal weight(ir::TensorType{DType::I8, convolution(x.shape(), outputs, op).weight});
      for (std::byte& code : weight.bytes) {
        code = static_cast<std::byte>(random_.below(256));
      }
      const Coding added = residual ? coding : Coding{};
      return ir::apply(ir::IntegerConvolution{{added, added, coding}, op},
                       {x,
                        {&graph, graph.add_constant("weight", std::move(weight))},
                        {},
                        residual,
                        ir::scalar(graph, DType::F32, 0x1p-8),
                        zero});
    };
    const auto output = [&](ir::Value codes) {
      graph.add_output(ir::apply(ir::Dequantise{}, {codes, ir::scalar(graph, DType::F32, 1)}).id);
    };
    const Shape shape = {1 + round / 7, 10, 17, 6};
    const ir::Value x = ir::apply(
        ir::Quantise{{}, coding.dtype},
        {ir::input(graph, "x", DType::F32, shape), ir::scalar(graph, DType::F32, 1), zero});
    const ir::Value narrow = layer(x, round < 4 ? 10 : 64, 1);
    const ir::Value wide = layer(narrow, 64, 1);
    // The second kind of residual is what the depthwise layer reads.
    const ir::Value added = round / 2 == 1 ? wide : narrow;
    const ir::Value sum = layer(layer(wide, 64, 3), added.shape()[1], 1, added);
    output(layer(sum, 20, 1));
    if (round / 2 == 3) {
      output(sum);
    }
    const Feeds feeds = {{shape, random_.floats(shape.elements(), 100)}};
    const Results expected = evaluate(graph, feeds);
    for (const size_t threads : {1, 2}) {
      Runner runner(graph, {.threads = threads, .pages = 0, .isa = isa()});
      EXPECT_TRUE(runner.run(feeds) == expected) << "round " << round;
      const bool shares = isa().integer_layers().depthwise.slide != nullptr && round / 2 != 1;
      EXPECT_EQ(
          std::ranges::count(runner.execution.step_reports(),
                             "sliding integer depthwise, gemm, gemm", &runtime::StepReport::kernel),
          shares ? 1 : 0);
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, IntegerLayersTest, each_isa("integer_layers"));

}  // namespace
}  // namespace idaten::testing
