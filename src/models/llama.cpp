// Llama, and the families that differ from it in a detail: Mistral, Qwen2 and Qwen3. Biases are
// used wherever a checkpoint holds them.
#include <array>

#include "base/error.h"
#include "models/decoder.h"
#include "models/family.h"
#include "models/folder_import.h"

namespace idaten::models {
namespace {

using ir::Value;

struct Variant {
  RopePairs pairs;
  bool normalises_heads = false;
  bool needs_qkv_biases = false;
};

Value layer(Decoder& d, const Variant& variant, const std::string& name, Value x) {
  const Config& config = d.config();
  if (variant.needs_qkv_biases) {
    d.require_biases(name, {"attn_q", "attn_k", "attn_v"});
  }
  Value h = d.rms_norm(x, name + "attn_norm");
  Value q = d.heads(d.project(h, name + "attn_q", config.heads * config.head_size));
  Value k = d.heads(d.project(h, name + "attn_k", config.kv_heads * config.head_size));
  const Value v = d.heads(d.project(h, name + "attn_v", config.kv_heads * config.head_size));
  if (variant.normalises_heads) {
    q = d.rms_norm(q, name + "attn_q_norm");
    k = d.rms_norm(k, name + "attn_k_norm");
  }
  q = d.rope(q, variant.pairs);
  k = d.rope(k, variant.pairs);
  x = x + d.project(d.attention(q, k, v), name + "attn_output", config.hidden, config.heads);

  h = d.rms_norm(x, name + "ffn_norm");
  const Value gate = silu(d.project(h, name + "ffn_gate", config.feed_forward));
  const Value up = d.project(h, name + "ffn_up", config.feed_forward);
  return x + d.project(gate * up, name + "ffn_down", config.hidden, mlp_segments);
}

template <Variant Details>
Value build(Decoder& d) {
  Value x = d.embed(d.tokens(), "token_embd", d.config().vocabulary);
  for (size_t index = 0; index < d.config().layers; ++index) {
    x = layer(d, Details, formatted("blk.{}.", index), x);
  }
  return d.logits(d.rms_norm(x, "output_norm"));
}

constexpr auto renamings = std::to_array<Renaming>({
    {"embed_tokens", "token_embd"},
    {"layers.#.input_layernorm", "blk.#.attn_norm"},
    {"layers.#.self_attn.q_proj", "blk.#.attn_q"},
    {"layers.#.self_attn.k_proj", "blk.#.attn_k"},
    {"layers.#.self_attn.v_proj", "blk.#.attn_v"},
    {"layers.#.self_attn.q_norm", "blk.#.attn_q_norm"},
    {"layers.#.self_attn.k_norm", "blk.#.attn_k_norm"},
    {"layers.#.self_attn.o_proj", "blk.#.attn_output"},
    {"layers.#.self_attn.rotary_emb", ""},
    {"layers.#.post_attention_layernorm", "blk.#.ffn_norm"},
    {"layers.#.mlp.gate_proj", "blk.#.ffn_gate"},
    {"layers.#.mlp.up_proj", "blk.#.ffn_up"},
    {"layers.#.mlp.down_proj", "blk.#.ffn_down"},
    {"norm", "output_norm"},
    {"lm_head", "output"},
});

// Returns the head size.
uint32_t import_common(const FolderConfig& config, FolderImport& import) {
  const auto hidden = config.get<uint32_t>("hidden_size");
  const auto heads = config.get<uint32_t>("num_attention_heads");
  const auto head_size = config.get("head_dim", hidden / std::max(heads, 1U));
  config.require<std::string>("hidden_act", "silu");
  config.require_multiple("num_attention_heads", "num_key_value_heads");
  if (!config.find<uint32_t>("head_dim")) {
    config.require_multiple("hidden_size", "num_attention_heads");
  }
  for (size_t index = 0; config.mentions(formatted("layer_types/{}", index)); ++index) {
    config.require<std::string>(formatted("layer_types/{}", index), "full_attention");
  }
  import.set_count("block_count", config.get<uint32_t>("num_hidden_layers"));
  import.set_count("embedding_length", hidden);
  import.set_count("feed_forward_length", config.get<uint32_t>("intermediate_size"));
  import.set_count("attention.head_count", heads);
  import.set_count("attention.head_count_kv", config.get("num_key_value_heads", heads));
  import.set_count("attention.key_length", head_size);
  import.set_count("attention.value_length", head_size);
  import.set_number("attention.layer_norm_rms_epsilon", config.get("rms_norm_eps", 1e-6));
  import.import_rope(config, config.get<uint32_t>("max_position_embeddings"), head_size);
  import.rename("model.", renamings);
  import.check_biases(config, "mlp_bias", {"ffn_gate", "ffn_up", "ffn_down"});
  import.tie_output(config.get("tie_word_embeddings", false));
  return head_size;
}

void check_attention_biases(const FolderConfig& config, const FolderImport& import) {
  import.check_biases(config, "attention_bias", {"attn_q", "attn_k", "attn_v", "attn_output"});
}

// Zero for none. Null turns the window off, and so does a list of layers that all attend in full;
// silence leaves the default of transformers.
uint32_t window_of(const FolderConfig& config) {
  const uint32_t fallback = config.mentions("sliding_window") ? 0 : 4096;
  return config.mentions("layer_types/0") ? 0 : config.get("sliding_window", fallback);
}

void import_qwen2(const FolderConfig& config, FolderImport& import) {
  import_common(config, import);
  // Qwen's window covers the layers from max_window_layers on.
  if (config.get("use_sliding_window", false) && window_of(config) != 0 &&
      config.get("max_window_layers", 28U) < config.get<uint32_t>("num_hidden_layers")) {
    if (window_of(config) < config.get<uint32_t>("max_position_embeddings")) {
      config.require("use_sliding_window", false);
    }
    // It can still matter in a context that YaRN stretches, which read_config knows.
    import.set_count("attention.sliding_window", window_of(config));
  }
}

void import_qwen3(const FolderConfig& config, FolderImport& import) {
  import_qwen2(config, import);
  check_attention_biases(config, import);
}

// A folder turns element i of a head with i + head_size / 2. For Llama, GGUF reorders the rows of
// Q and K so that the two are neighbours.
void import_llama(const FolderConfig& config, FolderImport& import) {
  const size_t head_size = import_common(config, import);
  check_attention_biases(config, import);
  const auto interleave = [=](const quant::StoredTensor& tensor) {
    return quant::permute(tensor, [=](size_t row) {
      const size_t index = row % head_size;
      return row - index + index / 2 + index % 2 * (head_size / 2);
    });
  };
  import.transform("attn_q.", interleave);
  import.transform("attn_k.", interleave);
}

void import_mistral(const FolderConfig& config, FolderImport& import) {
  import_llama(config, import);
  if (const uint32_t window = window_of(config); window != 0) {
    import.set_count("attention.sliding_window", window);
  }
}

constexpr Variant qwen2_details = {.pairs = RopePairs::Halves, .needs_qkv_biases = true};
constexpr Variant qwen3_details = {.pairs = RopePairs::Halves, .normalises_heads = true};

}  // namespace

const Family llama = {"llama", "llama", import_llama, build<Variant{RopePairs::Adjacent}>};
const Family mistral = {"llama", "mistral", import_mistral, llama.build};
const Family qwen2 = {"qwen2", "qwen2", import_qwen2, build<qwen2_details>};
const Family qwen3 = {"qwen3", "qwen3", import_qwen3, build<qwen3_details>};

}  // namespace idaten::models
