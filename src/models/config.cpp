#include "models/config.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "containers/checks.h"
#include "models/family.h"

namespace idaten::models {
namespace {

// The keys under one architecture's prefix. One without a fallback is required.
class Keys {
 public:
  Keys(const containers::Metadata& metadata, const std::string& architecture)
      : metadata_(metadata), prefix_(architecture + ".") {}

  std::optional<uint64_t> count(const std::string& key) const {
    return metadata_.count(prefix_ + key);
  }
  std::optional<double> number(const std::string& key) const {
    return metadata_.number(prefix_ + key);
  }
  std::optional<bool> flag(const std::string& key) const { return metadata_.flag(prefix_ + key); }
  std::optional<std::string> text(const std::string& key) const {
    return metadata_.text(prefix_ + key);
  }

  size_t size(const std::string& key, std::optional<size_t> fallback = {}) const {
    const double value = positive(key, fallback);
    if (value != std::floor(value) || value > INT32_MAX) {
      fail(ErrorCode::InvalidFile, "{}{} is {}, which is not a usable size", prefix_, key, value);
    }
    return static_cast<size_t>(value);
  }

  double positive(const std::string& key, std::optional<double> fallback = {}) const {
    const std::optional<double> value = number(key) ? number(key) : fallback;
    if (!value) {
      fail(ErrorCode::InvalidFile, "the setting {}{} is missing", prefix_, key);
    }
    if (!std::isfinite(*value) || *value <= 0) {
      fail(ErrorCode::InvalidFile, "{}{} is {}; it must be positive", prefix_, key, *value);
    }
    return *value;
  }

  void require(const std::string& key, double supported) const {
    if (number(key).value_or(supported) != supported) {
      fail(ErrorCode::Unsupported, "{}{} is {}; only {} is supported", prefix_, key, *number(key),
           supported);
    }
  }

  void require_multiple(const std::string& key, const std::string& divisor_key) const {
    if (size(key) % size(divisor_key, 1) != 0) {
      fail(ErrorCode::InvalidFile, "{0}{1} ({2}) is not a multiple of {0}{3} ({4})", prefix_, key,
           size(key), divisor_key, size(divisor_key));
    }
  }

 private:
  const containers::Metadata& metadata_;
  std::string prefix_;
};

RopeConfig read_rope(const Keys& keys, size_t context) {
  RopeConfig rope = {.base = keys.positive("rope.freq_base", 10000),
                     .magnitude = keys.positive("rope.scaling.attn_factor", 1)};
  const std::string type = keys.text("rope.scaling.type").value_or("linear");
  if (type == "none") {
    return rope;
  }
  if (type != "linear" && type != "yarn") {
    fail(ErrorCode::Unsupported, "the RoPE scaling \"{}\" is not supported",
         containers::printable(type));
  }
  // Some files give a factor of 0 to mean that there is none.
  for (const std::string key : {"rope.scale_linear", "rope.scaling.factor"}) {
    rope.factor = keys.number(key).value_or(0) == 0 ? rope.factor : keys.positive(key);
  }
  if (type == "yarn") {
    keys.require("rope.scaling.yarn_log_multiplier", 0);
    // To llama.cpp a negative one means the default.
    if (!(keys.number("rope.scaling.yarn_ext_factor").value_or(1) < 0)) {
      keys.require("rope.scaling.yarn_ext_factor", 1);
    }
    rope.yarn = {.original_context = keys.positive("rope.scaling.original_context_length", context),
                 .beta_fast = keys.positive("rope.scaling.yarn_beta_fast", 32),
                 .beta_slow = keys.positive("rope.scaling.yarn_beta_slow", 1)};
    // This is the attention_factor of config.json, which replaces the usual magnitude.
    rope.magnitude *= keys.positive("rope.scaling.yarn_attn_factor", yarn_magnitude(rope.factor));
  }
  return rope;
}

// A model with YaRN may declare the context that it had before it was stretched.
size_t stretched_context(size_t declared, const RopeConfig& rope) {
  const double stretched = rope.yarn ? rope.factor * rope.yarn->original_context : 0;
  return static_cast<size_t>(std::min<double>(std::max<double>(declared, stretched), max_context));
}

// Other architectures keep their window to some layers, and GGUF does not say which.
size_t read_window(const Keys& keys, const Config& config) {
  const size_t window = keys.count("attention.sliding_window").value_or(0);
  if (config.architecture == llama.architecture) {
    return window;
  }
  if (window != 0 && window < config.context) {
    fail(ErrorCode::Unsupported,
         "{}.attention.sliding_window is {}, in a context of {}; only llama may have a window",
         config.architecture, window, config.context);
  }
  return 0;
}

void refuse_other_attention(const Keys& keys, const Config& config) {
  if (!keys.flag("attention.causal").value_or(true)) {
    fail(ErrorCode::Unsupported, "{}.attention.causal is false; only causal attention is supported",
         config.architecture);
  }
  // Zero means the usual scale, which a file can otherwise hold only rounded.
  const double usual = 1 / std::sqrt(static_cast<double>(config.head_size));
  if (const double scale = keys.number("attention.scale").value_or(0);
      scale != 0 && !(std::abs(scale / usual - 1) < 1e-6)) {
    keys.require("attention.scale", usual);
  }
}

}  // namespace

Config read_config(const Checkpoint& checkpoint) {
  Config config{};
  config.architecture =
      family_for_architecture(checkpoint.metadata.text("general.architecture").value_or(""))
          .architecture;
  const auto embedding = checkpoint.tensors.find("token_embd.weight");
  if (embedding == checkpoint.tensors.end() || embedding->second.rows() == 0) {
    fail(ErrorCode::InvalidFile, "there is no tensor token_embd.weight{}",
         checkpoint.tensors.empty() ? ": the file holds no weights" : "");
  }
  config.vocabulary = embedding->second.rows();

  const Keys keys(checkpoint.metadata, config.architecture);
  config.layers = keys.size("block_count");
  config.hidden = keys.size("embedding_length");
  config.feed_forward = keys.size("feed_forward_length");
  config.heads = keys.size("attention.head_count");
  config.kv_heads = keys.size("attention.head_count_kv", config.heads);
  keys.require_multiple("attention.head_count", "attention.head_count_kv");
  if (!keys.number("attention.key_length")) {
    keys.require_multiple("embedding_length", "attention.head_count");
  }
  config.head_size = keys.size("attention.key_length", config.hidden / config.heads);
  config.norm_epsilon = static_cast<float>(keys.positive(
      "attention.layer_norm_rms_epsilon", keys.number("attention.layer_norm_epsilon")));
  const size_t declared_context = keys.size("context_length");
  config.rope = read_rope(keys, declared_context);
  config.context = stretched_context(declared_context, config.rope);
  config.window = read_window(keys, config);

  refuse_other_attention(keys, config);
  keys.require("pooling_type", 0);
  keys.require("attention.value_length", config.head_size);
  keys.require("rope.dimension_count", config.head_size);
  keys.require("expert_count", 0);
  return config;
}

}  // namespace idaten::models
