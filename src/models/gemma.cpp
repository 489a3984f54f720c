#include "models/gemma.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "base/error.h"
#include "models/llama_import.h"
#include "models/rope_import.h"

namespace idaten::models {
namespace {

constexpr auto gemma_renamings = std::to_array<Renaming>({
    {"layers.#.post_attention_layernorm", "blk.#.post_attention_norm"},
    {"layers.#.pre_feedforward_layernorm", "blk.#.ffn_norm"},
    {"layers.#.post_feedforward_layernorm", "blk.#.post_ffw_norm"},
});

}  // namespace

ir::Value gemma_embedding(Decoder& d) {
  const Config& config = d.config();
  return d.embed(d.tokens(), "token_embd", config.vocabulary) * d.scalar(std::sqrt(config.hidden));
}

ir::Value gemma_logits(Decoder& d, ir::Value x) {
  const ir::Value h = d.rms_norm(x, "output_norm");
  if (d.settings().number("final_logit_softcapping").value_or(0) == 0) {
    return d.logits(h);
  }
  // Ahead of the head, the division becomes part of the norm's weights.
  if (d.has("output.bias")) {
    fail(ErrorCode::Unsupported, "tensor output.bias is not supported under a soft cap");
  }
  const ir::Value cap = d.scalar(d.settings().positive("final_logit_softcapping"));
  return cap * unary(UnaryKind::Tanh, d.logits(h / cap));
}

uint32_t import_gemma(const FolderConfig& config, const FolderConfig& text, FolderImport& import,
                      std::span<const Renaming> own) {
  const uint32_t head_size = import_sizes(text, import);
  text.require<std::string>("hidden_activation", "gelu_pytorch_tanh");
  text.require_unset("attn_logit_softcapping");
  import.set_number("final_logit_softcapping", text.get("final_logit_softcapping", 0.0));
  std::vector<Renaming> all(own.begin(), own.end());
  all.insert(all.end(), gemma_renamings.begin(), gemma_renamings.end());
  import_tensors(import, all);
  check_attention_biases(text, import);
  import.tie_output(config.get("tie_word_embeddings", text.get("tie_word_embeddings", true)));
  return head_size;
}

std::vector<bool> gemma_layer_kinds(const FolderConfig& text, FolderImport& import) {
  return text.has("layer_types")
             ? layers_of_type(text, "sliding_attention")
             : all_layers_but_every(text, import, "sliding_window_pattern", gemma_period);
}

void import_gemma_attention(const FolderConfig& text, FolderImport& import,
                            const std::vector<bool>& windowed, GemmaHeadSizes head_sizes) {
  const bool has_window = std::count(windowed.begin(), windowed.end(), true) != 0;
  if (has_window && text.get<uint32_t>("sliding_window") == 0) {
    fail(ErrorCode::InvalidFile, "in config.json, {} is 0; it must be positive",
         text.name("sliding_window"));
  }
  import.set_count("attention.sliding_window", text.get("sliding_window", 0U));
  import.set("attention.sliding_window_pattern", windowed);

  // Some versions of transformers save this type beside the layers' own, where it has no effect.
  text.require<std::string>("rope_parameters/rope_type", "default");
  for (const std::string& kind : text.keys("rope_parameters")) {
    if (kind != "full_attention" && kind != "sliding_attention" && kind != "rope_type") {
      text.require_unset("rope_parameters/" + kind);
    }
  }
  import_rope(text, import,
              {.head_size = head_sizes.full,
               .sections = {"rope_scaling", "rope_parameters/full_attention"}});
  import_rope(text, import,
              {.head_size = head_sizes.windowed,
               .sections = {"rope_parameters/sliding_attention"},
               .base_key = "rope_local_base_freq",
               .suffix = windowed_suffix});
}

}  // namespace idaten::models
