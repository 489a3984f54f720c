// The float operators that ONNX Runtime's optimiser fuses. They are taken apart here, in the order
// in which the passes put them together again.
#include <algorithm>

#include "frontends/onnx/operators/quantization.h"

namespace idaten::frontends::onnx {
namespace {

Value plus_optional(Value x, Value term) {
  return term ? widen(x) + widen(term) : widen(x);
}

template <UnaryKind Kind>
Results map_gelu(const Node& node) {
  return cast(unary(Kind, plus_optional(node.input(0), node.optional_input(1))),
              node.input(0).dtype());
}

Results map_quick_gelu(const Node& node) {
  const Value x = widen(node.input(0));
  const float alpha = node.real("alpha", 1.702F);
  return cast(alpha == 1 ? unary(UnaryKind::Silu, x) : x * unary(UnaryKind::Sigmoid, x * alpha),
              node.input(0).dtype());
}

Results map_fused_matmul(const Node& node) {
  const auto operand = [&](size_t input, std::string_view batch_flag, std::string_view flag) {
    Value x = widen(node.input(input));
    x = node.flag(batch_flag) ? move_axis(x, 0, -2) : x;
    return node.flag(flag) && x.rank() > 1 ? move_axis(x, -1, -2) : x;
  };
  const Value y = matmul(operand(0, "transBatchA", "transA"), operand(1, "transBatchB", "transB"));
  return cast(y * node.real("alpha", 1), node.input(0).dtype());
}

// Applies the standard operator that the node names as its activation.
Value activate(const Node& node, Value x, std::vector<AttributeView> attributes) {
  constexpr std::string_view known[] = {
      "Clip", "Elu",     "HardSigmoid", "HardSwish", "Identity", "LeakyRelu",      "Relu",
      "Selu", "Sigmoid", "Softplus",    "Softsign",  "Tanh",     "ThresholdedRelu"};
  const NodeView view = {.type = node.text("activation", "Identity"),
                         .attributes = std::move(attributes)};
  refuse_if(std::ranges::count(known, view.type) == 0, formatted("the activation {}", view.type));
  return Node(view, node.builder, node.constants, node.opset).map_as(view.type, {x})[0];
}

Results map_fused_gemm(const Node& node) {
  std::vector<AttributeView> attributes;
  for (const std::string_view name : {"activation_alpha", "activation_beta", "activation_gamma"}) {
    if (const auto* value = node.find<float>(name)) {
      attributes.push_back({name.substr(name.find('_') + 1), *value});
    }
  }
  return activate(node, node.map_as("Gemm", node.inputs)[0], std::move(attributes));
}

Results map_fused_conv(const Node& node) {
  const Names names =
      node.text("activation", "") == "Clip" ? Names{"min", "max"} : Names{"alpha", "beta"};
  std::vector<AttributeView> attributes;
  if (const auto* values = node.find<std::vector<float>>("activation_params")) {
    for (size_t index = 0; index < std::min(values->size(), names.size()); ++index) {
      attributes.push_back({names[index], (*values)[index]});
    }
  }
  const Value y = node.map_as("Conv", node.inputs)[0];
  return activate(node, node.optional_input(3) ? y + node.input(3) : y, std::move(attributes));
}

Value normalise(const Node& node, bool centred, Value x, Value scale, Value shift) {
  return emit(ir::Norm{centred, node.real("epsilon", 1e-12F)}, {x, widen(scale), widen(shift)});
}

template <bool Centred>
Results map_skip_normalization(const Node& node) {
  refuse_if(node.wants(1) || node.wants(2), "the outputs of training");
  const Value x = node.input(0);
  const Value sum = plus_optional(x, node.optional_input(Centred ? 4 : 3)) + widen(node.input(1));
  const Value y =
      normalise(node, Centred, sum, node.input(2), Centred ? node.optional_input(3) : Value{});
  return {cast(y, x.dtype()), {}, {}, cast(sum, x.dtype())};
}

enum EmbeddingInput { Ids, SegmentIds, Words, Positions, Segments, Scale, Shift, Mask, Extra };

// `decode` makes f32 of elements of one of the node's tables.
Results embed(const Node& node, Value position_ids, DType dtype,
              const std::function<Value(EmbeddingInput, Value)>& decode) {
  const auto rows = [&](EmbeddingInput table, Value indices) {
    return decode(table, gather(node.input(table), indices));
  };
  const Value ids = node.input(Ids);
  Value sum =
      rows(Words, ids) + rows(Positions, position_ids ? position_ids : iota(extent(ids, 1)));
  if (node.optional_input(SegmentIds)) {
    sum = sum + rows(Segments, node.input(SegmentIds));
  }
  const Value y = normalise(node, true, sum, decode(Scale, node.input(Scale)),
                            decode(Shift, node.input(Shift)));
  const Value mask = node.optional_input(Mask);
  const Value lengths =
      mask ? squeeze(reduce(ReduceKind::Sum, cast(equal(mask, 1), DType::I32), {1}), {1})
           : expand(node.builder.scalar(DType::I32, 0), {extent(ids, 0)});
  return {cast(y, dtype), lengths, cast(sum, dtype)};
}

Results map_embedding(const Node& node) {
  node.ignore({"mask_index_type"});
  return embed(node, node.optional_input(Extra), node.input(Words).dtype(),
               [](EmbeddingInput /*table*/, Value elements) { return widen(elements); });
}

// The five tables' scales follow the mask, and their zero points follow those.
Results map_quantised_embedding(const Node& node) {
  return embed(node, {}, DType::F32, [&](EmbeddingInput table, Value codes) {
    const size_t scale = Extra + (table - Words);
    return dequantise(codes, checked_scale(node.input(scale)), node.input(scale + (Mask - Words)));
  });
}

constexpr Mapping microsoft_fused_table[] = {
    {"BiasGelu", map_gelu<UnaryKind::Gelu>},
    {"EmbedLayerNormalization", map_embedding},
    {"FastGelu", map_gelu<UnaryKind::GeluTanh>},
    {"FusedConv", map_fused_conv},
    {"FusedGemm", map_fused_gemm},
    {"FusedMatMul", map_fused_matmul},
    {"Gelu", map_gelu<UnaryKind::Gelu>},
    {"QEmbedLayerNormalization", map_quantised_embedding},
    {"QuickGelu", map_quick_gelu},
    {"SkipLayerNormalization", map_skip_normalization<true>},
    {"SkipSimplifiedLayerNormalization", map_skip_normalization<false>},
    {"TransposeMatMul", map_fused_matmul},
};

}  // namespace

constinit const std::span<const Mapping> microsoft_fused_mappings = microsoft_fused_table;

}  // namespace idaten::frontends::onnx
