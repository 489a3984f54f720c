#include "passes/pass_test.h"

namespace idaten::passes {
namespace {

using enum UnaryKind;

class RecognisePatterns : public PassTest<simplify, recognise_patterns, fold_into_weights> {
 protected:
  Value power(Value base, double exponent) {
    return binary(BinaryKind::Pow, base, number(exponent));
  }
  static Value mean(Value of, int64_t axis = -1) { return reduce(ReduceKind::Mean, of, {axis}); }
  static Value softmax(Value scores, int64_t axis = -1) {
    return apply(ir::Softmax{axis}, {scores});
  }
  static Value select(Value condition, Value if_true, Value if_false) {
    return apply(ir::Select{}, {condition, if_true, if_false});
  }
  Value guarded(Value weights) { return select(unary(IsNan, weights), number(0), weights); }

  bool has(std::string_view name, std::initializer_list<Value> outputs) {
    return rewritten(outputs).find(name) != std::string::npos;
  }

  const Value one = number(1);
  const Value half = number(0.5);
  const Value epsilon = number(1e-3);
  const Value queries = tensor({2, dynamic, 3});
  const Value keys = tensor({2, 3, 5});
  const Value values = tensor({2, 5, 4});
};

TEST_F(RecognisePatterns, FindsGeluInAnyOrder) {
  for (const Value scaled : {x / number(1.4142135), number(0.70710678) * x}) {
    const Value erf = unary(Erf, scaled);
    for (const Value y : {x * (erf + one) * half, half * x * (one + erf), x * (half * (one + erf)),
                          (erf * half + half) * x, x * (erf + one) / number(2)}) {
      EXPECT_EQ(rewritten({y}), "gelu");
    }
  }
}

TEST_F(RecognisePatterns, FindsGeluByTanh) {
  const Value slope = number(0.7978845608);
  const Value cubic = number(0.044715);
  for (const Value inner : {slope * (x + cubic * power(x, 3)), (x * x * x * cubic + x) * slope,
                            x * slope * (one + cubic * x * x)}) {
    EXPECT_EQ(rewritten({half * x * (one + unary(Tanh, inner))}), "gelu_tanh");
  }
}

TEST_F(RecognisePatterns, FindsSiluAndHardSwish) {
  EXPECT_EQ(rewritten({unary(Sigmoid, x) * x}), "silu");
  EXPECT_EQ(rewritten({x / (one + unary(Exp, unary(Negate, x)))}), "silu");
  EXPECT_EQ(rewritten({x * unary(Sigmoid, x) * matrix(4)}), "silu binary");
  const Value clipped = unary(Clamp, x + number(3), 0, 6);
  for (const Value y : {x * unary(HardSigmoid, x, 1.0F / 6, 0.5F), x * clipped / number(6),
                        clipped * number(1.0 / 6) * x}) {
    EXPECT_EQ(rewritten({y}), "hard_swish");
  }
}

TEST_F(RecognisePatterns, LeavesFunctionsThatAreOnlySimilar) {
  const Value gate = unary(Sigmoid, x);
  EXPECT_TRUE(keeps_as_it_is({x * gate, gate}));
  for (const Value y :
       {matrix(4) * gate, x / gate, x * unary(Sigmoid, x * number(1.702)),
        x * unary(HardSigmoid, x, 0.2F, 0.5F), x * (unary(Erf, x / number(1.41)) + one) * half,
        x * (unary(Erf, x / number(1.4142135)) + one)}) {
    EXPECT_TRUE(keeps_as_it_is({y}));
  }
}

TEST_F(RecognisePatterns, FindsLayerNormAndRmsNorm) {
  const Value scale = constant({4});
  for (const Value y : {x, x - mean(x), x - mean(x, 1)}) {
    const Value sum = reduce(ReduceKind::Sum, y * y, {-1});
    for (const Value variance : {mean(power(y, 2)) + epsilon, epsilon + sum / number(4)}) {
      const Value deviation = unary(Sqrt, variance);
      for (const Value scaled :
           {y / deviation * scale, scale * y / deviation, scale * (y * (one / deviation)),
            unary(Reciprocal, deviation) * y, y * (power(variance, -0.5) * scale)}) {
        EXPECT_EQ(rewritten({scaled + constant({4})}), "norm");
      }
    }
  }
}

TEST_F(RecognisePatterns, LeavesNormsOverOtherAxesOrOfOtherValues) {
  const auto deviation = [&](Value of, int64_t axis) {
    return unary(Sqrt, mean(of * of, axis) + epsilon);
  };
  EXPECT_FALSE(has("norm", {x / deviation(x, 0)}));
  EXPECT_FALSE(has("norm", {(x - mean(x)) / deviation(x, -1)}));
  EXPECT_FALSE(has("norm", {x / deviation(x, -1), deviation(x, -1)}));
  const Value square = tensor({4, 4});
  EXPECT_FALSE(has(
      "norm",
      {square / unary(Sqrt, reduce(ReduceKind::Mean, square * square, {-1}, false) + epsilon)}));
  const Value by_column = x - mean(x, 0);
  EXPECT_EQ(rewritten({by_column / deviation(by_column, -1)}), "reduce binary norm");
}

TEST_F(RecognisePatterns, FindsAttentionWithItsScaleAndMaskAnywhere) {
  const Value mask = tensor({2, 1, 5});
  for (const Value scores : {matmul(queries, keys), matmul(queries, keys) / number(3),
                             matmul(queries * half, half * keys)}) {
    for (const Value masked : {scores, scores + mask, mask + scores}) {
      EXPECT_EQ(rewritten({matmul(softmax(masked, 2), values)}), "dot_product_attention");
    }
  }
}

TEST_F(RecognisePatterns, MakesAMaskOfAFillThatAbsorbsAnyScore) {
  const Value hidden = binary(BinaryKind::Less, tensor({5}), number(-0.5));
  const auto attention = [&](double fill) {
    return matmul(softmax(select(hidden, number(fill), matmul(queries, keys))), values);
  };
  EXPECT_EQ(rewritten({attention(-3e38)}), "binary select dot_product_attention");
  EXPECT_TRUE(keeps_as_it_is({attention(-2)}));
}

TEST_F(RecognisePatterns, KeepsAGuardOnlyIfAWholeRowCanBeMasked) {
  const Value hidden = binary(BinaryKind::Less, tensor({dynamic, 1}), number(0));
  const auto attention = [&](double fill) {
    return matmul(guarded(softmax(matmul(queries, keys) + select(hidden, number(fill), number(0)))),
                  values);
  };
  EXPECT_EQ(rewritten({attention(-1)}), "binary select dot_product_attention");
  EXPECT_EQ(rewritten({attention(-INFINITY)}), "binary select dot_product_attention unary select");
}

TEST_F(RecognisePatterns, LeavesAttentionWhoseWeightsAreNeededOrAreNotOverKeys) {
  const Value scores = matmul(queries, keys);
  const Value weights = softmax(scores);
  EXPECT_TRUE(keeps_as_it_is({matmul(weights, values), weights}));
  EXPECT_TRUE(keeps_as_it_is({matmul(weights, values), scores}));
  EXPECT_TRUE(keeps_as_it_is({matmul(softmax(scores, 1), values)}));
  EXPECT_TRUE(keeps_as_it_is({matmul(apply(ir::Softmax{-1, true}, {scores}), values)}));
  EXPECT_TRUE(keeps_as_it_is({matmul(weights, tensor({5}))}));
}

}  // namespace
}  // namespace idaten::passes
