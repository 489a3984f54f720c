#include "reference/operators.h"

#include <gmock/gmock.h>

#include <cmath>
#include <numbers>
#include <optional>

#include "reference/strided_copy.h"
#include "reference/tensors.h"
#include "support/errors.h"

namespace idaten::reference {
namespace {

using namespace ir;
using namespace idaten::testing;
using Arguments = std::vector<std::optional<Literal>>;

constexpr std::nullopt_t none = std::nullopt;
constexpr double inf = HUGE_VAL;

std::vector<Literal> results(const Operator& op, Arguments arguments) {
  const Schema& schema = schema_of(op);
  arguments.resize(schema.variadic ? arguments.size() : schema.inputs.size());
  std::vector<Operand> operands(arguments.size());
  std::vector<TensorView> views(arguments.size());
  std::vector<const TensorView*> inputs(arguments.size());
  for (size_t index = 0; index < arguments.size(); ++index) {
    if (const std::optional<Literal>& argument = arguments[index]) {
      operands[index] = {&argument->type, &*argument};
      views[index] = argument->view();
      inputs[index] = &views[index];
    }
  }
  return compute(op, inputs, infer_types(op, operands));
}

Literal result(const Operator& op, const Arguments& arguments) {
  return results(op, arguments).front();
}

void expect_near(const Literal& actual, const std::vector<double>& expected) {
  EXPECT_THAT(actual.view().to_vector<double>(),
              ::testing::Pointwise(::testing::NanSensitiveDoubleNear(1e-5), expected));
}

void expect_refused(const Operator& op, const Arguments& arguments, const std::string& cause) {
  EXPECT_THAT([&] { results(op, arguments); }, fails_with(ErrorCode::InvalidArgument, cause));
}

Literal flags(std::initializer_list<int64_t> values) {
  return list(values, DType::Bool);
}

// Images of one channel and one row.
Literal row(std::initializer_list<double> values) {
  return f32({1, 1, values.size()}, values);
}

const Literal matrix = f32({2, 3}, {1, 2, 3, 4, 5, 6});

TEST(Elementwise, DividesAnyIntegers) {
  const Arguments operands = {list({INT64_MIN, 7, -7, 7}), list({-1, 0, 2, -2})};
  EXPECT_EQ(result(Binary{BinaryKind::Divide}, operands), list({INT64_MIN, 0, -3, -3}));
  EXPECT_EQ(result(Binary{BinaryKind::Remainder}, operands), list({0, 0, -1, 1}));
  EXPECT_EQ(result(Binary{BinaryKind::Modulus}, operands), list({0, 0, 1, -1}));
}

TEST(Elementwise, KeepsIntegersExactAndWraps) {
  EXPECT_EQ(result(Binary{BinaryKind::Add}, {list({INT64_MAX - 1, INT64_MAX}), list({1})}),
            list({INT64_MAX, INT64_MIN}));
  EXPECT_EQ(result(Binary{BinaryKind::Pow}, {list({3, -1, 2}), list({39, -3, -1})}),
            list({4052555153018976267, -1, 0}));
  EXPECT_EQ(result(Binary{BinaryKind::Less}, {list({1}, DType::U64), list({-1}, DType::U64)}),
            flags({1}));
  EXPECT_EQ(result(Unary{{UnaryKind::Abs}}, {list({-128, -3}, DType::I8)}),
            list({-128, 3}, DType::I8));
}

TEST(Elementwise, ShiftsEveryBitOutForOversizedAmounts) {
  const Arguments operands = {list({-8, -8, 8, 1}, DType::I8), list({1, 100, -1, 7}, DType::I8)};
  EXPECT_EQ(result(Binary{BinaryKind::ShiftRight}, operands), list({-4, -1, 0, 0}, DType::I8));
  EXPECT_EQ(result(Binary{BinaryKind::ShiftLeft}, operands), list({-16, 0, 0, -128}, DType::I8));
}

TEST(Elementwise, InvertsBooleansLogicallyAndIntegersByBit) {
  EXPECT_EQ(result(Unary{{UnaryKind::Not}}, {flags({0, 1})}), flags({1, 0}));
  EXPECT_EQ(result(Unary{{UnaryKind::Not}}, {list({1}, DType::U8)}), list({254}, DType::U8));
}

TEST(Elementwise, KeepsNan) {
  const Literal x = f32({3}, {NAN, 5, -5});
  expect_near(result(Binary{BinaryKind::Maximum}, {x, f32({3}, {1, NAN, 1})}), {NAN, NAN, 1});
  expect_near(result(Unary{{UnaryKind::Clamp, -1, 2}}, {x}), {NAN, 2, -1});
}

TEST(Elementwise, CastsSaturateFloatsAndWrapIntegers) {
  EXPECT_EQ(result(Cast{DType::I8}, {f32({4}, {-1.9, 1e9, -inf, NAN})}),
            list({-1, 127, -128, 0}, DType::I8));
  EXPECT_EQ(result(Cast{DType::I8}, {list({200})}), list({-56}, DType::I8));
  EXPECT_EQ(result(Cast{DType::Bool}, {f32({2}, {0.5, 0})}), flags({1, 0}));
}

TEST(Elementwise, BroadcastsAcrossChunks) {
  const Literal counts = result(Range{}, {i64({}, {0}), i64({}, {600}), i64({}, {1})});
  const Literal sums = result(Binary{BinaryKind::Add}, {counts, i64({2, 1}, {0, 600})});
  EXPECT_EQ(sums.bytes, result(Range{}, {i64({}, {0}), i64({}, {1200}), i64({}, {1})}).bytes);
  EXPECT_EQ(result(Select{}, {flags({1, 0, 1}), matrix, f32({2, 1}, {8, 9})}),
            f32({2, 3}, {1, 8, 3, 4, 9, 6}));
}

TEST(Views, ReorderAndRepeatElements) {
  EXPECT_EQ(result(Transpose{}, {matrix}), f32({3, 2}, {1, 4, 2, 5, 3, 6}));
  EXPECT_EQ(result(Slice{}, {matrix, list({-1}), list({INT64_MIN}), list({1}), list({-2})}),
            f32({2, 2}, {3, 1, 6, 4}));
  EXPECT_EQ(result(Slice{}, {matrix, list({5}), list({9})}), f32({0, 3}, {}));
  EXPECT_EQ(result(Expand{}, {i64({2, 1}, {1, 2}), list({2})}), i64({2, 2}, {1, 1, 2, 2}));
}

TEST(StridedCopy, LeavesTheTargetsGapsAlone) {
  const Literal target = f32({8}, {});
  strided_copy(matrix.type, matrix.bytes.data(), {3, 1}, target.view().data, {1, 3});
  EXPECT_EQ(target, f32({8}, {1, 4, 0, 2, 5, 0, 3, 6}));
}

TEST(Indexing, ConcatenatesEmptyParts) {
  EXPECT_EQ(result(Concat{-1}, {f32({2, 1}, {8, 9}), f32({2, 0}, {}), matrix}),
            f32({2, 4}, {8, 1, 2, 3, 9, 4, 5, 6}));
}

TEST(Indexing, PadsByMoreThanTheExtent) {
  const Arguments in = {list({1, 2, 3}), list({4, 1})};
  EXPECT_EQ(result(Pad{PadMode::Reflect}, in), list({1, 2, 3, 2, 1, 2, 3, 2}));
  EXPECT_EQ(result(Pad{PadMode::Wrap}, in), list({3, 1, 2, 3, 1, 2, 3, 1}));
}

TEST(Indexing, CropsBeforePadding) {
  EXPECT_EQ(result(Pad{PadMode::Edge}, {matrix, list({1, -1, 0, 1})}),
            f32({3, 3}, {2, 3, 3, 2, 3, 3, 5, 6, 6}));
  EXPECT_EQ(result(Pad{}, {matrix, list({1, -2}), f32({}, {9}), list({-1})}),
            f32({2, 2}, {9, 1, 9, 4}));
  expect_refused(Pad{}, {list({1}), list({1, 1}), list({1, 2})}, "one value");
}

TEST(Indexing, CountsNegativeIndicesFromTheEnd) {
  EXPECT_EQ(result(Gather{1}, {matrix, list({-1, 0})}), f32({2, 2}, {3, 1, 6, 4}));
  EXPECT_EQ(result(GatherElements{0}, {matrix, i64({1, 2}, {-1, 0})}), f32({1, 2}, {4, 2}));
  EXPECT_EQ(result(GatherNd{1}, {matrix, i64({2, 1}, {-1, 1})}), f32({2}, {3, 5}));
}

TEST(Indexing, ReportsIndicesOutOfRange) {
  for (const int64_t index : {int64_t{2}, int64_t{-3}, INT64_MIN}) {
    const Literal indices = i64({1, 1}, {index});
    expect_refused(Gather{}, {matrix, indices}, "out of range");
    expect_refused(GatherElements{}, {matrix, indices}, "out of range");
    expect_refused(GatherNd{}, {matrix, indices}, "out of range");
    expect_refused(ScatterElements{}, {matrix, indices, f32({1, 1}, {})}, "out of range");
    expect_refused(ScatterNd{}, {matrix, indices, f32({1, 3}, {})}, "out of range");
  }
}

TEST(Indexing, ScattersCombineRepeatedIndices) {
  EXPECT_EQ(
      result(ScatterElements{0, BinaryKind::Add}, {list({1, 2}), list({1, -1}), list({10, 20})}),
      list({1, 32}));
  EXPECT_EQ(result(ScatterNd{}, {matrix, i64({1, 1}, {1}), f32({1, 3}, {7, 8, 9})}),
            f32({2, 3}, {1, 2, 3, 7, 8, 9}));
}

TEST(Indexing, FindsElements) {
  EXPECT_EQ(result(NonZero{}, {f32({2, 2}, {0, 0.5, NAN, 0})}), i64({2, 2}, {0, 1, 1, 0}));
  const Arguments in = {f32({5}, {2, NAN, -1, 2, -3}), list({3})};
  EXPECT_EQ(results(TopK{}, in)[1], list({1, 0, 3}));
  EXPECT_EQ(result(TopK{.largest = false}, in), f32({3}, {-3, -1, 2}));
}

TEST(Reductions, ReduceTheListedAxes) {
  EXPECT_EQ(result(Reduce{ReduceKind::Mean}, {matrix, list({-2})}), f32({1, 3}, {2.5, 3.5, 4.5}));
  EXPECT_EQ(result(Reduce{ReduceKind::Product, false}, {matrix}), f32({}, {720}));
  EXPECT_EQ(result(Reduce{ReduceKind::Sum, true, true}, {matrix}), matrix);
  expect_refused(Reduce{ReduceKind::Sum}, {f32({}, {1}), list({9})}, "rank 0, not 9");
}

TEST(Reductions, GiveTheIdentityForNoElements) {
  EXPECT_EQ(result(Reduce{ReduceKind::Maximum}, {f32({0}, {})}), f32({1}, {-inf}));
  EXPECT_EQ(result(Reduce{ReduceKind::Minimum}, {list({}, DType::I8)}), list({127}, DType::I8));
  EXPECT_EQ(result(Reduce{ReduceKind::Maximum}, {flags({})}), flags({0}));
}

TEST(Reductions, BreakTiesAsAsked) {
  EXPECT_EQ(result(ArgReduce{0}, {list({-1, 4, 4})}), list({1}));
  EXPECT_EQ(result(ArgReduce{.axis = 0, .last_of_equals = true}, {list({-1, 4, 4})}), list({2}));
  EXPECT_EQ(result(ArgReduce{.axis = 0, .largest = false}, {f32({3}, {1, NAN, 0})}), list({1}));
}

TEST(Reductions, WorkAlongLines) {
  EXPECT_EQ(result(CumulativeSum{true, true}, {matrix, list({1})}),
            f32({2, 3}, {5, 3, 0, 11, 6, 0}));
  expect_near(result(Softmax{0}, {f32({2, 2}, {1000, -inf, 1000, 0})}), {0.5, 0, 0.5, 1});
  expect_near(result(Softmax{0, true}, {f32({2}, {0, -1000})}), {0, -1000});
  expect_near(result(Norm{true, 0}, {f32({2}, {1, 5}), none, f32({2}, {10, 20})}), {9, 21});
  expect_near(
      result(GroupNorm{1, 0}, {f32({2, 2, 1}, {1, 5, 4, 2}), f32({2}, {2, 3}), f32({2}, {0, 10})}),
      {-2, 13, 2, 7});
}

TEST(Products, MultiplyVectorsBatchesAndIntegers) {
  EXPECT_EQ(result(MatMul{}, {matrix, f32({3}, {1, 0, -1})}), f32({2}, {-2, -2}));
  EXPECT_EQ(result(MatMul{}, {f32({2, 1, 2}, {1, 1, 0, 2}), matrix}),
            f32({2, 1, 3}, {5, 7, 9, 8, 10, 12}));
  EXPECT_EQ(result(MatMul{}, {list({INT64_MAX, -2}), list({1, 3})}), i64({}, {INT64_MAX - 6}));
  EXPECT_EQ(result(MatMul{}, {f32({1, 0}, {}), f32({0, 2}, {})}), f32({1, 2}, {0, 0}));
}

TEST(Products, MultiplyAcrossTiles) {
  const Literal left = result(Range{}, {i64({}, {0}), i64({}, {11}), i64({}, {1})});
  const Literal right = result(Range{}, {i64({}, {300}), i64({}, {0}), i64({}, {-1})});
  const Arguments in = {result(Unsqueeze{}, {left, list({1})}),
                        result(Unsqueeze{}, {right, list({0})})};
  EXPECT_EQ(result(MatMul{}, in), result(Binary{BinaryKind::Multiply}, in));
}

TEST(Products, LinearClampsAfterTheResidual) {
  const Linear op = {.epilogue = {.activation = {UnaryKind::LeakyRelu, 0.5}, .high = 10}};
  expect_near(result(op, {f32({3}, {1, 0, 1}), matrix, f32({2}, {-8, 0}), f32({2}, {1, 1})}),
              {-1, 10});
}

TEST(Products, AttentionAddsItsMask) {
  const Arguments in = {f32({2, 1}, {2 * std::log(3), 5}), f32({1, 2}, {1, 0}), f32({2, 1}, {4, 8}),
                        f32({2, 2}, {0, 0, -inf, 0})};
  expect_near(result(DotProductAttention{0.5}, in), {5, 8});
}

// With no activations, a cell is plain arithmetic.
TEST(Recurrent, RunsBothWaysWithinEachLength) {
  const Recurrent op = {Cell::Plain, Direction::Both, {{}, {}}};
  Arguments in = {f32({3, 1, 1}, {1, 2, 4}), f32({2, 1, 1}, {1, 1}), f32({2, 1, 1}, {10, 10}), none,
                  list({2}, DType::I32)};
  expect_near(results(op, in)[0], {1, 21, 12, 2, 0, 0});
  expect_near(results(op, in)[1], {12, 21});
  in.back() = list({4}, DType::I32);
  expect_refused(op, in, "length");
}

TEST(Recurrent, OrdersGatesAsOnnxDoes) {
  const Literal one = f32({1, 1, 1}, {1});
  const std::vector<Literal> lstm = results(Recurrent{Cell::Lstm, Direction::Forward, {{}, {}, {}}},
                                            {one, f32({1, 4, 1}, {2, 3, 5, 7}), f32({1, 4, 1}, {}),
                                             none, none, none, one, f32({1, 3}, {0, 1, 0})});
  expect_near(lstm[2], {5 + 2 * 7});
  expect_near(lstm[1], {(3 + 19) * 19});

  Recurrent gru = {Cell::Gru, Direction::Forward, {{}, {}}};
  const Arguments in = {one,
                        f32({1, 3, 1}, {0.25, 2, 3}),
                        f32({1, 3, 1}, {0, 0, 5}),
                        f32({1, 6}, {0, 0, 0, 0, 0, 7}),
                        none,
                        one};
  expect_near(result(gru, in), {0.75 * (3 + 2 * 5 + 7) + 0.25});
  gru.linear_before_reset = true;
  expect_near(result(gru, in), {0.75 * (3 + 2 * (5 + 7)) + 0.25});
}

TEST(Convolution, StridesDilatesAndPads) {
  const Convolution op = {
      {{{.size = 2, .stride = 2, .dilation = 3, .pad_before = 1, .pad_after = 2}}}};
  EXPECT_EQ(result(op, {row({1, 2, 3, 4, 5}), row({10, 1}), f32({1}, {100})}),
            row({103, 125, 140}));
}

TEST(Convolution, KeepsGroupsApart) {
  const Literal x = f32({1, 4, 1, 1}, {1, 2, 3, 4});
  Convolution op = {.window = {{{}, {}}}, .groups = 2};
  const Literal weight = f32({4, 2, 1, 1}, {1, 10, 100, 0, 1, 10, 100, 0});
  expect_near(result(op, {x, weight}), {21, 100, 43, 300});
  op.transposed = true;
  expect_near(result(op, {x, weight}), {201, 10, 403, 30});
}

TEST(Convolution, OverlapsWhenTransposed) {
  const Convolution op = {.window = {{{.size = 3, .stride = 2, .pad_before = 1}}},
                          .transposed = true,
                          .output_padding = {1}};
  EXPECT_EQ(result(op, {row({1, 10}), row({1, 2, 3})}), row({2, 13, 20, 30, 0}));
}

TEST(Pool, CountsPaddingButNotWhatRoundingUpAdds) {
  const Window window = {{{.size = 3, .stride = 2, .pad_before = 1}}, Padding::Explicit, true};
  const Literal x = row({3, 6, 9, 12, 18});
  EXPECT_EQ(result(Pool{PoolKind::Average, window}, {x}), row({4.5, 9, 15}));
  EXPECT_EQ(result(Pool{PoolKind::AverageWithPadding, window}, {x}), row({3, 9, 15}));
  expect_refused(Pool{PoolKind::Average, {{{.pad_before = -1}}}}, {x}, "padding is -1");
}

TEST(Pool, UnpoolsToWhereTheMaximaWere) {
  const Window window = {{{.size = 2, .stride = 2}}};
  const std::vector<Literal> found =
      results(Pool{PoolKind::ArgMaximum, window}, {f32({1, 2, 2}, {-2, -1, 3, 3})});
  EXPECT_EQ(found[1], i64({1, 2, 1}, {1, 2}));
  EXPECT_EQ(result(Unpool{window}, {found[0], found[1]}), f32({1, 2, 2}, {0, -1, 3, 0}));
  expect_refused(Unpool{window}, {found[0], i64({1, 2, 1}, {0, 4})}, "out of range");
}

TEST(Resize, AlignsCornersToTheRoundedSize) {
  const Resize op = {Interpolation::Linear, Coordinates::AlignCorners};
  expect_near(result(op, {f32({4}, {1, 2, 3, 4}), none, f32({1}, {0.6})}), {1, 4});
}

TEST(Resize, ShrinksOneAxisAndGrowsAnother) {
  const Arguments in = {matrix, none, none, list({4, 1})};
  expect_near(result(Resize{Interpolation::Linear}, in), {2, 2.75, 4.25, 5});
  expect_near(result(Resize{}, in), {2, 2, 5, 5});
}

TEST(Resize, WidensItsFilterAgainstAliasing) {
  Resize op = {.interpolation = Interpolation::Linear, .antialias = true};
  const Arguments in = {f32({4}, {56, 0, 0, 0}), none, none, list({2})};
  expect_near(result(op, in), {28, 0});  // The weights are 1, 3, 3 and 1.
  op.exclude_outside = true;
  expect_near(result(op, in), {24, 0});
}

TEST(Resize, OvershootsWhenCubic) {
  const Resize op = {Interpolation::Cubic, Coordinates::Asymmetric};
  expect_near(result(op, {f32({3}, {0, 32, 0}), none, none, list({6})}), {0, 19, 32, 19, 0, -3});
}

TEST(Resize, FillsWhatACropTakesFromOutside) {
  for (const Interpolation interpolation : {Interpolation::Nearest, Interpolation::Linear}) {
    const Resize op = {
        .interpolation = interpolation, .coordinates = Coordinates::Crop, .outside_value = 9};
    expect_near(result(op, {f32({3}, {1, 2, 3}), f32({2}, {0.5, 1.5}), none, list({3})}),
                {2, 3, 9});
  }
}

TEST(GridSample, HandlesEachBorder) {
  const Arguments in = {row({2, 4, 8}), f32({1, 4, 1}, {0.5, 1.5, -3, 1e30})};
  expect_near(result(GridSample{Interpolation::Linear, Border::Zeros, true}, in), {6, 4, 0, 0});
  expect_near(result(GridSample{Interpolation::Linear, Border::Edge, true}, in), {6, 8, 2, 8});
  const Arguments near = {in[0], f32({1, 3, 1}, {0.5, 1.5, -3})};
  expect_near(result(GridSample{Interpolation::Linear, Border::Reflect, true}, near), {6, 6, 8});
  expect_near(result(GridSample{Interpolation::Nearest, Border::Reflect}, near), {8, 8, 8});
}

TEST(Decoding, TurnsPairsByTheirPosition) {
  const Literal table =
      result(RotaryTable{false, 1}, {list({2}, DType::I32), f32({2}, {std::numbers::pi / 4, 0})});
  expect_near(result(Rope{false}, {f32({1, 1, 4}, {1, 2, 3, 4}), table}), {-3, 2, 1, 4});
}

TEST(Decoding, TurnsEachTokenByItsRegimeAndLeavesTheRestOfAHead) {
  const Literal table =
      result(RotaryTable{true, 1}, {list({1, 1}, DType::I32), f32({1}, {std::numbers::pi / 2}),
                                    f32({1}, {std::numbers::pi}), list({0, 1}, DType::I32)});
  expect_near(result(Rope{true}, {f32({2, 1, 3}, {1, 2, 3, 1, 2, 3}), table}),
              {-2, 1, 3, -1, -2, 3});
}

TEST(Decoding, RefusesNegativeTokens) {
  EXPECT_EQ(result(Embedding{}, {matrix, list({1}, DType::I32)}), f32({1, 3}, {4, 5, 6}));
  expect_refused(Embedding{}, {matrix, list({-1}, DType::I32)}, "out of range");
}

}  // namespace
}  // namespace idaten::reference
