// Graphs of f16 and bf16 get the fusions of f32 ones, and keep their weights in 16 bits.
#include <numbers>

#include "passes/pass_test.h"

namespace idaten::passes {
namespace {

ir::Graph optimised(const ir::Graph& graph) {
  return optimise(graph);
}

class NarrowFloats : public PassTest<optimised>, public ::testing::WithParamInterface<DType> {
 protected:
  static Value cast(Value value, DType to) { return apply(ir::Cast{to}, {value}); }

  Value narrow(const Shape& shape) { return cast(tensor(shape), GetParam()); }
  Value narrow_number(double value) { return scalar(graph, GetParam(), value); }

  Value weights(const Shape& shape) {
    const ir::Literal literal(ir::TensorType{GetParam(), shape});
    size_t index = 0;
    for (const float value : random.floats(shape.elements(), 0.2F)) {
      literal.view().set(index++, value);
    }
    return {&graph, graph.add_constant("weights", literal)};
  }

  // The outline after the passes, which must keep the result but for a few roundings.
  std::string rewritten_closely(Value output) {
    std::string text = rewritten_unchecked({output});
    const Feeds data = feeds(rows);
    EXPECT_TRUE(each(near, evaluate(target, data), evaluate(source, data),
                     GetParam() == DType::F16 ? 0x1p-8 : 0x1p-5))
        << text;
    EXPECT_EQ(target.value(target.outputs()[0]).type.dtype, output.dtype());
    for (const ir::Node& node : target.nodes()) {
      if (std::holds_alternative<ir::Linear>(node.op) ||
          std::holds_alternative<ir::Convolution>(node.op)) {
        EXPECT_EQ(target.value(node.inputs[ir::Linear::Weight]).stored->format,
                  GetParam() == DType::F16 ? quant::Format::F16 : quant::Format::BF16);
      }
    }
    return text;
  }

  Value dense(Value in, size_t columns) {
    return apply(ir::MatMul{}, {in, weights({in.shape().back(), columns})}) + weights({columns});
  }
};

TEST_P(NarrowFloats, FusesAFeedForwardBlockAndRoundsOnlyAtItsEnd) {
  const Value in = narrow({dynamic, 16});
  const Value up = dense(in, 24);
  const Value gate = unary(UnaryKind::Erf, up / narrow_number(std::numbers::sqrt2));
  const Value sum = dense(up * (gate + narrow_number(1)) * narrow_number(0.5), 16) + in;
  const Value out = apply(ir::Norm{true, 1e-5F}, {sum, weights({16}), weights({16})});
  EXPECT_EQ(rewritten_closely(out), "cast cast linear+gelu linear+residual norm cast");
}

TEST_P(NarrowFloats, FindsAttention) {
  const Value scores = apply(ir::MatMul{}, {narrow({2, 5, 8}), narrow({2, 8, 6})});
  const Value shares = apply(ir::Softmax{}, {scores * narrow_number(0.25)});
  const Value out = apply(ir::MatMul{}, {shares, narrow({2, 6, 8})});
  EXPECT_TRUE(rewritten_closely(out).ends_with("cast dot_product_attention cast"));
}

TEST_P(NarrowFloats, FusesIntoAConvolutionThatKeepsSixteenBits) {
  const Value image = narrow({1, 8, 5, 5});
  const Value sums =
      apply(ir::Convolution{{{{}, {}}}}, {image, weights({8, 8, 1, 1}), weights({8})});
  const Value out = sums * unary(UnaryKind::Sigmoid, sums) + image;
  EXPECT_EQ(rewritten_closely(out), "cast convolution+silu+residual");
}

TEST_P(NarrowFloats, KeepsARoundingThatAnF32GraphAsksFor) {
  const Value product = apply(ir::MatMul{}, {x, constant({4, 3})});
  EXPECT_EQ(rewritten({cast(cast(product, GetParam()), DType::F32)}), "linear cast cast");
}

INSTANTIATE_TEST_SUITE_P(, NarrowFloats, ::testing::Values(DType::F16, DType::BF16));

}  // namespace
}  // namespace idaten::passes
