// The memory-bound operators against the reference evaluator, on operands of any layout.
#include <gmock/gmock.h>

#include "base/error.h"
#include "elementwise/operator_test.h"

namespace idaten::testing {
namespace {

using ::testing::ElementsAre;

class Operators : public OperatorTest {};

TEST_P(Operators, MapsBroadcastOperandsOfAnyLayout) {
  check_each_width(1e-6, [&](Trial& trial, size_t width) {
    const Shape shape = shape_with(width);
    const auto operand = [&](DType dtype) {
      return trial.scattered(broadcastable_to(shape), dtype);
    };
    trial.add_output(ir::unary(UnaryKind::Tanh, trial.scattered(shape)));
    const ir::Value minuend = operand(DType::F32);
    trial.add_output(minuend - operand(DType::F32));
    trial.add_output(operand(DType::I32) / trial.scattered(shape, DType::I32));
    trial.add_output(
        ir::binary(BinaryKind::Pow, operand(DType::F32), ir::scalar(trial.graph, DType::F32, 2)));
    trial.add_output(ir::binary(BinaryKind::Less, trial.scattered(shape), operand(DType::F32)));
    trial.add_output(
        ir::binary(BinaryKind::Xor, trial.scattered(shape, DType::Bool), operand(DType::Bool)));
    trial.add_output(
        ir::apply(ir::Select{}, {operand(DType::Bool), operand(DType::F32), operand(DType::F32)}));
    const ir::Value expanded = ir::apply(
        ir::Expand{}, {operand(DType::F32), trial.integers({shape.begin(), shape.end()})});
    trial.add_output(ir::unary(UnaryKind::Abs, expanded));
  });
}

TEST_P(Operators, WrapsSixtyFourBitIntegers) {
  using enum BinaryKind;
  check_each_width(0, [&](Trial& trial, size_t width) {
    const Shape shape = shape_with(width);
    const ir::Value left = trial.scattered(shape, DType::I64);
    const ir::Value right = trial.scattered(broadcastable_to(shape), DType::I64);
    for (const BinaryKind kind : {Add, Subtract, Multiply, Xor}) {
      trial.add_output(ir::binary(kind, left, right));
    }
    const ir::Value large = trial.dense(shape, DType::U64) - trial.dense(shape, DType::U64);
    trial.add_output(ir::binary(ShiftRight, large, trial.scattered(shape, DType::U64)));
  });
}

TEST_P(Operators, CastsBetweenEveryPair) {
  using enum DType;
  check_each_width(0, [&](Trial& trial, size_t width) {
    for (const DType from : {F32, F16, BF16, I32, I8, U8, Bool}) {
      const ir::Value x = trial.scattered({2, width}, from);
      for (const DType to : {F32, F16, BF16, I32}) {
        trial.add_output(ir::apply(ir::Cast{to}, {x}));
      }
    }
  });
}

TEST_P(Operators, OverwritesOnlyWhatNothingElseReads) {
  check_each_width(1e-5, [&](Trial& trial, size_t width) {
    const ir::Value sum = trial.dense({width, width}) + trial.dense({width});
    const ir::Value symmetric = sum - ir::apply(ir::Transpose{}, {sum});
    const ir::Value shared = symmetric * symmetric;
    const ir::Value weights = ir::apply(ir::Softmax{0}, {ir::unary(UnaryKind::Sqrt, shared)});
    trial.add_output(weights * shared);
  });
}

TEST_P(Operators, CopiesElementsOfEverySize) {
  check_each_width(0, [&](Trial& trial, size_t width) {
    for (const DType dtype : {DType::I8, DType::F16, DType::F32, DType::I64}) {
      const Shape shape = shape_with(width);
      trial.add_output(trial.scattered(shape, dtype));
      trial.add_output(ir::apply(ir::Expand{}, {trial.scattered(broadcastable_to(shape), dtype),
                                                trial.integers({shape.begin(), shape.end()})}));
    }
    for (const size_t other : {2, 3, 4, 5, 16, 19}) {
      for (const DType dtype : {DType::U8, DType::BF16, DType::F32}) {
        trial.add_output(trial.ordered({width, other}, {1, 0}, dtype));
        trial.add_output(trial.ordered({2, other, width}, {0, 2, 1}, dtype));
      }
    }
  });
}

TEST_P(Operators, TransposesNarrowElementsInSquaresOfEveryWidth) {
  Trial trial(isa(), random);
  for (const DType dtype : {DType::I8, DType::F16}) {
    for (const Shape& shape : {Shape{31, 16}, Shape{32, 8}, Shape{63, 35}, Shape{64, 16},
                               Shape{65, 17}, Shape{200, 150}}) {
      trial.add_output(ir::apply(ir::Transpose{}, {trial.dense(shape, dtype)}));
    }
  }
  EXPECT_TRUE(trial.matches_reference(0));
}

TEST_P(Operators, MovesIntegersThatLookLikeSignallingNans) {
  std::vector<int32_t> words(19 * widest);
  std::iota(words.begin(), words.end(), 0x7f800001);
  check_each_width(0, [&](Trial& trial, size_t width) {
    const ir::Value x = trial.given(ir::TensorView::of({DType::I32, {width, 19}}, words.data()));
    trial.add_output(x);
    trial.add_output(ir::apply(ir::Transpose{}, {x}));
    trial.add_output(x + trial.dense({19}, DType::I32));
    trial.add_output(ir::apply(ir::Select{}, {trial.dense({width, 1}, DType::Bool), x, x + x}));
  });
}

TEST_P(Operators, JoinsShortRowsAgainstOneThatRepeats) {
  check_each_width(1e-6, [&](Trial& trial, size_t width) {
    trial.add_output(
        ir::binary(BinaryKind::Prelu, trial.dense({270, width}), trial.dense({width})));
  });
}

TEST_P(Operators, GathersSlicesOfAnySize) {
  check_each_width(0, [&](Trial& trial, size_t width) {
    const Shape shape = shape_with(width);
    const size_t axis = random.below(shape.rank());
    std::vector<int32_t> indices = random.indices(6, 2 * shape[axis]);
    for (int32_t& index : indices) {
      index -= static_cast<int32_t>(shape[axis]);
    }
    const ir::Value given = trial.given(ir::TensorView::of({DType::I32, {2, 3}}, indices.data()));
    for (const DType dtype : {DType::U8, DType::F16, DType::F32, DType::I64}) {
      trial.add_output(
          ir::apply(ir::Gather{static_cast<int64_t>(axis)},
                    {trial.scattered(shape, dtype),
                     random.one_in(2) ? given : trial.integers({indices.begin(), indices.end()})}));
    }
  });
}

TEST_P(Operators, GatherRefusesAnIndexOutsideItsAxis) {
  for (const int64_t index : {int64_t{3}, int64_t{-4}, INT64_MIN, int64_t{1} << 32}) {
    Trial trial(isa(), random);
    trial.add_output(ir::apply(
        ir::Gather{},
        {trial.dense({3, 2}), trial.given(ir::TensorView::of({DType::I64, {1}}, &index))}));
    EXPECT_THROW(trial.run(1), Error) << index;
  }
}

TEST_P(Operators, SharesLargeTensorsOutInPatches) {
  Trial trial(isa(), random);
  trial.add_output(trial.dense({2, 9001}) + trial.dense({9001}));
  trial.add_output(trial.scattered({3, 150, 41}) * trial.dense({150, 1}));
  trial.add_output(trial.ordered({2, 70, 261}, {0, 2, 1}));
  trial.add_output(trial.ordered({5003, 3}, {1, 0}));
  EXPECT_TRUE(trial.matches_reference());
}

TEST_P(Operators, ConcatenatesPartsThatAreInPlaceAndPartsThatAreNot) {
  check_each_width(0, [&](Trial& trial, size_t width) {
    Shape shape = shape_with(width);
    const size_t axis = random.below(shape.rank());
    const ir::Value made = trial.scattered(shape) + trial.scattered(shape);
    shape[axis] = random.between(1, 12);
    const ir::Value given = trial.scattered(shape);
    shape[axis] = 0;
    const ir::Value joined = ir::apply(ir::Concat{static_cast<int64_t>(axis)},
                                       {given, made, trial.dense(shape), given * given, made});
    trial.add_output(ir::unary(UnaryKind::Abs, joined));
    trial.add_output(made * made);
  });
}

TEST_P(Operators, KeepsChannelsLastAndWritesIntoAConcat) {
  Trial trial(isa(), random);
  const ir::Value x = trial.ordered({1, 24, 5, 5}, ir::channels_last_order(4));
  const ir::Value joined =
      ir::apply(ir::Concat{1}, {trial.dense({24, 1, 1}) * x, x + trial.dense({5, 5})});
  trial.add_output(ir::apply(ir::Reduce{ReduceKind::Mean}, {joined, trial.integers({2, 3})}));
  EXPECT_TRUE(trial.matches_reference(1e-6));
  EXPECT_THAT(trial.labels(), ElementsAre("binary", "binary", "reduce"));
}

TEST_P(Operators, PadsAndCropsInEveryMode) {
  using enum ir::PadMode;
  check_each_width(0, [&](Trial& trial, size_t width) {
    for (const ir::PadMode mode : {Constant, Reflect, Edge, Wrap}) {
      const DType dtype = random.pick({DType::F32, DType::F32, DType::I8, DType::I64});
      std::vector<int64_t> amounts(4);
      std::ranges::generate(amounts, [&] { return random.pick<int64_t>({-1, 0, 1, 2}); });
      const ir::Value value = random.one_in(2) ? trial.dense({}, dtype) : ir::Value();
      trial.add_output(
          ir::apply(ir::Pad{mode}, {trial.scattered({5, 2, width + 3}, dtype),
                                    trial.integers(amounts), value, trial.integers({-1, 0})}));
    }
  });
}

TEST_P(Operators, ReducesAnyAxes) {
  using enum ReduceKind;
  check_each_width(2e-5, [&](Trial& trial, size_t width) {
    for (const ReduceKind kind : {Sum, Mean, Product, Minimum, Maximum}) {
      const Shape shape = kind == Product ? Shape{2, width} : shape_with(width);
      std::vector<int64_t> axes;
      for (size_t axis = 0; axis < shape.rank(); ++axis) {
        if (random.one_in(2)) {
          axes.push_back(static_cast<ptrdiff_t>(axis - random.below(2) * shape.rank()));
        }
      }
      trial.add_output(ir::apply(ir::Reduce{kind, random.one_in(2), random.one_in(2)},
                                 {trial.scattered(shape), trial.integers(axes)}));
    }
  });
}

TEST_P(Operators, AveragesAnyNumberOfColumns) {
  check_each_width(1e-6, [&](Trial& trial, size_t width) {
    for (const size_t columns : {width, width + widest}) {
      trial.add_output(
          ir::apply(ir::Reduce{ReduceKind::Mean},
                    {trial.dense({random.between(2, 5), columns}), trial.integers({0})}));
    }
  });
}

TEST_P(Operators, LocatesTheFirstOrLastExtreme) {
  check_each_width(0, [&](Trial& trial, size_t width) {
    const Shape shape = shape_with(width);
    // Signs are full of ties.
    for (const ir::Value x :
         {trial.scattered(shape, random.pick({DType::F32, DType::F16, DType::I8})),
          ir::unary(UnaryKind::Sign, trial.scattered(shape))}) {
      for (int64_t axis = -1; axis >= -static_cast<int64_t>(shape.rank()); --axis) {
        trial.add_output(ir::apply(
            ir::ArgReduce{axis, random.one_in(2), random.one_in(2), random.one_in(2)}, {x}));
      }
    }
  });
}

TEST_P(Operators, SumsLongLinesInParts) {
  Trial trial(isa(), random);
  for (const Shape& shape : {Shape{2, 40001, 1}, Shape{2, 131, 259}, Shape{1, 7001, 5}}) {
    const ir::Value x = trial.dense(shape);
    const ir::Value images = ir::apply(ir::Transpose{{0, 2, 1}}, {x});
    trial.add_output(ir::apply(ir::Reduce{ReduceKind::Mean}, {x, trial.integers({1})}));
    trial.add_output(ir::apply(ir::Softmax{1, true}, {x}));
    trial.add_output(ir::apply(ir::GroupNorm{0, 1e-5F},
                               {images, trial.dense({shape[2]}), trial.dense({shape[2]})}));
  }
  EXPECT_TRUE(trial.matches_reference(1e-5));
}

TEST_P(Operators, TakesSoftmaxAlongAnyAxis) {
  check_each_width(2e-6, [&](Trial& trial, size_t width) {
    const Shape shape = shape_with(width);
    for (size_t axis = 0; axis < shape.rank(); ++axis) {
      trial.add_output(ir::apply(ir::Softmax{static_cast<int64_t>(axis), random.one_in(2)},
                                 {trial.scattered(shape)}));
    }
  });
}

TEST_P(Operators, SpreadsNanAndIgnoresMaskedScores) {
  const float values[] = {1, NAN, 2, -INFINITY, 500, 499, -INFINITY, -INFINITY, -INFINITY};
  Trial trial(isa(), random);
  const ir::Value x = trial.given(ir::TensorView::of({DType::F32, {1, 3, 3}}, values));
  for (const int64_t axis : {1, 2}) {
    trial.add_output(ir::apply(ir::Softmax{axis}, {x}));
    trial.add_output(ir::apply(ir::ArgReduce{axis}, {x}));
    trial.add_output(ir::apply(ir::ArgReduce{axis, false, true, true}, {x}));
    trial.add_output(ir::apply(ir::Reduce{ReduceKind::Maximum}, {x, trial.integers({axis})}));
    trial.add_output(ir::apply(ir::Reduce{ReduceKind::Minimum}, {x, trial.integers({axis})}));
  }
  const ir::Window pairs = {{{.size = 2}}};
  trial.add_output(ir::apply(ir::Pool{ir::PoolKind::Maximum, pairs}, {x}));
  trial.add_output(ir::apply_all(ir::Pool{ir::PoolKind::ArgMaximum, pairs}, {x})[1]);
  EXPECT_TRUE(trial.matches_reference(1e-6));
}

TEST_P(Operators, NormalizesRowsAndGroups) {
  check_each_width(3e-5, [&](Trial& trial, size_t width) {
    const auto optional = [&] { return random.one_in(3) ? ir::Value() : trial.scattered({width}); };
    trial.add_output(ir::apply(ir::Norm{random.one_in(2), 1e-2F},
                               {trial.scattered({2, 3, width}), optional(), optional()}));
    const size_t groups = random.below(4);
    const size_t channels = std::max<size_t>(groups, 1) * width;
    trial.add_output(ir::apply(
        ir::GroupNorm{groups, 1e-5F},
        {image(trial, image_shape(channels)), trial.dense({channels}), trial.dense({channels})}));
  });
}

TEST_P(Operators, PoolsWithAnyWindow) {
  using enum ir::PoolKind;
  check_each_width(1e-6, [&](Trial& trial, size_t width) {
    const Shape shape = image_shape(width + random.pick({0, 64}));
    const ir::Window window = window_for(shape);
    const ir::Value x = image(trial, shape);
    for (const ir::PoolKind kind : {Average, AverageWithPadding, Maximum}) {
      trial.add_output(ir::apply(ir::Pool{kind, window}, {x}));
    }
    const std::vector<ir::Value> found = ir::apply_all(ir::Pool{ArgMaximum, window}, {x});
    trial.add_output(found[1]);
    trial.add_output(ir::apply(ir::Unpool{window},
                               {found[0], found[1], trial.integers({shape.begin(), shape.end()})}));
  });
}

TEST_P(Operators, PoolsAndEnlargesPlanesWhereTheyLie) {
  using enum ir::PoolKind;
  for (size_t width = 17; width < 17 + widest; ++width) {
    Trial trial(isa(), random);
    const Shape shape = {2, random.between(1, 2), random.between(3, 12), width};
    const ir::Value x = trial.dense(shape);
    ir::Window window = {.ceil_mode = random.one_in(2)};
    for (const size_t size = random.between(2, 3); window.axes.size() < 2;) {
      window.axes.push_back({size, random.between(1, 2), 1,
                             static_cast<int64_t>(random.below(size)),
                             static_cast<int64_t>(random.below(size))});
    }
    for (const ir::PoolKind kind : {Average, AverageWithPadding, Maximum}) {
      trial.add_output(ir::apply(ir::Pool{kind, window}, {x}));
    }
    std::vector<int64_t> sizes = resized(shape);
    sizes.back() = static_cast<int64_t>(random.between(2 * width, 3 * width));
    for (const auto interpolation : {ir::Interpolation::Nearest, ir::Interpolation::Linear}) {
      trial.add_output(ir::apply(ir::Resize{interpolation}, {x, {}, {}, trial.integers(sizes)}));
    }
    ASSERT_TRUE(trial.matches_reference(2e-6)) << "at width " << width;
    ASSERT_THAT(trial.labels(), ::testing::Each(::testing::EndsWith("of planes")));
  }
}

TEST_P(Operators, UnpoolRefusesAnIndexOutsideItsResult) {
  const int64_t indices[] = {0, 4};
  Trial trial(isa(), random);
  trial.add_output(ir::apply(
      ir::Unpool{{{{.size = 2, .stride = 2}}}},
      {trial.dense({1, 1, 2}), trial.given(ir::TensorView::of({DType::I64, {1, 1, 2}}, indices))}));
  EXPECT_THROW(trial.run(1), Error);
}

TEST_P(Operators, ResizesUpAndDown) {
  using enum ir::Coordinates;
  check_each_width(2e-6, [&](Trial& trial, size_t width) {
    const Shape shape = image_shape(width);
    const std::vector<int64_t> sizes = resized(shape);
    for (const auto interpolation : {ir::Interpolation::Nearest, ir::Interpolation::Linear}) {
      const ir::Resize op = {
          .interpolation = interpolation,
          .coordinates = random.pick(
              {HalfPixel, HalfPixelSymmetric, PytorchHalfPixel, AlignCorners, Asymmetric}),
          .rounding = random.pick({ir::Rounding::HalfDown, ir::Rounding::Floor}),
          .exclude_outside = random.one_in(2)};
      trial.add_output(ir::apply(op, {image(trial, shape), {}, {}, trial.integers(sizes)}));
    }
  });
}

INSTANTIATE_TEST_SUITE_P(, Operators, each_isa("elementwise"));

}  // namespace
}  // namespace idaten::testing
