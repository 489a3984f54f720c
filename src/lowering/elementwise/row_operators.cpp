// The operators that a row kernel computes, one line at a time.
#include "lowering/elementwise/family.h"

namespace idaten::lowering {

Emitter lower(const ir::Norm& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    const auto& [dtype, shape] = steps.type(node.output());
    if (dtype != DType::F32) {
      emit_reference(node, steps);
      return;
    }
    Lines lines = steps.input_lines(node.inputs[ir::Norm::X]);
    const Tensor scale = steps.dense_input(node.inputs[ir::Norm::Scale]);
    const Tensor bias = steps.dense_input(node.inputs[ir::Norm::Bias]);
    lines.operands.insert(lines.operands.end(), {scale, bias});
    lines.stages.emplace_back([=, width = shape.back(), normalize = steps.isa().rows().normalize](
                                  size_t /*first*/, size_t count, const float* in, float* out) {
      normalize({width, op.centred, op.epsilon, scale.data(), bias.data()}, in, count, out);
    });
    steps.output_lines(node.output(), {"norm"}, std::move(lines));
  };
}

Emitter lower(const ir::Rope& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    const Shape& shape = steps.shape(node.output());
    Lines lines = steps.input_lines(node.inputs[ir::Rope::X]);
    const Tensor table = steps.dense_input(node.inputs[ir::Rope::Table]);
    lines.operands.push_back(table);
    lines.stages.emplace_back(
        [=, heads = shape[1], width = shape[2], rotate = steps.isa().rows().rotate](
            size_t first, size_t count, const float* in, float* out) {
          const float* cosines = table.row(first / heads);
          rotate({width, op.interleaved, cosines, cosines + width}, in, count, out);
        });
    steps.output_lines(node.output(), {"rope"}, std::move(lines));
  };
}

}  // namespace idaten::lowering
