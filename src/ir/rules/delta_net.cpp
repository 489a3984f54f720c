#include "ir/rules/rules.h"

namespace idaten::ir {
namespace {

// All of a recurrent operator's inputs are f32, but for the stretches that come last.
void expect_recurrent_inputs(const Inputs& in, size_t stretches) {
  for (size_t input = 0; input < stretches; ++input) {
    in.expect(input, DType::F32);
  }
  in.expect(stretches, DType::I32);
  in.expect(stretches, {dynamic, dynamic, Stretch::fields});
}

}  // namespace

template <>
Schema describe<CausalConvolution>() {
  return {"causal_convolution", {{"x"}, {"weights"}, {"stretches"}}};
}

template <>
void infer(const CausalConvolution& /*op*/, const Inputs& in, Results& out) {
  using Op = CausalConvolution;
  expect_recurrent_inputs(in, Op::Stretches);
  const Shape& weights = in.shape(Op::Weights, 2);
  in.require(weights.is_fixed() && weights[0] > 1 && weights[0] <= Op::most_taps,
             "weights of a fixed shape with 2 to {} taps", Op::most_taps);
  in.expect(Op::X, {dynamic, weights[1]});
  out[0].shape = {in.shape(Op::X)[0], weights[1]};
}

template <>
Schema describe<DeltaRule>() {
  return {"delta_rule",
          {{"x"}, {"steps"}, {"strengths"}, {"gates"}, {"decays"}, {"scale"}, {"stretches"}}};
}

template <>
void infer(const DeltaRule& op, const Inputs& in, Results& out) {
  using Op = DeltaRule;
  expect_recurrent_inputs(in, Op::Stretches);
  const size_t heads = in.shape(Op::Decays, 2)[1];
  in.require(heads != dynamic && op.key_heads * op.key_size * op.value_heads * op.value_size != 0 &&
                 op.value_heads % op.key_heads == 0 && heads % op.value_heads == 0,
             "whole groups of heads, with a whole number of value heads for each key head");
  const size_t tokens = in.shape(Op::X, 2)[0];
  in.expect(Op::X, {tokens, heads / op.value_heads * op.group_width()});
  in.expect(Op::Steps, {tokens, heads});
  in.expect(Op::Strengths, {tokens, heads});
  in.expect(Op::Gates, {tokens, heads * op.value_size});
  in.expect(Op::Decays, {2, heads});
  in.expect(Op::Scale, {op.value_size});
  out[0].shape = {tokens, heads * op.value_size};
}

}  // namespace idaten::ir
