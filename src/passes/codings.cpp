#include "passes/codings.h"

#include <algorithm>
#include <cstring>

#include "base/arithmetic.h"

namespace idaten::passes {

using namespace ir;

bool is_byte(DType dtype) {
  return dtype == DType::I8 || dtype == DType::U8;
}

bool is_same(const Coding& first, const Coding& second) {
  return first.dtype == second.dtype && first.scale == second.scale && first.zero == second.zero;
}

bool is_uniform(const Graph& graph, const Node& node) {
  const auto is_single = [&](ValueId id) {
    return id == absent || (shape_of(graph, id).is_fixed() && shape_of(graph, id).elements() == 1);
  };
  return is_single(node.inputs[Scaled::Scale]) && is_single(node.inputs[Scaled::Zero]);
}

std::optional<Coding> coding_of(const Graph& graph, const Node& node) {
  const ValueId codes = is_any_of<Quantise>(node.op) ? node.output() : node.inputs[Scaled::X];
  const DType dtype = graph.value(codes).type.dtype;
  if (!is_byte(dtype) || !is_uniform(graph, node)) {
    return std::nullopt;
  }
  const auto& scale = graph.value(node.inputs[Scaled::Scale]).literal;
  const auto zero = integers_of(graph, node.inputs[Scaled::Zero]);
  if (!scale || !zero || scale->view().get<float>(0) <= 0) {
    return std::nullopt;
  }
  return Coding{dtype, scale->view().get<float>(0),
                zero->empty() ? 0 : static_cast<int32_t>(zero->front())};
}

std::optional<Coding> dequantised_coding(const Graph& graph, const Node* node) {
  return op_if<Dequantise>(node) == nullptr ? std::nullopt : coding_of(graph, *node);
}

std::optional<quant::StoredTensor> dequantised_constant(const Graph& graph,
                                                        const Node& dequantise) {
  if (!std::ranges::all_of(dequantise.inputs, [&](ValueId id) {
        return id == absent || graph.value(id).is_constant();
      })) {
    return std::nullopt;
  }
  const auto read = [&](Scaled::Input input) {
    return dequantise.inputs[input] == absent
               ? std::make_shared<const Literal>(TensorType{DType::I8, {}})
               : graph.value(dequantise.inputs[input]).read();
  };
  const auto& op = std::get<Dequantise>(dequantise.op);
  quant::StoredTensor result = {quant::Format::F32, shape_of(graph, dequantise.output())};
  const bool uniform = is_uniform(graph, dequantise);
  const size_t axis = uniform ? 0 : (op.axis + result.shape.rank()) % result.shape.rank();
  const size_t extent = uniform ? 1 : result.shape[axis];
  const size_t inner = result.shape.elements(uniform ? 0 : axis + 1);
  const auto parameter_of = [extent, inner, block = uniform ? 0 : op.block](size_t index) {
    const size_t along = index / inner % extent;
    return block == 0
               ? along
               : (index / inner / extent * divide_up(extent, block) + along / block) * inner +
                     index % inner;
  };
  result.read = [codes = read(Scaled::X), scales = read(Scaled::Scale), zeros = read(Scaled::Zero),
                 parameter_of,
                 width = result.columns()](const quant::Region& region, std::byte* out) {
    const TensorView code = codes->view();
    const TensorView scale = scales->view();
    const TensorView zero = zeros->view();
    const bool has_scales = scale.size() != 1;
    const bool has_zeros = zero.size() != 1;
    for (size_t row = region.first_row; row < region.first_row + region.rows; ++row) {
      const size_t first = row * width + region.first_column;
      for (size_t index = first; index < first + region.columns; ++index, out += sizeof(float)) {
        const size_t at = parameter_of(index);
        const float value =
            static_cast<float>(code.get<int64_t>(index) - zero.get<int64_t>(has_zeros ? at : 0)) *
            scale.as<float>()[has_scales ? at : 0];
        std::memcpy(out, &value, sizeof(value));
      }
    }
  };
  return result;
}

}  // namespace idaten::passes
