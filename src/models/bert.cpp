// BERT and DistilBERT: learned positions, attention in both directions, and a norm after each sum.
#include "models/bert.h"

#include <array>
#include <cmath>

#include "base/error.h"
#include "models/blocks.h"
#include "models/embedding_config.h"
#include "models/family.h"
#include "models/folder_import.h"
#include "models/modules.h"

namespace idaten::models {
namespace {

using ir::Value;

constexpr const char* token_types = "token_types.weight";

Value encoder_layer(Modules& m, const std::string& name, Value x, Value offsets) {
  const Config& config = m.config();
  const size_t width = config.hidden;
  split_fused_heads(m, name, width, width);
  m.require_biases(name, {"attn_q", "attn_k", "attn_v", "attn_output", "attn_output_norm", "ffn_up",
                          "ffn_down", "layer_output_norm"});
  const auto heads = [&](const char* module) {
    return reshape_rows(m.project(x, name + module, width), {config.heads, width / config.heads});
  };
  const ir::TextAttention attention = {1 / std::sqrt(static_cast<float>(config.head_size)),
                                       config.context};
  Value h = ir::apply(attention, {heads("attn_q"), heads("attn_k"), heads("attn_v"), offsets});
  h = m.project(reshape_rows(h, {width}), name + "attn_output", width);
  x = m.layer_norm(x + h, name + "attn_output_norm");

  h = unary(UnaryKind::Gelu, m.project(x, name + "ffn_up", config.feed_forward));
  return m.layer_norm(x + m.project(h, name + "ffn_down", width), name + "layer_output_norm");
}

size_t rows_in(const Checkpoint& checkpoint, const std::string& name) {
  const auto found = checkpoint.tensors.find(name);
  return found == checkpoint.tensors.end() ? 0 : found->second.rows();
}

Value relevance(Modules& m, const Checkpoint& checkpoint, Value first_tokens) {
  if (const size_t labels = rows_in(checkpoint, "cls.output.weight"); labels > 1) {
    fail(ErrorCode::Unsupported, "the classifier has {} labels; a reranker has one", labels);
  }
  if (rows_in(checkpoint, token_types) < 2) {
    fail(ErrorCode::Unsupported, "a reranker without two token types is not supported");
  }
  m.require_biases("", {"cls", "cls.output"});
  const Value pooled = unary(UnaryKind::Tanh, m.project(first_tokens, "cls", m.config().hidden));
  return m.project(pooled, "cls.output", 1);
}

void check_encoder_settings(const Settings& settings, const Config& config) {
  if (settings.flag("attention.causal").value_or(false)) {
    fail(ErrorCode::Unsupported, "{} is true, which an encoder's is not",
         settings.name("attention.causal"));
  }
  settings.require_multiple("embedding_length", "attention.head_count");
  settings.require("attention.head_count_kv", static_cast<double>(config.heads));
  settings.require("attention.key_length", static_cast<double>(config.hidden) / config.heads);
}

constexpr auto bert_renamings = std::to_array<Renaming>({
    {"embeddings.word_embeddings", "token_embd"},
    {"embeddings.position_embeddings", "position_embd"},
    {"embeddings.token_type_embeddings", "token_types"},
    {"embeddings.LayerNorm", "token_embd_norm"},
    {"embeddings.position_ids", ""},
    {"encoder.layer.#.attention.self.query", "blk.#.attn_q"},
    {"encoder.layer.#.attention.self.key", "blk.#.attn_k"},
    {"encoder.layer.#.attention.self.value", "blk.#.attn_v"},
    {"encoder.layer.#.attention.output.dense", "blk.#.attn_output"},
    {"encoder.layer.#.attention.output.LayerNorm", "blk.#.attn_output_norm"},
    {"encoder.layer.#.intermediate.dense", "blk.#.ffn_up"},
    {"encoder.layer.#.output.dense", "blk.#.ffn_down"},
    {"encoder.layer.#.output.LayerNorm", "blk.#.layer_output_norm"},
    {"pooler.dense", "cls"},
    {"classifier", "cls.output"},
});

constexpr auto distilbert_renamings = std::to_array<Renaming>({
    {"embeddings.word_embeddings", "token_embd"},
    {"embeddings.position_embeddings", "position_embd"},
    {"embeddings.LayerNorm", "token_embd_norm"},
    {"transformer.layer.#.attention.q_lin", "blk.#.attn_q"},
    {"transformer.layer.#.attention.k_lin", "blk.#.attn_k"},
    {"transformer.layer.#.attention.v_lin", "blk.#.attn_v"},
    {"transformer.layer.#.attention.out_lin", "blk.#.attn_output"},
    {"transformer.layer.#.sa_layer_norm", "blk.#.attn_output_norm"},
    {"transformer.layer.#.ffn.lin1", "blk.#.ffn_up"},
    {"transformer.layer.#.ffn.lin2", "blk.#.ffn_down"},
    {"transformer.layer.#.output_layer_norm", "blk.#.layer_output_norm"},
});

// What config.json calls the sizes.
struct EncoderKeys {
  const char* layers;
  const char* hidden;
  const char* feed_forward;
  const char* heads;
  const char* activation;
};

void import_encoder_sizes(const FolderConfig& config, const EncoderKeys& keys,
                          FolderImport& import) {
  config.require<std::string>(keys.activation, "gelu");
  config.require_multiple(keys.hidden, keys.heads);
  import.set_count("block_count", config.get<uint32_t>(keys.layers));
  import.set_count("embedding_length", config.get<uint32_t>(keys.hidden));
  import.set_count("feed_forward_length", config.get<uint32_t>(keys.feed_forward));
  import.set_count("attention.head_count", config.get<uint32_t>(keys.heads));
  import.set_count("context_length", config.get("max_position_embeddings", 512U));
  import.set("attention.causal", false);
}

// The first checkpoints call a norm's weight gamma, and its bias beta.
void rename_old_norms(containers::TensorMap& tensors) {
  containers::TensorMap modern;
  for (auto& [name, tensor] : tensors) {
    const std::string module = name.substr(0, name.rfind('.'));
    modern[name.ends_with(".gamma")  ? module + ".weight"
           : name.ends_with(".beta") ? module + ".bias"
                                     : name] = std::move(tensor);
  }
  tensors = std::move(modern);
}

void import_bert(const FolderConfig& config, FolderImport& import) {
  import_encoder_sizes(config,
                       {"num_hidden_layers", "hidden_size", "intermediate_size",
                        "num_attention_heads", "hidden_act"},
                       import);
  config.require<std::string>("position_embedding_type", "absolute");
  config.require("is_decoder", false);
  import.set_number("attention.layer_norm_epsilon", config.get("layer_norm_eps", 1e-12));
  import.drop("cls.");  // The heads of pre-training.
  import.rename({"bert."}, bert_renamings);
  rename_old_norms(import.tensors());
  if (import.kind() != ModelKind::Reranker) {
    import.tensors().erase("cls.weight");
    import.tensors().erase("cls.bias");
  }
}

void import_distilbert(const FolderConfig& config, FolderImport& import) {
  if (import.kind() == ModelKind::Reranker) {
    fail(ErrorCode::Unsupported, "DistilBertForSequenceClassification is not supported");
  }
  import_encoder_sizes(config, {"n_layers", "dim", "hidden_dim", "n_heads", "activation"}, import);
  import.set_number("attention.layer_norm_epsilon", 1e-12);
  import.drop("vocab_");  // The head of pre-training.
  import.rename({"distilbert."}, distilbert_renamings);
  rename_old_norms(import.tensors());
}

}  // namespace

ir::Graph build_encoder_graph(const Checkpoint& checkpoint, const Config& config) {
  ir::Graph graph;
  Modules m(checkpoint, config, graph);
  check_encoder_settings(m.settings(), config);
  const auto input = [&](const char* name) {
    return ir::input(graph, name, DType::I32, {dynamic});
  };
  const std::array inputs = {input("tokens"), input("positions"), input("parts"), input("offsets"),
                             input("rows")};

  Value x = m.embed(inputs[EncoderInput::Tokens], "token_embd", config.vocabulary);
  if (m.has(token_types)) {
    x = x + m.embed(inputs[EncoderInput::Parts], "token_types", rows_in(checkpoint, token_types));
  }
  x = x + m.embed(inputs[EncoderInput::Positions], "position_embd", config.context);
  m.require_biases("", {"token_embd_norm"});
  x = m.layer_norm(x, "token_embd_norm");
  for (size_t index = 0; index < config.layers; ++index) {
    x = encoder_layer(m, layer_prefix(index), x, inputs[EncoderInput::Offsets]);
  }
  x = take_rows(x, inputs[EncoderInput::Rows]);
  const bool ranks = m.settings().count("pooling_type") == static_cast<uint64_t>(Pooling::Rank);
  graph.add_output((ranks ? relevance(m, checkpoint, x) : x).id);
  m.check_all_used();
  return graph;
}

extern const Family bert = {bert_architecture, "bert", import_bert, nullptr};
extern const Family distilbert = {bert_architecture, "distilbert", import_distilbert, nullptr};

}  // namespace idaten::models
