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
    rope.yarn = {.original_context = keys.positive("rope.scaling.original_context_length", context),
                 .beta_fast = keys.positive("rope.scaling.yarn_beta_fast", 32),
                 .beta_slow = keys.positive("rope.scaling.yarn_beta_slow", 1)};
    rope.magnitude *= yarn_magnitude(rope.factor);
  }
  return rope;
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
  config.head_size = keys.size("attention.key_length", config.hidden / config.heads);
  config.context = std::min(keys.size("context_length"), max_context);
  config.window = keys.count("attention.sliding_window").value_or(0);
  config.norm_epsilon = static_cast<float>(keys.positive(
      "attention.layer_norm_rms_epsilon", keys.number("attention.layer_norm_epsilon")));
  config.rope = read_rope(keys, config.context);

  keys.require("attention.value_length", config.head_size);
  keys.require("rope.dimension_count", config.head_size);
  keys.require("expert_count", 0);
  return config;
}

}  // namespace idaten::models
