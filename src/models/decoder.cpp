#include "models/decoder.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "containers/checks.h"
#include "models/family.h"

namespace idaten::models {

using ir::Value;

ir::Graph build_graph(const Checkpoint& checkpoint, const Config& config, quant::Format kv) {
  ir::Graph graph;
  Decoder decoder(checkpoint, config, kv, graph);
  const Value logit_rows = ir::input(graph, "logit_rows", DType::I32, {dynamic});
  const Value logits = family_for_architecture(config.architecture).build(decoder);
  graph.add_output(take_rows(logits, logit_rows).id);
  decoder.check_all_tensors_used();
  return graph;
}

Decoder::Decoder(const Checkpoint& checkpoint, const Config& config, quant::Format kv,
                 ir::Graph& graph)
    : checkpoint_(checkpoint),
      config_(config),
      kv_(kv),
      graph_(graph),
      tokens_(ir::input(graph, "tokens", DType::I32, {dynamic})),
      positions_(ir::input(graph, "positions", DType::I32, {dynamic})),
      sequences_(ir::input(graph, "sequences", DType::I32, {dynamic})),
      page_table_(ir::input(graph, "page_table", DType::I32, {dynamic, dynamic})) {}

// Absent if the checkpoint has no such tensor.
Value Decoder::constant(const std::string& name, const Shape& shape) {
  const auto tensor = checkpoint_.tensors.find(name);
  if (tensor == checkpoint_.tensors.end()) {
    return {};
  }
  if (tensor->second.shape != shape) {
    fail(ErrorCode::InvalidFile, "tensor {} has the shape {}, but the model's settings need {}",
         name, tensor->second.shape.to_string(), shape.to_string());
  }
  if (!constants_.contains(name)) {
    constants_[name] = ir::constant(graph_, name, tensor->second);
  }
  return constants_[name];
}

ir::Parameters Decoder::weights(const std::string& name, const Shape& shape) {
  const Value weight = constant(name + ".weight", shape);
  if (!weight) {
    fail(ErrorCode::InvalidFile, "there is no tensor {}.weight", name);
  }
  return {weight, constant(name + ".bias", {shape[0]})};
}

void Decoder::require_biases(const std::string& prefix,
                             std::initializer_list<std::string_view> modules) const {
  for (const std::string_view module : modules) {
    if (const auto name = formatted("{}{}.bias", prefix, module);
        !checkpoint_.tensors.contains(name)) {
      fail(ErrorCode::InvalidFile, "there is no tensor {}", name);
    }
  }
}

Value Decoder::project(Value x, const std::string& name, size_t columns, size_t segments) {
  return linear(x, weights(name, {columns, x.shape().back()}), segments);
}

Value Decoder::rms_norm(Value x, const std::string& name) {
  return ir::rms_norm(x, weights(name, {x.shape().back()}), config_.norm_epsilon);
}

Value Decoder::layer_norm(Value x, const std::string& name) {
  return ir::layer_norm(x, weights(name, {x.shape().back()}), config_.norm_epsilon);
}

Value Decoder::embed(Value indices, const std::string& name, size_t rows) {
  return embedding(weights(name, {rows, config_.hidden}).weight, indices);
}

Value Decoder::logits(Value x) {
  const bool tied = !checkpoint_.tensors.contains("output.weight");
  return project(x, tied ? "token_embd" : "output", config_.vocabulary);
}

Value Decoder::heads(Value x) const {
  return reshape_rows(x, {x.shape().back() / config_.head_size, config_.head_size});
}

Value Decoder::rope(Value x, RopePairs pairs) {
  const bool interleaved = pairs == RopePairs::Adjacent;
  if (!rotary_table_) {
    std::vector<float> frequencies = rope_frequencies(config_.rope, config_.head_size);
    if (const Value stored = constant("rope_freqs.weight", {frequencies.size()})) {
      const std::vector<float> divisors = graph_.value(stored.id).stored->to_floats();
      std::ranges::transform(frequencies, divisors, frequencies.begin(), std::divides());
    }
    rotary_table_ = ir::apply(
        ir::RotaryTable{interleaved, static_cast<float>(config_.rope.magnitude)},
        {positions_, ir::constant(graph_, "rope_frequencies",
                                  quant::from_floats({frequencies.size()}, frequencies))});
  }
  return ir::apply(ir::Rope{interleaved}, {x, rotary_table_});
}

Value Decoder::attention(Value queries, Value keys, Value values) const {
  const Value cache =
      ir::apply(ir::StoreKv{kv_}, {keys, values, positions_, sequences_, page_table_});
  const ir::Attention op = {.scale = 1 / std::sqrt(static_cast<float>(config_.head_size)),
                            .window = config_.window};
  const Value out = ir::apply(op, {queries, cache, positions_, sequences_, page_table_});
  return reshape_rows(out, {out.shape().elements(1)});
}

void Decoder::check_all_tensors_used() const {
  for (const auto& [name, tensor] : checkpoint_.tensors) {
    if (!constants_.contains(name)) {
      fail(ErrorCode::Unsupported, "tensor {} has no place in the {} architecture as it is known",
           containers::printable(name), config_.architecture);
    }
  }
}

}  // namespace idaten::models
