#include <gmock/gmock.h>

#include "base/error.h"
#include "passes/pass_test.h"

namespace idaten::passes {
namespace {

ir::Graph optimise_whole(const ir::Graph& graph) {
  return optimise(graph);
}

// Scales are powers of two, so that f32 sums are exact too, and folding must keep every code.
class QuantisationTest : public PassTest<optimise_whole> {
 protected:
  Value codes(DType dtype, const Shape& shape, int64_t least = INT8_MIN, size_t count = 256) {
    ir::Literal literal(ir::TensorType{dtype, shape});
    for (size_t index = 0; index < shape.elements(); ++index) {
      literal.view().set(index, least + static_cast<int64_t>(random.below(count)));
    }
    return {&graph, graph.add_constant("codes", std::move(literal))};
  }

  Value channel_scales(size_t channels, float largest) {
    Floats scales(channels);
    std::ranges::generate(scales,
                          [&] { return largest / static_cast<float>(1 << random.below(3)); });
    return ir::constant(graph, "scales", quant::from_floats({channels}, scales));
  }

  // Quantises and dequantises.
  Value coded(Value real, const Coding& coding = usual) {
    const Value scale = number(coding.scale);
    const Value zero = scalar(graph, coding.dtype, coding.zero);
    return apply(ir::Dequantise{},
                 {apply(ir::Quantise{{}, coding.dtype}, {real, scale, zero}), scale, zero});
  }

  // Of a layer whose input has the usual coding.
  ir::Parameters parameters(const Shape& weight, int64_t axis) {
    const size_t channels = weight[axis];
    const Value scales = channel_scales(channels, 0x1p-8F);
    return {apply(ir::Dequantise{{axis}}, {codes(DType::I8, weight), scales}),
            apply(ir::Dequantise{{0}},
                  {codes(DType::I32, {channels}, -2000, 4000), scales * number(usual.scale)})};
  }

  Value layer(Value input, size_t channels, const ir::WindowAxis& axis = {}) {
    const auto [weight, bias] = parameters({channels, input.shape()[1], axis.size, axis.size}, 0);
    return apply(ir::Convolution{{{axis, axis}}}, {input, weight, bias});
  }

  static constexpr Coding usual = {DType::U8, 0x1p-7F, 100};
  static constexpr Coding coarse = {DType::I8, 0x1p-5F, -3};
  static constexpr ir::WindowAxis padded_3 = {3, 1, 1, 1, 1};
  const Value image = coded(tensor({dynamic, 4, 6, 5}));
};

TEST_F(QuantisationTest, AResidualBlockStaysInIntegers) {
  const Value inner = coded(layer(coded(relu(layer(image, 3, padded_3))), 4), coarse);
  EXPECT_EQ(rewritten({coded(relu(inner + image), coarse)}),
            "quantise integer_convolution+clamp integer_convolution+residual+clamp dequantise");
}

TEST_F(QuantisationTest, AResidualMayMeetTheSumsBeforeTheyAreRounded) {
  EXPECT_EQ(rewritten({coded(layer(image, 4) + image)}),
            "quantise integer_convolution+residual dequantise");
}

TEST_F(QuantisationTest, ALayerThatIsReadTwiceKeepsItsOwnResult) {
  const Value inner = coded(layer(image, 4), coarse);
  EXPECT_EQ(rewritten({coded(inner + image), inner}),
            "quantise integer_convolution dequantise coded_binary dequantise");
}

TEST_F(QuantisationTest, PaddingWithZerosJoinsTheConvolution) {
  const auto pad = [&](double fill) {
    return coded(apply(ir::Pad{}, {image, list({0, 0, 1, 0, 0, 0, 2, 1}), number(fill)}));
  };
  EXPECT_EQ(rewritten({layer(pad(0), 2, {3})}), "quantise integer_convolution");
  EXPECT_THAT(rewritten({layer(pad(0.5), 2, {3})}), ::testing::HasSubstr("pad"));
}

TEST_F(QuantisationTest, ATransposedConvolutionHasItsScalesOnTheSecondAxis) {
  const auto [weight, bias] = parameters({4, 3, 2, 2}, 1);
  const ir::Convolution op = {.window = {{{2, 2}, {2, 2}}}, .transposed = true};
  EXPECT_EQ(rewritten({coded(apply(op, {image, weight, bias}))}),
            "quantise integer_convolution dequantise");
}

TEST_F(QuantisationTest, ScalesAlongTheDepthLeaveALayerInFloats) {
  const Value weight = parameters({2, 4, 1, 1}, 1).weight;
  EXPECT_EQ(rewritten({apply(ir::Convolution{{{{}, {}}}}, {image, weight})}),
            "quantise dequantise convolution");
}

TEST_F(QuantisationTest, AFullyConnectedLayerTakesItsTransposeAndItsBias) {
  const auto [weight, bias] = parameters({5, 4}, 0);
  EXPECT_EQ(rewritten({coded(relu(matmul(coded(x), transpose(weight)) + bias))}),
            "quantise integer_linear+clamp dequantise");
  const ir::Node& node = target.nodes()[1];
  EXPECT_EQ(target.value(node.inputs[ir::IntegerLayer::Bias]).type.dtype, DType::I32);
}

TEST_F(QuantisationTest, BothOperandsOfAProductMayBeComputed) {
  EXPECT_EQ(rewritten({coded(matmul(image, transpose(image, {0, 1, 3, 2})), coarse)}),
            "quantise integer_linear dequantise");
}

TEST_F(QuantisationTest, WeightsAloneInBlocksBecomeFloats) {
  const Value scales = reshape(channel_scales(6, 0x1p-6F), {2, 3});
  const Value weight =
      apply(ir::Dequantise{{0, 3}}, {codes(DType::I8, {4, 3}), scales, codes(DType::I8, {2, 3})});
  EXPECT_EQ(rewritten({matmul(x, weight)}), "linear");
}

TEST_F(QuantisationTest, AChainOfFunctionsOfOneTensorIsOneTable) {
  const Value gate = coded(unary(UnaryKind::Sigmoid, image * number(3)), coarse);
  EXPECT_EQ(rewritten({coded(image * gate)}), "quantise look_up dequantise");
}

TEST_F(QuantisationTest, OperatorsThatPickElementsWorkOnCodes) {
  const Value pooled = coded(apply(ir::Pool{ir::PoolKind::Maximum, {{{2, 2}, {2, 2}}}}, {image}));
  const Value flat = coded(reshape(slice(pooled, 1, 1, 3), {0, -1}));
  EXPECT_EQ(rewritten({flat}), "quantise pool slice reshape dequantise");
}

TEST_F(QuantisationTest, EachPartOfAConcatGetsItsCoding) {
  const Value joined =
      apply(ir::Concat{1}, {image, layer(image, 2), coded(layer(image, 3), coarse)});
  EXPECT_EQ(rewritten({coded(joined, coarse)}),
            "quantise integer_convolution look_up integer_convolution concat dequantise");
}

TEST_F(QuantisationTest, PoolsMeansResizesAndProductsKeepTheirCodes) {
  const Value pooled = coded(apply(ir::Pool{ir::PoolKind::Average, {{{2}, {2}}}}, {image}));
  const Value resized =
      coded(apply(ir::Resize{.interpolation = ir::Interpolation::Linear, .axes = {2, 3}},
                  {pooled, {}, {}, list({10, 8})}),
            coarse);
  const Value mean = coded(reduce(ReduceKind::Mean, resized, {2, 3}));
  EXPECT_EQ(rewritten({coded(relu(resized * mean))}),
            "quantise coded_pool coded_resize coded_reduce coded_binary dequantise");
}

TEST_F(QuantisationTest, AScaleOfZeroOrInfinityIsRefusedByName) {
  for (const float bad : {0.0F, INFINITY, NAN}) {
    Floats scales(40, 1);
    scales.back() = bad;
    const Value scale = ir::constant(graph, "stem.scale", quant::from_floats({40}, scales));
    EXPECT_THAT([&] { apply(ir::Dequantise{{0}}, {codes(DType::I8, {40}), scale}); },
                ::testing::ThrowsMessage<Error>(::testing::HasSubstr("stem.scale: a scale must")));
  }
}

}  // namespace
}  // namespace idaten::passes
