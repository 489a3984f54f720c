#include "reference/evaluator.h"

#include <algorithm>

#include "base/error.h"
#include "reference/operators.h"

namespace idaten::reference {

Evaluator::Evaluator(ir::Graph graph, size_t pages) : graph_(std::move(graph)), pages_(pages) {
  for (const ir::ValueInfo& value : graph_.values()) {
    storage_.push_back(value.constant ? value.constant->to_floats() : std::vector<float>());
  }
}

std::vector<ir::TensorView> Evaluator::run(std::span<const ir::TensorView> inputs) {
  std::vector<Shape> shapes;
  for (const ir::TensorView& input : inputs) {
    shapes.push_back(input.type.shape);
  }
  std::vector<ir::TensorView> views;
  for (ir::TensorType type : graph_.infer_types(shapes)) {
    const ir::ValueId id = views.size();
    if (graph_.value(id).is_state) {
      type.shape = {pages_ * ir::page_positions, 2, type.shape[0], type.shape[1]};
    }
    storage_[id].resize(type.shape.elements());
    views.push_back(ir::TensorView::dense(type, storage_[id].data()));
  }
  for (size_t index = 0; index < inputs.size(); ++index) {
    views[graph_.inputs()[index]] = inputs[index];
  }

  for (const ir::Node& node : graph_.nodes()) {
    Inputs operands;
    std::ranges::transform(node.inputs, operands.begin(), [&](ir::ValueId id) {
      return id == ir::absent ? ir::TensorView{} : views[id];
    });
    if (!evaluate(node.op, operands, views[node.output])) {
      fail(ErrorCode::InvalidArgument, "{}: an index is out of range", ir::schema_of(node.op).name);
    }
  }
  std::vector<ir::TensorView> outputs;
  for (const ir::ValueId id : graph_.outputs()) {
    outputs.push_back(views[id]);
  }
  return outputs;
}

}  // namespace idaten::reference
