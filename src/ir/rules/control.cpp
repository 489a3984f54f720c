#include "ir/graph.h"
#include "ir/rules/rules.h"

namespace idaten::ir {
namespace {

// What is true of a value that may have either shape.
Shape either(const Shape& first, const Shape& second) {
  if (!first.is_ranked() || !second.is_ranked() || first.rank() != second.rank()) {
    return Shape::unranked();
  }
  Shape shape = first;
  for (size_t axis = 0; axis < shape.rank(); ++axis) {
    shape[axis] = first[axis] == second[axis] ? first[axis] : dynamic;
  }
  return shape;
}

const TensorType& output_type(const Graph& graph, size_t index) {
  return graph.value(graph.outputs()[index]).type;
}

// The subgraph's inputs from `first` on are the node's from `first_of_node` on.
void expect_arguments(const Inputs& in, size_t first_of_node, const Graph& graph, size_t first) {
  in.require(graph.inputs().size() == first + in.size() - first_of_node,
             "as many inputs as its subgraph takes");
  for (size_t index = first; index < graph.inputs().size(); ++index) {
    in.expect(first_of_node + index - first, graph.value(graph.inputs()[index]).type.dtype);
  }
}

}  // namespace

template <>
Schema describe<If>() {
  return {"if", {{"condition"}, {"captured"}}, true};
}

template <>
void infer(const If& op, const Inputs& in, Results& out) {
  in.expect(If::Condition, DType::Bool);
  expect_arguments(in, If::FirstCaptured, *op.then_branch, 0);
  expect_arguments(in, If::FirstCaptured, *op.else_branch, 0);
  out.resize(op.then_branch->outputs().size());
  in.require(!out.empty() && op.else_branch->outputs().size() == out.size(),
             "branches with the same number of outputs");
  for (size_t index = 0; index < out.size(); ++index) {
    const TensorType& first = output_type(*op.then_branch, index);
    const TensorType& second = output_type(*op.else_branch, index);
    in.require(first.dtype == second.dtype, "branches that give output {} one type", index);
    out[index] = {first.dtype, either(first.shape, second.shape)};
  }
}

template <>
Schema describe<Loop>() {
  return {"loop",
          {{"trip_count", Role::Data, optional}, {"condition", Role::Data, optional}, {"value"}},
          true};
}

template <>
void infer(const Loop& op, const Inputs& in, Results& out) {
  in.expect(Loop::TripCount, DType::I64);
  in.expect(Loop::Condition, DType::Bool);
  expect_arguments(in, Loop::FirstCarried, *op.body, 2);
  const auto takes = [&](size_t index) {
    return op.body->value(op.body->inputs()[index]).type.dtype;
  };
  in.require(takes(0) == DType::I64 && takes(1) == DType::Bool,
             "a body that first takes an i64 iteration number and a bool condition");
  const size_t outputs = op.body->outputs().size();
  in.require(outputs > std::max<size_t>(op.carried, 1) &&
                 op.carried <= in.size() - Loop::FirstCarried &&
                 output_type(*op.body, 0).dtype == DType::Bool,
             "a body that gives a condition and then every carried value");
  out.resize(outputs - 1);
  for (size_t index = 0; index < out.size(); ++index) {
    const TensorType& type = output_type(*op.body, index + 1);
    out[index] = {type.dtype, Shape::unranked()};
    if (index < op.carried) {
      in.expect(Loop::FirstCarried + index, type.dtype);
    } else if (type.shape.is_ranked()) {
      out[index].shape = {dynamic};
      for (const size_t extent : type.shape) {
        out[index].shape.push_back(extent);
      }
    }
  }
  for (size_t index = 0; index < op.carried; ++index) {
    out[index].shape =
        either(in.shape(Loop::FirstCarried + index), output_type(*op.body, index + 1).shape);
  }
}

}  // namespace idaten::ir
