#include <gtest/gtest.h>

#include "ir/builder.h"
#include "support/errors.h"

namespace idaten::ir {
namespace {

auto refuses(const std::string& message) {
  return testing::fails_with(ErrorCode::InvalidArgument, message);
}

class GraphTest : public ::testing::Test {
 protected:
  Value floats(const Shape& shape) { return input(graph, "floats", DType::F32, shape); }
  Value integers(const Shape& shape) { return input(graph, "integers", DType::I32, shape); }
  Value weights(const Shape& shape) {
    return constant(graph, "weights",
                    quant::from_floats(shape, std::vector<float>(shape.elements())));
  }

  Value store(const Shape& keys, const Shape& values, const Shape& positions = {dynamic}) {
    return apply(StoreKv{}, {floats(keys), floats(values), integers(positions), integers({dynamic}),
                             integers({dynamic, dynamic})});
  }
  Value attend(const Shape& queries, Value cache, const Shape& page_table = {1, dynamic}) {
    return apply(Attention{1}, {floats(queries), cache, integers({dynamic}), integers({dynamic}),
                                integers(page_table)});
  }

  std::string type_of(Value value) const {
    const TensorType& type = graph.value(value.id).type;
    return std::string(name_of(type.dtype)) + type.shape.to_string();
  }

  Graph graph;
};

TEST_F(GraphTest, ElementwiseOperatorsBroadcast) {
  EXPECT_EQ(type_of(silu(floats({dynamic, 0, 3}))), "f32[?, 0, 3]");
  EXPECT_EQ(type_of(floats({5, 1}) * floats({2, dynamic, 4})), "f32[2, 5, 4]");
  EXPECT_EQ(type_of(binary(BinaryKind::Less, floats({1}), floats({dynamic}))), "bool[?]");
  EXPECT_THAT([&] { floats({dynamic, 4}) + floats({dynamic, 3}); },
              refuses("binary needs shapes that broadcast, not [?, 4] and [?, 3]"));
}

TEST_F(GraphTest, AnUnknownRankLeavesOnlyTheDtypeKnown) {
  const Value x = floats(Shape::unranked());
  EXPECT_EQ(type_of(binary(BinaryKind::Equal, x, floats({3}))), "bool[...]");
  EXPECT_EQ(type_of(apply(Reshape{}, {x, integers({2})})), "f32[?, ?]");
}

TEST_F(GraphTest, LinearHasAColumnForEachWeightRowAndHalfAsManyIfGated) {
  const Value x = floats({dynamic, 4});
  EXPECT_EQ(type_of(linear(x, {weights({6, 4})})), "f32[?, 6]");
  EXPECT_EQ(type_of(apply(Linear{.gated = true},
                          {x, weights({6, 4}), weights({6}), floats({dynamic, 3})})),
            "f32[?, 3]");
}

TEST_F(GraphTest, LinearNamesTheInputThatDoesNotFit) {
  const Value x = floats({dynamic, 4});
  const Value weight = weights({5, 4});
  EXPECT_THAT([&] { linear(x, {weights({4, 5})}); },
              refuses("shapes that multiply, not [?, 4] and [5, 4]"));
  EXPECT_THAT(([&] { linear(x, {weight, weights({4})}); }),
              refuses("bias to have the shape [5], not [4]"));
  EXPECT_THAT([&] { apply(Linear{}, {x, weight, {}, x}); },
              refuses("residual to have the shape [?, 5], not [?, 4]"));
  EXPECT_THAT([&] { apply(Linear{.gated = true}, {x, weight}); },
              refuses("an even number of columns"));
  EXPECT_THAT([&] { linear(x, {weights({0, 4})}); }, refuses("at least one weight"));
  EXPECT_THAT([&] { linear(x, {weight}, 0); }, refuses("one segment"));
}

TEST_F(GraphTest, LookupsHaveARowForEachIndex) {
  EXPECT_EQ(type_of(embedding(weights({9, 4}), integers({dynamic}))), "f32[?, 4]");
  EXPECT_EQ(type_of(take_rows(integers({dynamic, 2, 3}), integers({7}))), "i32[7, 2, 3]");
  EXPECT_THAT([&] { embedding(weights({9}), integers({1})); },
              refuses("table to have the shape [?, ?], not [9]"));
  EXPECT_THAT([&] { take_rows(floats({3, 4}), floats({1})); },
              refuses("indices to be i64, not f32"));
}

TEST_F(GraphTest, NormParametersSpanTheLastAxis) {
  const Value x = floats({dynamic, 2, 4});
  EXPECT_EQ(type_of(layer_norm(x, {weights({4}), weights({4})}, 0)), "f32[?, 2, 4]");
  EXPECT_THAT([&] { rms_norm(x, {weights({8})}, 0); },
              refuses("scale to have the shape [4], not [8]"));
  EXPECT_THAT([&] { rms_norm(x, {weights({4}), weights({2})}, 0); },
              refuses("bias to have the shape [4], not [2]"));
  EXPECT_THAT([&] { rms_norm(floats({}), {weights({4})}, 0); }, refuses("a tensor of rank 0"));
}

TEST_F(GraphTest, RopeTurnsWholePairsAtTheStartOfAHead) {
  const Value table = apply(RotaryTable{}, {integers({dynamic}), weights({3})});
  EXPECT_EQ(type_of(table), "f32[?, 2, 6]");
  EXPECT_EQ(type_of(apply(Rope{}, {floats({dynamic, 5, 6}), table})), "f32[?, 5, 6]");
  EXPECT_EQ(type_of(apply(Rope{}, {floats({dynamic, 5, 9}), table})), "f32[?, 5, 9]");
  EXPECT_THAT([&] { apply(Rope{}, {floats({dynamic, 5, 4}), table}); },
              refuses("at most the head size (4), not 6"));
  EXPECT_THAT([&] { apply(Rope{}, {floats({1, 5, 7}), floats({1, 2, 7})}); },
              refuses("an even width"));
}

TEST_F(GraphTest, StoringNeedsAValueAndAPlaceForEachKey) {
  EXPECT_EQ(type_of(store({dynamic, 2, 8}, {dynamic, 2, 8})), "f16[2, 8]");
  EXPECT_THAT([&] { store({3, 2, 8}, {3, 2, 4}); },
              refuses("values to have the shape [3, 2, 8], not [3, 2, 4]"));
  EXPECT_THAT([&] { store({3, 2, 8}, {3, 2, 8}, {4}); },
              refuses("positions to have the shape [3], not [4]"));
}

TEST_F(GraphTest, AttentionNeedsWholeGroupsOfHeadsOfTheCachesSize) {
  const Value cache = store({dynamic, 2, 8}, {dynamic, 2, 8});
  EXPECT_EQ(type_of(attend({dynamic, 6, 8}, cache)), "f32[?, 6, 8]");
  EXPECT_THAT([&] { attend({1, 3, 8}, cache); }, refuses("a whole number of query heads"));
  EXPECT_THAT([&] { attend({1, 2, 4}, cache); },
              refuses("cache to have the shape [?, 4], not [2, 8]"));
  EXPECT_THAT([&] { attend({1, 2, 8}, cache, {5}); }, refuses("page_table to have the shape"));
}

TEST_F(GraphTest, CachesAndTensorsDoNotStandInForEachOther) {
  const Value cache = store({dynamic, 2, 8}, {dynamic, 2, 8});
  EXPECT_THAT([&] { attend({1, 2, 8}, input(graph, "halves", DType::F16, {2, 8})); },
              refuses("attention needs its input cache to be a cache"));
  EXPECT_THAT([&] { take_rows(cache, integers({1})); },
              refuses("gather needs its input x to be a tensor"));
}

TEST_F(GraphTest, ReshapesKeepTheirElementsAndSlicesAreClipped) {
  const Value x = floats({dynamic, 6});
  EXPECT_EQ(type_of(reshape_rows(x, {2, 3})), "f32[?, 2, 3]");
  EXPECT_EQ(type_of(reshape_rows(floats({5, 6}), {dynamic, 3})), "f32[5, 2, 3]");
  EXPECT_EQ(type_of(slice_columns(x, 4, 2)), "f32[?, 2]");
  EXPECT_EQ(type_of(slice_columns(x, 5, 9)), "f32[?, 1]");
  EXPECT_THAT([&] { reshape_rows(floats({5, 6}), {2, 4}); },
              refuses("as many elements in [5, 2, 4] as in [5, 6]"));
  EXPECT_THAT([&] { apply(Expand{}, {x, ir::integers(graph, {PTRDIFF_MAX, 1, 1})}); },
              refuses("overflow"));
}

TEST_F(GraphTest, RefusesAnInputWhoseExtentsLeaveNoRoomThoughItIsEmpty) {
  const TensorType vast = {DType::F32, {0, PTRDIFF_MAX / 3}};
  EXPECT_THAT([&] { graph.add_input("x", vast); }, refuses("overflows"));
  floats({dynamic, dynamic});
  EXPECT_THAT([&] { graph.check_input(0, vast); }, refuses("overflows"));
}

TEST_F(GraphTest, RefusesInputsOfTheWrongNumberOrKindAndAddsNothing) {
  const Value x = floats({4, 4});
  EXPECT_THAT([&] { apply(Unary{}, {x, x}); }, refuses("unary takes 1 inputs, not 2"));
  EXPECT_THAT([&] { apply(Binary{}, {x}); }, refuses("binary needs its input right"));
  EXPECT_THAT([&] { graph.add_node(Unary{}, {99}); }, refuses("unary needs its input x"));
  EXPECT_THAT([&] { x + integers({4}); }, refuses("right to be f32, not i32"));
  EXPECT_THAT([&] { linear(x, {x}); },
              testing::fails_with(ErrorCode::Unsupported, "weight to be an f32 constant"));
  EXPECT_TRUE(graph.nodes().empty());
}

TEST_F(GraphTest, RefusesAnAbsentFirstInput) {
  EXPECT_THAT([&] { embedding({}, integers({1})); }, refuses("embedding needs its input table"));
  EXPECT_THAT([] { silu({}); }, refuses("at least one input"));
}

TEST_F(GraphTest, RefusesAValueOfAnotherGraph) {
  Graph other;
  const Value foreign = input(other, "foreign", DType::F32, {4});
  EXPECT_THAT([&] { floats({4}) + foreign; },
              refuses("binary needs its inputs to be of one graph"));
}

TEST_F(GraphTest, AnOutputIsAnyTensor) {
  const Value x = floats({1, 4});
  for (const Value value : {x, x, weights({1}), silu(x)}) {
    graph.add_output(value.id);
  }
  for (const Value value : {store({1, 1, 1}, {1, 1, 1}), Value{}}) {
    EXPECT_THAT([&] { graph.add_output(value.id); }, refuses("an output must be"));
  }
  EXPECT_EQ(graph.outputs().size(), 4);
}

TEST_F(GraphTest, SaysWhatAnInputShouldHaveBeen) {
  floats({dynamic, 4});
  const auto check = [&](const TensorType& type) {
    return [this, type] { graph.check_input(0, type); };
  };
  EXPECT_NO_THROW(check({DType::F32, {3, 4}})());
  EXPECT_THAT(check({DType::F32, {3, 5}}),
              refuses("input floats must have the shape [?, 4], not [3, 5]"));
  EXPECT_THAT(check({DType::F32, {dynamic, 4}}), refuses("input floats must have the shape"));
  EXPECT_THAT(check({DType::I64, {3, 4}}), refuses("input floats must have the type f32, not i64"));
}

}  // namespace
}  // namespace idaten::ir
