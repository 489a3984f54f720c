#include "models/modules.h"

#include <array>

#include "base/arithmetic.h"
#include "base/error.h"
#include "containers/checks.h"

namespace idaten::models {
namespace {

struct NeutralSetting {
  const char* key;
  double value;
};

// Keys of GGUF that change the arithmetic, and that only some families have.
constexpr auto neutral_settings = std::to_array<NeutralSetting>({
    {"attention.clamp_kqv", 0},
    {"attention.max_alibi_bias", 0},
    {"attention.shared_kv_layers", 0},
    {"attention.temperature_scale", 0},
    {"attn_logit_softcapping", 0},
    {"embedding_length_per_layer_input", 0},
    {"embedding_scale", 1},
    {"expert_count", 0},
    {"final_logit_softcapping", 0},
    {"logit_scale", 1},
    {"residual_scale", 1},
});

}  // namespace

std::string layer_prefix(size_t layer) {
  return formatted("blk.{}.", layer);
}

Modules::Modules(const Checkpoint& checkpoint, const Config& config, ir::Graph& graph)
    : config_(config),
      settings_(checkpoint.metadata, config.architecture),
      graph_(graph),
      tensors_(checkpoint.tensors) {}

const quant::StoredTensor& Modules::stored(const std::string& name, const Shape& shape) {
  const auto found = tensors_.find(name);
  if (found == tensors_.end()) {
    fail(ErrorCode::InvalidFile, "there is no tensor {}", name);
  }
  if (found->second.shape != shape) {
    fail(ErrorCode::InvalidFile, "tensor {} has the shape {}, but the model's settings need {}",
         name, found->second.shape.to_string(), shape.to_string());
  }
  used_.insert(name);
  return found->second;
}

ir::Value Modules::tensor(const std::string& name, const Shape& shape) {
  const quant::StoredTensor& source = stored(name, shape);
  ir::Value& value = constants_[name];
  if (!value) {
    value = ir::constant(graph_, name, source);
  }
  return value;
}

void Modules::ignore(const std::string& prefix) {
  for (auto entry = tensors_.lower_bound(prefix);
       entry != tensors_.end() && entry->first.starts_with(prefix); ++entry) {
    used_.insert(entry->first);
  }
}

ir::Parameters Modules::weights(const std::string& name, const Shape& shape) {
  const Shape columns = shape.rank() == 3 ? Shape{shape[0], shape[1]} : Shape{shape[0]};
  return {tensor(name + ".weight", shape),
          has(name + ".bias") ? tensor(name + ".bias", columns) : ir::Value()};
}

void Modules::require_biases(const std::string& prefix,
                             std::initializer_list<std::string_view> modules) const {
  for (const std::string_view module : modules) {
    if (const auto name = formatted("{}{}.bias", prefix, module); !has(name)) {
      fail(ErrorCode::InvalidFile, "there is no tensor {}", name);
    }
  }
}

void Modules::split(const std::string& name, std::initializer_list<Part> parts) {
  size_t columns = 0;
  for (const Part& part : parts) {
    columns = checked_add(columns, part.columns);
  }
  const auto split_tensor = [&](const std::string& kind, const Shape& shape) {
    const quant::StoredTensor whole = stored(name + kind, shape);
    tensors_.erase(name + kind);
    size_t first = 0;
    for (const Part& part : parts) {
      if (!tensors_.emplace(part.name + kind, quant::slice(whole, first, part.columns)).second) {
        fail(ErrorCode::InvalidFile, "tensor {0}{2} repeats a part of {1}{2}", part.name, name,
             kind);
      }
      first += part.columns;
    }
  };
  split_tensor(".weight", {columns, config_.hidden});
  if (has(name + ".bias")) {
    split_tensor(".bias", {columns});
  }
}

ir::Value Modules::project(ir::Value x, const std::string& name, size_t columns, size_t segments) {
  return linear(x, weights(name, {columns, x.shape().back()}), segments);
}

ir::Value Modules::rms_norm(ir::Value x, const std::string& name) {
  return ir::rms_norm(x, weights(name, {x.shape().back()}), config_.norm_epsilon);
}

ir::Value Modules::rms_norm(ir::Value x) const {
  return ir::rms_norm(x, {}, config_.norm_epsilon);
}

ir::Value Modules::layer_norm(ir::Value x, const std::string& name) {
  return ir::layer_norm(x, weights(name, {x.shape().back()}), config_.norm_epsilon);
}

ir::Value Modules::embed(ir::Value indices, const std::string& name, size_t rows) {
  return embedding(weights(name, {rows, config_.hidden}).weight, indices);
}

ir::Value Modules::scalar(double value) const {
  return ir::scalar(graph_, DType::F32, value);
}

void Modules::check_all_used() const {
  for (const auto& [key, value] : neutral_settings) {
    settings_.require_unless_read(key, value);
  }
  if (config_.window != 0) {
    settings_.require_unless_read("attention.sliding_window", 0);
  }
  for (const auto& entry : tensors_) {
    if (!used_.contains(entry.first)) {
      fail(ErrorCode::Unsupported, "tensor {} has no place in the {} architecture as it is known",
           containers::printable(entry.first), config_.architecture);
    }
  }
}

}  // namespace idaten::models
