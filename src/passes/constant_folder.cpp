#include "passes/constant_folder.h"

#include <algorithm>

#include "base/error.h"
#include "ir/views.h"
#include "passes/dataflow.h"
#include "passes/weight_views.h"
#include "reference/input_views.h"
#include "reference/operators.h"

namespace idaten::passes {
namespace {

using namespace ir;

// A result may have this many elements, or as many as its largest input.
constexpr size_t modest_elements = size_t{1} << 14;
// Constants up to this size are compared by their contents.
constexpr size_t small_bytes = 128;
// Reading a view recurses through those below it.
constexpr size_t max_view_depth = 8;

// The constants that a node reads, from input `first` on, as the reference wants them.
struct Operands {
  Operands(const Graph& graph, const Node& node, size_t first = 0)
      : views(node, [&](size_t input) {
          const ValueInfo& value = graph.value(node.inputs[input]);
          return input < first ? TensorView{value.type}
                               : literals.emplace_back(value.read())->view();
        }) {}

  std::vector<std::shared_ptr<const Literal>> literals;
  reference::InputViews views;
};

}  // namespace

bool is_float_weight(const ValueInfo& value) {
  return value.stored && info(value.stored->format).block_elements == 1;
}

ValueId ConstantFolder::canonical(ValueId value) {
  const Literal* literal = value == absent ? nullptr : graph_.value(value).literal.get();
  if (literal == nullptr || literal->bytes.size() > small_bytes) {
    return value;
  }
  const auto& [dtype, shape] = literal->type;
  std::string key = {static_cast<char>(dtype), static_cast<char>(shape.rank())};
  key.append(reinterpret_cast<const char*>(shape.begin()),
             reinterpret_cast<const char*>(shape.end()));
  key.append(reinterpret_cast<const char*>(literal->bytes.data()), literal->bytes.size());
  return small_constants_.try_emplace(std::move(key), value).first->second;
}

std::optional<std::vector<ValueId>> ConstantFolder::fold(const Node& node) {
  const auto is_constant = [&](ValueId id) {
    return id == absent || graph_.value(id).is_constant();
  };
  const auto is_fixed = [&](ValueId id) { return shape_of(graph_, id).is_fixed(); };
  if (is_any_of<If, Loop, StoreKv, Reseed>(node.op) ||
      !std::ranges::all_of(node.inputs, is_constant) ||
      !std::ranges::all_of(node.outputs, is_fixed)) {
    return std::nullopt;
  }
  const auto largest = [&](const std::vector<ValueId>& values) {
    size_t most = modest_elements;
    for (const ValueId id : values) {
      most = id == absent ? most : std::max(most, shape_of(graph_, id).elements());
    }
    return most;
  };
  const size_t input_elements = largest(node.inputs);
  // Integer layers want the codes of their weights.
  if (is_any_of<Dequantise>(node.op) && shape_of(graph_, node.output()).elements() != 1) {
    return std::nullopt;
  }
  const bool is_costly = is_any_of<Linear, MatMul, DotProductAttention, Recurrent, Convolution,
                                   Pool, Embedding, IntegerLinear, IntegerConvolution>(node.op);
  if (largest(node.outputs) > input_elements || (is_costly && input_elements > modest_elements)) {
    return std::nullopt;
  }
  if (const std::optional<ValueId> view = fold_lazily(node)) {
    return std::vector{*view};
  }
  return compute(node);
}

std::optional<ValueId> ConstantFolder::fold_lazily(const Node& node) {
  const ValueId x = node.inputs[0];
  const ValueInfo& source = graph_.value(x);
  const auto [dtype, shape] = graph_.value(node.output()).type;
  if (dtype != DType::F32 || shape.elements() * sizeof(float) <= small_bytes) {
    return std::nullopt;
  }
  if (is_any_of<Cast>(node.op) &&
      (source.type.dtype == DType::F16 || source.type.dtype == DType::BF16)) {
    return add_view(x, narrow_float_view(source.literal));
  }
  if (!is_any_of<Reshape, Squeeze, Unsqueeze, Transpose, Slice>(node.op) ||
      !is_float_weight(source) || view_depths_[x] >= max_view_depth) {
    return std::nullopt;
  }
  const auto* transpose = op_if<Transpose>(&node);
  if (transpose != nullptr && shape.rank() == 2 &&
      transpose->permutation != std::vector<size_t>{0, 1}) {
    return transposed(x);
  }
  const Operands operands(graph_, node, 1);
  const Layout layout = *view_layout(node.op, operands.views.pointers(),
                                     {0, dense_strides(source.type.shape)}, shape);
  return add_view(x, strided_view(*source.stored, shape, layout));
}

std::optional<std::vector<ValueId>> ConstantFolder::compute(const Node& node) {
  const Operands operands(graph_, node);
  std::vector<TensorType> types;
  types.reserve(node.outputs.size());
  for (const ValueId output : node.outputs) {
    types.push_back(graph_.value(output).type);
  }
  std::vector<Literal> literals;
  try {
    literals = reference::compute(node.op, operands.views.pointers(), types);
  } catch (const Error&) {
    return std::nullopt;  // The node reports it if it ever runs.
  }
  std::vector<ValueId> results;
  results.reserve(literals.size());
  for (Literal& literal : literals) {
    results.push_back(canonical(graph_.add_constant(node.name, std::move(literal))));
  }
  return results;
}

ValueId ConstantFolder::transposed(ValueId matrix) {
  if (!transposes_.contains(matrix)) {
    const ValueId view = add_view(matrix, quant::transpose(*graph_.value(matrix).stored));
    transposes_[matrix] = view;
    transposes_[view] = matrix;
  }
  return transposes_[matrix];
}

ValueId ConstantFolder::add_view(ValueId source, quant::StoredTensor view) {
  const ValueId added = graph_.add_constant(graph_.value(source).name, std::move(view));
  view_depths_[added] = view_depths_[source] + 1;
  return added;
}

}  // namespace idaten::passes
