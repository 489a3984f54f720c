// The memory-bound operators on codes and on 16-bit floats, against the reference evaluator.
#include <gmock/gmock.h>

#include "elementwise/operator_test.h"
#include "kernels/elementwise/kernels.h"

namespace idaten::testing {
namespace {

using enum DType;
using ::testing::ElementsAre;

class Narrow : public OperatorTest {
 protected:
  // With the widths, these cover every remainder of the widest vector of bytes, and pass it.
  static std::array<size_t, 2> byte_counts(size_t width) { return {width, width + widest}; }

  Coding coding(float least_scale = 0.02F) {
    const DType dtype = random.pick({I8, U8});
    return {dtype, least_scale * (1 + static_cast<float>(random.below(1000)) / 250),
            static_cast<int32_t>(random.between(60, 200)) - (dtype == I8 ? 128 : 0)};
  }

  // Of a result, which is not always a code.
  template <typename Op>
  ir::Coded<Op> coded(const Op& op, const Coding& x) {
    ir::Coded<Op> result = {op, x, coding(), random.one_in(5) ? Coding() : coding()};
    if (random.one_in(3)) {
      result.low = 0;
      result.high = 3;
    }
    return result;
  }

  // Eighths, so that many quotients are ties.
  ir::Value scales(Trial& trial, const Shape& shape) {
    std::vector<float> values(shape.elements());
    std::ranges::generate(values, [&] { return random.pick({0.125F, 0.0123F, 0.25F}); });
    return trial.given(ir::TensorView::of({F32, shape}, values.data()));
  }

  ir::Value numbers(Trial& trial, const Shape& shape) {
    std::vector<float> values = random.floats(shape.elements(), 20);
    for (float& value : values) {
      value = random.one_in(2) ? value : std::round(value * 16) / 16;
    }
    return trial.given(ir::TensorView::of({F32, shape}, values.data()));
  }

  // Calls build(trial, width, dtype), and allows for one rounding the other way.
  template <typename Build>
  void check_both_floats(const Build& build) {
    check_each_width(0x1p-10, [&](Trial& trial, size_t width) { build(trial, width, F16); });
    check_each_width(0x1p-7, [&](Trial& trial, size_t width) { build(trial, width, BF16); });
  }
};

TEST_P(Narrow, QuantisesAndDequantisesExactlyPerTensorAxisAndBlock) {
  check_each_width(0, [&](Trial& trial, size_t width) {
    for (const size_t count : byte_counts(width)) {
      const DType dtype = random.pick({I8, U8, I8, U8, I16, U16});
      const Shape shape = {6, count};
      const size_t half = count % 2 == 0 ? count / 2 : count;
      for (const auto& [op, parameters] : {std::pair(ir::Scaled{}, Shape{}),
                                           {{0}, {6}},
                                           {{-1}, {count}},
                                           {{0, 3}, {2, count}},
                                           {{1, half}, {6, count / half}}}) {
        const ir::Value scale = scales(trial, parameters);
        const ir::Value zero = random.one_in(4) ? ir::Value() : trial.scattered(parameters, dtype);
        const ir::Value x = random.one_in(3) ? trial.scattered(shape) : numbers(trial, shape);
        trial.add_output(ir::apply(ir::Quantise{op, dtype}, {x, scale, zero}));
        trial.add_output(
            ir::apply(ir::Dequantise{op}, {trial.scattered(shape, dtype), scale, zero}));
      }
    }
  });
}

TEST_P(Narrow, QuantisesNanToTheZeroAndSaturatesTheRest) {
  const float values[] = {NAN, INFINITY, -INFINITY, 3e38F, -3e38F, 1e9F, -1e9F, -0.0F};
  Trial trial(isa(), random);
  const ir::Value x = trial.given(ir::TensorView::of({F32, {8}}, values));
  for (const DType dtype : {I8, U8, I16}) {
    trial.add_output(
        ir::apply(ir::Quantise{{}, dtype}, {x, scales(trial, {}), trial.dense({}, dtype)}));
  }
  for (const ir::Value result : ir::apply_all(ir::QuantiseToRange{U8}, {x})) {
    trial.add_output(result);
  }
  EXPECT_TRUE(trial.matches_reference());
}

TEST_P(Narrow, ANanAnywhereInARangeMakesItsScaleNan) {
  // Long enough for workers to share.
  constexpr size_t length = 20'003;
  for (const size_t place : {size_t{0}, length / 2, length - 1}) {
    std::vector<float> values = random.floats(2 * length);
    values[place] = NAN;
    Trial trial(isa(), random);
    const ir::Value x = trial.given(ir::TensorView::of({F32, {2, length}}, values.data()));
    const ir::Value scale = ir::apply_all(ir::QuantiseToRange{U8, -1}, {x})[1];
    trial.add_output(scale);
    for (const auto& results : {trial.reference_results(), trial.run(1), trial.run(2)}) {
      const float* found = results[0].view().as<float>();
      EXPECT_TRUE(std::isnan(found[0]) && std::isfinite(found[1])) << place;
    }
  }
}

TEST_P(Narrow, QuantisesPlanesIntoPixelsInOneStepForAConvolution) {
  for (const size_t channels : {1, 3, 5, 37}) {
    Trial trial(isa(), random);
    const ir::Value codes =
        ir::apply(ir::Quantise{{}, U8},
                  {numbers(trial, {2, channels, 29, 31}), scales(trial, {}), trial.dense({}, U8)});
    const ir::Literal weight(ir::TensorType{I8, {1, channels, 1, 1}});
    for (size_t channel = 0; channel < channels; ++channel) {
      weight.view().set(channel, channel + 1);
    }
    ir::IntegerConvolution sums;
    sums.result.dtype = I32;
    sums.convolution.window.axes.resize(2);
    trial.add_output(
        ir::apply(sums, {codes, {&trial.graph, trial.graph.add_constant("w", weight)}}));
    EXPECT_EQ(trial.run(1), trial.reference_results());
    EXPECT_EQ(trial.labels()[0], channels == 1 ? "quantise" : "quantise transposed");
  }
}

TEST_P(Narrow, QuantisesToTheRangeExactly) {
  const auto add_all = [&](Trial& trial, ir::Value x, int64_t first_axis) {
    for (const ir::Value result : ir::apply_all(
             ir::QuantiseToRange{random.pick({I8, U8}), first_axis, random.one_in(3)}, {x})) {
      trial.add_output(result);
    }
  };
  check_each_width(0, [&](Trial& trial, size_t width) {
    for (const size_t count : byte_counts(width)) {
      const ir::Value x = trial.scattered({2, 3, count});
      add_all(trial, x, 0);
      add_all(trial, x, -1);
      add_all(trial, ir::unary(UnaryKind::Abs, x), 1);
      add_all(trial, x - x, 1);
    }
    add_all(trial, trial.dense({19, width}), 1);
  });
  Trial trial(isa(), random);
  add_all(trial, trial.dense({2, 25001}), 0);
  add_all(trial, trial.dense({2, 25001}), 1);
  EXPECT_TRUE(trial.matches_reference());
}

TEST_P(Narrow, LooksEveryCodeUp) {
  check_each_width(0, [&](Trial& trial, size_t width) {
    for (const size_t count : byte_counts(width)) {
      const ir::Literal table(ir::TensorType{random.pick({I8, U8}), {256}});
      std::ranges::transform(random.permutation(256), table.view().data,
                             [](int32_t entry) { return std::byte(entry); });
      trial.add_output(
          ir::apply(ir::LookUp{}, {trial.scattered({9, count}, random.pick({I8, U8})),
                                   {&trial.graph, trial.graph.add_constant("table", table)}}));
    }
  });
}

TEST_P(Narrow, LooksCodesUpOnACpuWithoutVbmi) {
  std::array<std::byte, 256> table;
  std::array<std::byte, 256> codes;
  for (auto* bytes : {&table, &codes}) {
    std::ranges::transform(random.permutation(256), bytes->begin(),
                           [](int32_t entry) { return std::byte(entry); });
  }
  std::array<std::byte, 256> found{};
  isa().elementwise().codes.look_up({1, 256, {{found.data(), 0, 1}, {codes.data(), 0, 1}}},
                                    {table.data(), false, false});
  for (size_t index = 0; index < 256; ++index) {
    ASSERT_EQ(found[index], table[std::to_integer<size_t>(codes[index])]) << index;
  }
}

TEST_P(Narrow, CombinesCodesThatBroadcast) {
  using enum BinaryKind;
  const auto build = [&](Trial& trial, size_t width) {
    for (const size_t count : byte_counts(width)) {
      for (const BinaryKind kind : {Add, Subtract, Multiply, Maximum, Prelu, SquaredDifference}) {
        const Shape shape = random.one_in(8) ? Shape{270, width} : shape_with(count);
        ir::Coded<ir::Binary> op =
            coded(ir::Binary{kind}, coding(random.pick({0.02F, 0.02F, 50.F})));
        trial.add_output(ir::apply(op, {trial.scattered(shape, op.x.dtype),
                                        trial.scattered(broadcastable_to(shape), op.right.dtype)}));
      }
    }
  };
  check_each_width(1e-6, build, 1);
}

TEST_P(Narrow, AddsCodesOfSimpleScalesExactlyAndInOneStep) {
  Trial trial(isa(), random);
  const ir::Coded<ir::Binary> op = {
      {BinaryKind::Add}, {I8, 0.5F, -3}, {U8, 0.25F, 77}, {U8, 1, 131}};
  trial.add_output(ir::apply(op, {trial.dense({20001}, I8), trial.dense({20001}, U8)}));
  EXPECT_TRUE(trial.matches_reference());
  EXPECT_THAT(trial.labels(), ElementsAre("sum of codes"));
}

TEST_P(Narrow, PoolsAndResizesPlainBytesExactly) {
  check_each_width(0, [&](Trial& trial, size_t width) {
    for (const size_t count : byte_counts(width)) {
      const Shape shape = image_shape(count + random.pick({0, 0, 0, 256}));
      const ir::Value x = image(trial, shape, random.pick({I8, U8}));
      trial.add_output(ir::apply(ir::Pool{ir::PoolKind::Maximum, window_for(shape)}, {x}));
      trial.add_output(ir::apply(ir::Resize{}, {x, {}, {}, trial.integers(resized(shape))}));
    }
  });
}

TEST_P(Narrow, PoolsAndResizesCodes) {
  using enum ir::PoolKind;
  const auto build = [&](Trial& trial, size_t width) {
    const Shape shape = image_shape(width + random.pick({0, 0, 64}));
    const Coding given = coding();
    const ir::Value x = image(trial, shape, given.dtype);
    for (const ir::PoolKind kind : {Average, AverageWithPadding, Maximum}) {
      trial.add_output(ir::apply(coded(ir::Pool{kind, window_for(shape)}, given), {x}));
    }
    for (const auto interpolation : {ir::Interpolation::Nearest, ir::Interpolation::Linear}) {
      trial.add_output(ir::apply(coded(ir::Resize{interpolation}, given),
                                 {x, {}, {}, trial.integers(resized(shape))}));
    }
  };
  check_each_width(1e-5, build, 1);
}

TEST_P(Narrow, ReducesCodes) {
  using enum ReduceKind;
  const auto build = [&](Trial& trial, size_t width) {
    for (const ReduceKind kind : {Sum, Mean, Minimum, Maximum}) {
      const Coding given = coding();
      const Shape shape =
          random.one_in(4) ? Shape{300, width + 4 * random.below(widest)} : shape_with(width);
      trial.add_output(
          ir::apply(coded(ir::Reduce{kind}, given),
                    {trial.scattered(shape, given.dtype),
                     trial.integers({static_cast<int64_t>(random.below(shape.rank()))})}));
    }
  };
  check_each_width(1e-5, build, 1);
}

TEST_P(Narrow, SumsLongLinesOfCodesExactly) {
  // The first half's sum is far beyond the whole numbers that a float holds, and the rest undoes
  // it.
  std::vector<int8_t> codes(600001, 127);
  std::fill(codes.begin() + 300001, codes.end(), -127);
  codes[7] = 120;
  Trial trial(isa(), random);
  const ir::Coded<ir::Reduce> op = {.op = {ReduceKind::Sum}, .x = {I8}, .result = {I8}};
  trial.add_output(
      ir::apply(op, {trial.given(ir::TensorView::of({I8, {codes.size()}}, codes.data()))}));
  EXPECT_EQ(trial.run(2)[0].view().get<int>(0), 120);
}

TEST_P(Narrow, MapsSixteenBitFloats) {
  check_both_floats([&](Trial& trial, size_t width, DType dtype) {
    const Shape shape = random.one_in(8) ? Shape{270, width} : shape_with(width);
    const auto operand = [&](DType type) { return trial.scattered(broadcastable_to(shape), type); };
    trial.add_output(ir::unary(UnaryKind::Gelu, trial.scattered(shape, dtype)));
    trial.add_output(trial.scattered(shape, dtype) * operand(dtype));
    trial.add_output(ir::binary(BinaryKind::Less, operand(dtype), operand(dtype)));
    trial.add_output(ir::apply(ir::Select{}, {operand(Bool), operand(dtype), operand(dtype)}));
  });
}

TEST_P(Narrow, ReducesAndNormalizesSixteenBitFloats) {
  check_both_floats([&](Trial& trial, size_t width, DType dtype) {
    const Shape shape = shape_with(width);
    const auto axis = static_cast<int64_t>(random.below(shape.rank()));
    for (const ReduceKind kind : {ReduceKind::Mean, ReduceKind::Maximum}) {
      trial.add_output(
          ir::apply(ir::Reduce{kind}, {trial.scattered(shape, dtype), trial.integers({axis})}));
    }
    trial.add_output(ir::apply(ir::Softmax{axis}, {trial.scattered(shape, dtype)}));
    const auto vector = [&] { return trial.dense({width}, dtype); };
    trial.add_output(ir::apply(ir::Norm{true, 1e-2F},
                               {trial.scattered({2, 3, width}, dtype), vector(), vector()}));
    trial.add_output(ir::apply(ir::GroupNorm{0, 1e-5F},
                               {image(trial, image_shape(width), dtype), vector(), vector()}));
  });
}

TEST_P(Narrow, PoolsAndResizesSixteenBitFloats) {
  check_both_floats([&](Trial& trial, size_t width, DType dtype) {
    const Shape shape = image_shape(width);
    const ir::Value x = image(trial, shape, dtype);
    for (const ir::PoolKind kind : {ir::PoolKind::Average, ir::PoolKind::Maximum}) {
      trial.add_output(ir::apply(ir::Pool{kind, window_for(shape)}, {x}));
    }
    trial.add_output(ir::apply(ir::Resize{ir::Interpolation::Linear},
                               {x, {}, {}, trial.integers(resized(shape))}));
  });
}

TEST_P(Narrow, ConvertsLargeTensorsInPieces) {
  Trial trial(isa(), random);
  for (const Shape& shape : {Shape{1, 33001, 1}, Shape{1, 131, 259}, Shape{70, 130, 1}}) {
    const ir::Value x = trial.dense(shape, F16);
    trial.add_output(x + trial.dense({shape[1], 1}, F16));
    trial.add_output(ir::apply(ir::Reduce{ReduceKind::Maximum}, {x, trial.integers({1})}));
    trial.add_output(ir::apply(ir::Softmax{1, true}, {x}));
  }
  trial.add_output(ir::apply(ir::Norm{true, 1e-5F}, {trial.dense({70, 130}, F16)}));
  trial.add_output(ir::apply(ir::Pool{ir::PoolKind::Average, {{{.size = 2}}}},
                             {trial.dense({1, 20, 500}, F16)}));
  EXPECT_TRUE(trial.matches_reference(0x1p-10));
}

INSTANTIATE_TEST_SUITE_P(, Narrow, each_isa("elementwise"));

}  // namespace
}  // namespace idaten::testing
