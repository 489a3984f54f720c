#include "reference/control_flow.h"

#include <algorithm>

#include "base/error.h"

namespace idaten::reference {
namespace {

using namespace ir;
using Arguments = std::span<const TensorView* const>;

int64_t only_element(const TensorView& tensor, std::string_view name) {
  if (tensor.size() != 1) {
    fail(ErrorCode::InvalidArgument, "{} must have one element, not the shape {}", name,
         tensor.shape().to_string());
  }
  return tensor.get<int64_t>(0);
}

void append_views(std::vector<TensorView>& views, Arguments arguments) {
  for (const TensorView* argument : arguments) {
    views.push_back(*argument);
  }
}

std::vector<Literal> copies_of(std::span<const TensorView> views) {
  return {views.begin(), views.end()};
}

std::vector<Literal> run_if(const If& op, Arguments inputs, const RunSubgraph& run) {
  const bool condition = only_element(*inputs[If::Condition], "an if's condition") != 0;
  std::vector<TensorView> captured;
  append_views(captured, inputs.subspan(If::FirstCaptured));
  return copies_of(run(condition ? *op.then_branch : *op.else_branch, captured));
}

// Bodies declare the iteration number and the condition as scalars or as vectors of one.
TensorView scalar_argument(const Graph& body, size_t input, const void* data) {
  const TensorType& declared = body.value(body.inputs()[input]).type;
  return TensorView::of({declared.dtype, Shape::filled(declared.shape.rank(), 1)}, data);
}

Literal empty_stack(const TensorType& layer) {
  Shape shape = {0};
  for (const size_t extent : layer.shape) {
    shape.push_back(extent == dynamic ? 0 : extent);
  }
  return Literal(TensorType{layer.dtype, shape});
}

void push_layer(Literal& stack, const TensorView& layer) {
  Shape shape = {stack.type.shape[0]};
  for (const size_t extent : layer.shape()) {
    shape.push_back(extent);
  }
  if (shape[0] != 0 && shape != stack.type.shape) {
    fail(ErrorCode::InvalidArgument, "a loop cannot add an output of shape {} to a stack of {}",
         layer.shape().to_string(), stack.type.shape.to_string());
  }
  ++shape[0];
  stack.type.shape = shape;
  stack.bytes.insert(stack.bytes.end(), layer.data, layer.data + layer.type.bytes());
}

std::vector<Literal> run_loop(const Loop& op, Arguments inputs, const RunSubgraph& run) {
  const Graph& body = *op.body;
  const TensorView* trip_count = inputs[Loop::TripCount];
  const TensorView* condition = inputs[Loop::Condition];
  const int64_t trips =
      trip_count == nullptr ? INT64_MAX : only_element(*trip_count, "a loop's trip count");
  // With a trip count alone, ONNX ignores the condition that the body gives.
  const bool only_counts = trip_count != nullptr && condition == nullptr;
  bool goes_on = condition == nullptr || only_element(*condition, "a loop's condition") != 0;
  int64_t iteration = 0;

  std::vector<TensorView> arguments = {scalar_argument(body, 0, &iteration),
                                       scalar_argument(body, 1, &goes_on)};
  append_views(arguments, inputs.subspan(Loop::FirstCarried));
  const std::span carried_arguments = std::span(arguments).subspan(2, op.carried);
  std::vector<Literal> carried = copies_of(carried_arguments);
  std::vector<Literal> stacks;
  for (const ValueId id : std::span(body.outputs()).subspan(1 + op.carried)) {
    stacks.push_back(empty_stack(body.value(id).type));
  }

  for (; iteration < trips && (goes_on || only_counts); ++iteration) {
    std::ranges::transform(carried, carried_arguments.begin(), &Literal::view);
    const std::vector<TensorView> outputs = run(body, arguments);
    for (size_t index = 0; index < stacks.size(); ++index) {
      push_layer(stacks[index], outputs[1 + op.carried + index]);
    }
    // An output may be one of the arguments, so all are read before any is replaced.
    const bool next = only_element(outputs[0], "a loop's condition") != 0;
    carried = copies_of(std::span(outputs).subspan(1, op.carried));
    goes_on = next;
  }
  std::ranges::move(stacks, std::back_inserter(carried));
  return carried;
}

}  // namespace

std::vector<const Graph*> subgraphs_of(const Operator& op) {
  if (const auto* choice = std::get_if<If>(&op)) {
    return {choice->then_branch.get(), choice->else_branch.get()};
  }
  if (const auto* loop = std::get_if<Loop>(&op)) {
    return {loop->body.get()};
  }
  return {};
}

std::vector<Literal> run_control_flow(const Operator& op, Arguments inputs,
                                      const RunSubgraph& run) {
  const auto* choice = std::get_if<If>(&op);
  return choice != nullptr ? run_if(*choice, inputs, run)
                           : run_loop(std::get<Loop>(op), inputs, run);
}

}  // namespace idaten::reference
