#include "reference/operators.h"

#include <algorithm>

#include "base/error.h"
#include "ir/views.h"
#include "reference/operators/definitions.h"
#include "reference/strided_copy.h"

namespace idaten::reference {
namespace {

// StoreKv is left out: its result is a cache, and one with no pages is an error to report.
bool has_no_work(const ir::Operator& op, const Call& call) {
  const auto is_empty = [](const ir::TensorView& result) { return result.size() == 0; };
  return std::ranges::all_of(call.outputs, is_empty) && !std::holds_alternative<ir::StoreKv>(op);
}

void copy_view(const ir::Operator& op, const Call& call) {
  const ir::TensorView& x = *call.inputs[0];
  const ir::TensorView& out = call.outputs[0];
  const ir::Layout layout =
      *ir::view_layout(op, call.inputs, {0, ir::dense_strides(x.shape())}, out.shape());
  strided_copy(out.type, x.data + layout.offset * size_of(x.type.dtype), layout.strides, out.data,
               ir::dense_strides(out.shape()));
}

}  // namespace

size_t scratch_bytes(const ir::Operator& op, const Call& call) {
  const Operands in(call);
  const auto bytes = [&](const auto& specific) -> size_t {
    if constexpr (requires { scratch_of(specific, in); }) {
      return scratch_of(specific, in);
    } else {
      return 0;
    }
  };
  return has_no_work(op, call) ? 0 : std::visit(bytes, op);
}

size_t state_floats(const ir::Operator& op, std::span<const ir::TensorView* const> inputs) {
  const Operands in(Call{inputs});
  const auto floats = [&](const auto& specific) -> size_t {
    if constexpr (requires { state_of(specific, in); }) {
      return state_of(specific, in);
    } else {
      return 0;
    }
  };
  return std::visit(floats, op);
}

const char* evaluate(const ir::Operator& op, const Call& call) {
  const auto dispatch = [&]<typename Op>(const Op& specific) -> Failure {
    if constexpr (ir::ViewOperator<Op>) {
      copy_view(op, call);
      return nullptr;
    } else if constexpr (std::is_same_v<Op, ir::If> || std::is_same_v<Op, ir::Loop>) {
      return "control flow cannot run without its subgraphs";
    } else {
      return run(specific, Operands(call));
    }
  };
  return has_no_work(op, call) ? nullptr : std::visit(dispatch, op);
}

std::vector<ir::Literal> compute(const ir::Operator& op,
                                 std::span<const ir::TensorView* const> inputs,
                                 std::span<const ir::TensorType> results, std::span<float> state) {
  std::vector<ir::Literal> literals(results.begin(), results.end());
  std::vector<ir::TensorView> outputs(literals.size());
  std::ranges::transform(literals, outputs.begin(), &ir::Literal::view);
  std::vector<std::byte> scratch(scratch_bytes(op, {inputs, outputs}));
  if (const Failure failure = evaluate(op, {inputs, outputs, scratch.data(), state})) {
    fail(ErrorCode::InvalidArgument, "{}: {}", ir::schema_of(op).name, failure);
  }
  return literals;
}

}  // namespace idaten::reference
