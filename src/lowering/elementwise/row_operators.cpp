// The operators that a row kernel computes, one row at a time.
#include "lowering/lowering.h"

namespace idaten::lowering {

Emitter lower(const ir::Norm& op, const ir::Node& node, Compilation& compilation) {
  const Shape& shape = compilation.graph.value(node.output).type.shape;
  const kernels::Norm norm = {
      .width = shape.back(),
      .centred = op.centred,
      .epsilon = op.epsilon,
      .scale = compilation.constants.floats(compilation.graph, node.inputs[ir::Norm::Scale]),
      .bias = compilation.constants.floats(compilation.graph, node.inputs[ir::Norm::Bias])};
  const size_t runs = shape.elements(1) / shape.back();
  return [=, &node, normalize = compilation.isa.rows().normalize](StepList& steps) {
    const Tensor x = steps[node.inputs[ir::Norm::X]];
    const Tensor out = steps[node.output];
    steps.add_by_rows(std::array{x, out}, steps.shape(node.output), [=](size_t first, size_t rows) {
      for (size_t row = first; row < first + rows; ++row) {
        normalize(norm, x.row(row), runs, out.row(row));
      }
    });
  };
}

Emitter lower(const ir::Rope& op, const ir::Node& node, Compilation& compilation) {
  return [op, &node, rotate = compilation.isa.rows().rotate](StepList& steps) {
    const Shape& shape = steps.shape(node.output);
    const Tensor x = steps[node.inputs[ir::Rope::X]];
    const Tensor table = steps[node.inputs[ir::Rope::Table]];
    const Tensor out = steps[node.output];
    const auto body = [=, heads = shape[1], width = shape[2]](size_t first, size_t rows) {
      for (size_t row = first; row < first + rows; ++row) {
        rotate({width, op.interleaved, table.row(row), table.row(row) + width}, x.row(row), heads,
               out.row(row));
      }
    };
    steps.add_by_rows(std::array{x, table, out}, shape, body);
  };
}

}  // namespace idaten::lowering
