#include "ir/rules/rules.h"

namespace idaten::ir {

template <>
Schema describe<ChooseExperts>() {
  return {"choose_experts", {{"logits"}}};
}

template <>
void infer(const ChooseExperts& op, const Inputs& in, Results& out) {
  out[0].dtype = DType::I32;
  in.expect(ChooseExperts::Logits, DType::F32);
  const Shape& logits = in.shape(ChooseExperts::Logits, 2);
  in.require(op.chosen != 0 && op.chosen <= logits[1], "to choose from 1 to {} experts, not {}",
             logits[1], op.chosen);
  out[0].shape = {logits[0], op.chosen};
}

template <>
Schema describe<ExpertLinear>() {
  return {"expert_linear",
          {{"x"}, {"choices"}, {"weight", Role::Weight}, {"bias", Role::Weight, optional}}};
}

template <>
void infer(const ExpertLinear& op, const Inputs& in, Results& out) {
  in.expect(ExpertLinear::X, DType::F32);
  in.expect(ExpertLinear::Choices, DType::I32);
  const Shape& weight = in.shape(ExpertLinear::Weight, 3);
  in.expect(ExpertLinear::Bias, {weight[0], weight[1]});
  in.require(weight.elements() > 0, "at least one weight");
  if (op.gate) {
    const UnaryKind kind = op.gate->activation;
    in.require(weight[1] % 2 == 0, "an even number of columns to be gated");
    in.require(kind == UnaryKind::Silu || kind == UnaryKind::Gelu || kind == UnaryKind::GeluTanh,
               "SiLU or GELU as its gate");
    in.require(op.gate->sharpness > 0 && op.gate->limit > 0, "a positive sharpness and limit");
  }
  const Shape& choices = in.shape(ExpertLinear::Choices, 2);
  in.expect(ExpertLinear::X, in.shape(ExpertLinear::X).rank() == 3
                                 ? Shape{choices[0], choices[1], weight[2]}
                                 : Shape{choices[0], weight[2]});
  out[0].shape = {choices[0], choices[1], weight[1] / (op.gate ? 2 : 1)};
}

template <>
Schema describe<MixExperts>() {
  return {"mix_experts", {{"slots"}, {"choices"}, {"logits"}, {"scales", Role::Weight, optional}}};
}

template <>
void infer(const MixExperts& /*op*/, const Inputs& in, Results& out) {
  in.expect(MixExperts::Slots, DType::F32);
  in.expect(MixExperts::Choices, DType::I32);
  in.expect(MixExperts::Logits, DType::F32);
  const Shape& slots = in.shape(MixExperts::Slots, 3);
  in.require(slots[1] != 0, "at least one slot for each token");
  in.expect(MixExperts::Choices, {slots[0], slots[1]});
  in.expect(MixExperts::Logits, {slots[0], dynamic});
  in.expect(MixExperts::Scales, {in.shape(MixExperts::Logits)[1]});
  out[0].shape = {slots[0], slots[2]};
}

}  // namespace idaten::ir
