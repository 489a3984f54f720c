#include "models/config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "base/error.h"
#include "models/bert.h"
#include "models/embedding_config.h"
#include "models/family.h"
#include "models/rope.h"
#include "models/settings.h"

namespace idaten::models {
namespace {

void read_sizes(const Settings& keys, Config& config) {
  // Layers that predict further tokens follow the model's own.
  const size_t blocks = keys.size("block_count");
  const uint64_t predictors = keys.count("nextn_predict_layers").value_or(0);
  if (predictors >= blocks) {
    fail(ErrorCode::InvalidFile, "{} is {}, of only {} layers", keys.name("nextn_predict_layers"),
         predictors, blocks);
  }
  config.layers = blocks - static_cast<size_t>(predictors);
  const size_t last = config.layers - 1;
  config.hidden = keys.size("embedding_length");
  if (keys.count("expert_count").value_or(0) == 0 ||
      keys.of_layer("feed_forward_length", last).value_or(0) != 0) {
    config.feed_forward = keys.size_of_layer("feed_forward_length", last);
  }
  config.heads = keys.size("attention.head_count");
  config.kv_heads = keys.size_of_layer("attention.head_count_kv", last, config.heads);
  keys.require_multiple("attention.head_count", "attention.head_count_kv", last);
  if (!keys.number("attention.key_length")) {
    keys.require_multiple("embedding_length", "attention.head_count");
  }
  config.head_size = keys.size("attention.key_length", config.hidden / config.heads);
}

void read_lengths(const Checkpoint& checkpoint, const Settings& keys, Config& config) {
  // A model with YaRN may declare the context that it had before it was stretched.
  const RopeConfig rope = read_rope(keys, config.head_size);
  const double stretched = rope.yarn ? rope.factor * rope.yarn->original_context : 0;
  config.context = static_cast<size_t>(
      std::min<double>(std::max<double>(keys.size("context_length"), stretched), max_context));

  const auto unless_whole = [&](uint64_t length) {
    return length < config.context ? static_cast<size_t>(length) : 0;
  };
  config.window = unless_whole(keys.count("attention.sliding_window").value_or(0));
  if (checkpoint.tensors.contains("rope_factors_long.weight")) {
    config.short_context =
        unless_whole(keys.size("rope.scaling.original_context_length", config.context));
  }
}

// As in transformers, an id that the model does not have is passed over.
void read_suppressed_tokens(const containers::Metadata& metadata, Config& config) {
  if (const auto* tokens = metadata.list<int32_t>(suppressed_tokens_key)) {
    for (const int32_t token : *tokens) {
      if (token >= 0 && std::cmp_less(token, config.vocabulary)) {
        config.suppressed_tokens.push_back(static_cast<size_t>(token));
      }
    }
  }
}

void refuse_other_attention(const Settings& keys, const Config& config) {
  if (config.architecture != bert_architecture && !keys.flag("attention.causal").value_or(true)) {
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

// These decoders end in their output head, so leaving that out gives the states to pool.
void refuse_other_pooling(const Settings& keys, const Config& config) {
  constexpr std::array<std::string_view, 4> poolable = {bert_architecture, "llama", "qwen2",
                                                        "qwen3"};
  const uint64_t pooling = keys.count("pooling_type").value_or(0);
  if (pooling != 0 && std::ranges::count(poolable, config.architecture) == 0) {
    fail(ErrorCode::Unsupported, "embeddings from {} ({}) are not supported", config.architecture,
         keys.name("pooling_type"));
  }
  // llama.cpp's converter gives a reranker none, and drops the pooler that its scores need.
  if (pooling == 0 && config.architecture == bert_architecture) {
    fail(ErrorCode::Unsupported,
         "the file has no {}; use the model's folder, or convert that with `idaten quantize`",
         keys.name("pooling_type"));
  }
  const bool ranks = pooling == static_cast<uint64_t>(Pooling::Rank);
  if (config.architecture != bert_architecture &&
      (ranks || pooling == static_cast<uint64_t>(Pooling::First))) {
    fail(ErrorCode::Unsupported, "{} is {}, but only an encoder can {}", keys.name("pooling_type"),
         pooling, ranks ? "rerank" : "pool its first token");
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

  const Settings keys(checkpoint.metadata, config.architecture);
  read_sizes(keys, config);
  read_lengths(checkpoint, keys, config);
  read_suppressed_tokens(checkpoint.metadata, config);
  config.norm_epsilon = static_cast<float>(keys.positive(
      "attention.layer_norm_rms_epsilon", keys.number("attention.layer_norm_epsilon")));

  refuse_other_attention(keys, config);
  refuse_other_pooling(keys, config);
  if (checkpoint.metadata.count("prism.hadamard.version")) {
    fail(ErrorCode::Unsupported,
         "prism.hadamard.version is set; rotated weights are not supported");
  }
  keys.require("attention.value_length", config.head_size);
  return config;
}

}  // namespace idaten::models
