#include "base/error.h"
#include "passes/pass_test.h"

namespace idaten::passes {
namespace {

using Simplify = PassTest<simplify>;

Value shape_of(Value x) {
  return apply(ir::ShapeOf{}, {x});
}

TEST_F(Simplify, FoldsConstantsAndSharpensTheShapesAfterThem) {
  const Value image = tensor({2, 3, 4});
  const Value extents = apply(ir::Concat{0}, {slice(shape_of(image), 0, 0, 1), list({-1})});
  const Value flat = apply(ir::Reshape{}, {image, extents});
  EXPECT_EQ(rewritten({flat + silu(constant({12})), shape_of(flat)}), "reshape binary");
  EXPECT_EQ(target.value(target.outputs()[0]).type.shape, (Shape{2, 12}));
}

TEST_F(Simplify, ReshapesByConstantsWhereDynamicExtentsAreOnlyPassedOn) {
  const Value tokens = tensor({dynamic, dynamic, 6});
  const auto extent = [&](int64_t axis) { return take_rows(shape_of(silu(tokens)), list({axis})); };
  const auto reshaped = [&](Value first, Value second) {
    return apply(ir::Reshape{}, {tokens, apply(ir::Concat{0}, {first, second, list({2, -1})})});
  };
  EXPECT_EQ(rewritten({reshaped(extent(0), extent(1))}), "reshape");
  EXPECT_EQ(target.value(target.outputs()[0]).type.shape, (Shape{dynamic, dynamic, 2, 3}));
  EXPECT_TRUE(rewritten({reshaped(extent(1), extent(0))}).ends_with("concat reshape"));
}

TEST_F(Simplify, FoldsNothingThatGrowsLarge) {
  EXPECT_EQ(rewritten({apply(ir::Expand{}, {constant({3}), list({2, 3})})}), "");
  EXPECT_EQ(rewritten({apply(ir::Expand{}, {constant({3}), list({9000, 3})})}), "expand");
  const float limit = sizeof(size_t) == 8 ? 1e12F : 1e8F;
  EXPECT_EQ(rewritten_unchecked({apply(ir::Range{}, {number(0), number(limit), number(1)})}),
            "range");
}

TEST_F(Simplify, LeavesBadDataAndBadShapesForRunTime) {
  EXPECT_EQ(rewritten_unchecked({take_rows(constant({3}), list({3}))}), "gather");
  EXPECT_THROW(evaluate(target, feeds(1)), Error);
  EXPECT_EQ(rewritten_unchecked({apply(ir::Reshape{}, {constant({3}), list({2}) + list({2})})}),
            "binary reshape");
}

TEST_F(Simplify, ComputesEqualNodesOnce) {
  EXPECT_EQ(rewritten({silu(x + number(3)), silu(number(3) + x)}), "binary silu");
  EXPECT_EQ(rewritten({x - number(3), number(3) - x, x - number(4)}), "binary binary binary");
  EXPECT_EQ(rewritten({relu(x), unary(UnaryKind::Clamp, x, 0, 0.5F)}), "clamp clamp");
  EXPECT_TRUE(keeps_as_it_is({apply(ir::Concat{0}, {x, x}), apply(ir::Concat{1}, {x, x}),
                              apply(ir::Softmax{0}, {x}), apply(ir::Softmax{1}, {x})}));
}

TEST_F(Simplify, DropsIdentities) {
  const Value cube = tensor({2, 3, 4});
  EXPECT_EQ(rewritten({apply(ir::Cast{DType::F32}, {x}), unary(UnaryKind::Identity, x),
                       x * number(1), reshape(x, {-1, 4}), apply(ir::Concat{0}, {x}),
                       apply(ir::Pad{}, {x, list({0, 0, 0, 0})}), slice(x, 1, 0, 9),
                       transpose(transpose(x)), transpose(transpose(cube, {1, 2, 0}), {2, 0, 1})}),
            "");
  EXPECT_EQ(rewritten({transpose(transpose(cube, {1, 2, 0}), {0, 2, 1})}), "transpose");
}

TEST_F(Simplify, KeepsWhatOnlyLooksLikeAnIdentity) {
  const Value deep_one = ir::constant(graph, "one", quant::from_floats({1, 1, 1}, {1}));
  EXPECT_TRUE(
      keeps_as_it_is({slice(x, 1, 3, -9, -1), slice(x, 0, 1, 99), x * deep_one, number(1) / x,
                      transpose(tensor({3, 3})), apply(ir::Pad{}, {x, list({0, 1, 0, -1})})}));
}

TEST_F(Simplify, SpellsPowersAndBoundsAsFunctions) {
  const auto power = [&](Value base, double exponent) {
    return binary(BinaryKind::Pow, base, number(exponent));
  };
  EXPECT_EQ(rewritten({power(power(x, 2), 0.5), x * x}), "square sqrt");
  EXPECT_EQ(rewritten({binary(BinaryKind::Pow, number(2), x)}), "binary");
  EXPECT_EQ(rewritten({binary(BinaryKind::Minimum, number(0.5),
                              binary(BinaryKind::Maximum, x, number(0)))}),
            "clamp");
  EXPECT_EQ(rewritten({binary(BinaryKind::Minimum, relu(x), number(-1))}), "clamp");
}

TEST_F(Simplify, MakesALinearOfAProductWithAConstantMatrixOnly) {
  EXPECT_EQ(rewritten({matmul(tensor({2, dynamic, 4}), constant({4, 9}))}), "linear");
  EXPECT_TRUE(keeps_as_it_is(
      {matmul(x, constant({4})), matmul(x, constant({2, 4, 3})), matmul(x, tensor({4, 3}))}));
}

TEST_F(Simplify, CancelsTwoTransposesOfAWeightAndKeepsItShared) {
  const Value table = watched({50, 4});
  const Value y = matmul(take_rows(table, indices_below(50)), transpose(table));
  EXPECT_EQ(rewritten_unchecked({y}), "gather linear");
  EXPECT_EQ(elements_read, 0);
  EXPECT_EQ(target.nodes()[0].inputs[ir::Gather::X], target.nodes()[1].inputs[ir::Linear::Weight]);
}

TEST_F(Simplify, RearrangesWeightsAsAnyRegionOfThemIsRead) {
  const Value weight = watched({6, 5, 8});
  for (const Value view :
       {reshape(weight, {15, 16}), transpose(weight, {2, 0, 1}), transpose(weight),
        slice(weight, 0, 2, 5), slice(weight, 2, 6, 0, -2), transpose(reshape(weight, {24, 10}))}) {
    elements_read = 0;
    EXPECT_EQ(rewritten_unchecked({view}), "");
    EXPECT_EQ(elements_read, 0);
    const Floats expected = evaluate(source, feeds(1))[0];
    const quant::StoredTensor& stored = *target.value(target.outputs()[0]).stored;
    const size_t width = stored.columns();
    EXPECT_EQ(stored.to_floats(), expected);
    Floats piece(2 * width);
    stored.read_rows(3, 2, reinterpret_cast<std::byte*>(piece.data()));
    EXPECT_EQ(piece, part(expected, 3 * width, 2 * width));
    stored.read({7, 2, 1, 2}, reinterpret_cast<std::byte*>(piece.data()));
    EXPECT_EQ(part(piece, 0, 2), part(expected, 7 * width + 1, 2));
    EXPECT_EQ(part(piece, 2, 2), part(expected, 8 * width + 1, 2));
  }
}

TEST_F(Simplify, KeepsAWidenedWeightInItsNarrowFormat) {
  const Value narrow = apply(ir::Cast{DType::F16}, {constant({4, 20})});
  EXPECT_EQ(rewritten({matmul(x, apply(ir::Cast{DType::F32}, {narrow}))}), "linear");
  EXPECT_EQ(target.value(target.nodes()[0].inputs[ir::Linear::Weight]).stored->format,
            quant::Format::F16);
}

}  // namespace
}  // namespace idaten::passes
