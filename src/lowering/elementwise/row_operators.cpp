// The operators that a row kernel computes, one row at a time.
#include "lowering/elementwise/family.h"

namespace idaten::lowering {

Emitter lower(const ir::Norm& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    const auto& [dtype, shape] = steps.type(node.output());
    if (dtype != DType::F32) {
      emit_reference(node, steps);
      return;
    }
    // A row is all that follows the first axis if that is what lies together, as a token's heads
    // do in a slice of a wider product.
    const ir::AxisOrder order = ir::row_major_order(shape.rank());
    const ir::ValueId source = node.inputs[ir::Norm::X];
    const bool even = ir::run_stride(shape, steps.input(source).strides, order).has_value();
    const size_t inner_axes = even ? 1 : std::max<size_t>(shape.rank() - 1, 1);
    const size_t row_elements = shape.elements(shape.rank() - inner_axes);

    const Runs x = steps.input_runs(source, order, inner_axes);
    const Tensor scale = steps.dense_input(node.inputs[ir::Norm::Scale]);
    const Tensor bias = steps.dense_input(node.inputs[ir::Norm::Bias]);
    const Tensor out = steps.dense_output(node.output());
    const auto body = [=, width = shape.back(), runs = row_elements / shape.back(),
                       normalize = steps.isa().rows().normalize](size_t first, size_t rows) {
      const kernels::Norm norm = {width, op.centred, op.epsilon, scale.data(), bias.data()};
      for (size_t row = first; row < first + rows; ++row) {
        normalize(norm, x.run(row), runs, out.data() + row * row_elements);
      }
    };
    steps.add_by_rows({"norm"}, std::array<Tensor, 4>{x, scale, bias, out},
                      shape.elements() / row_elements, row_elements, body);
  };
}

Emitter lower(const ir::Rope& op, const ir::Node& node, Compilation& /*compilation*/) {
  return [op, &node](Emission& steps) {
    const Shape& shape = steps.shape(node.output());
    const Runs x = steps.input_runs(node.inputs[ir::Rope::X], ir::row_major_order(3), 2);
    const Tensor table = steps.dense_input(node.inputs[ir::Rope::Table]);
    const Tensor out = steps.dense_output(node.output());
    const auto body = [=, heads = shape[1], width = shape[2], rotate = steps.isa().rows().rotate](
                          size_t first, size_t rows) {
      for (size_t row = first; row < first + rows; ++row) {
        rotate({width, op.interleaved, table.row(row), table.row(row) + width}, x.run(row), heads,
               out.row(row));
      }
    };
    steps.add_by_rows({"rope"}, std::array<Tensor, 3>{x, table, out}, shape[0], shape.elements(1),
                      body);
  };
}

}  // namespace idaten::lowering
