// What Gemma 3 and Gemma 4 share. Most of their layers have a window, and a RoPE of their own.
#pragma once

#include <span>
#include <vector>

#include "models/decoder.h"
#include "models/folder_import.h"

namespace idaten::models {

// Unless a model says otherwise, every sixth layer attends in full.
inline constexpr uint32_t gemma_period = 6;

ir::Value gemma_embedding(Decoder& d);
// The last norm and the head, with the soft cap if there is one.
ir::Value gemma_logits(Decoder& d, ir::Value x);

// The sizes, the tensors and the logits' settings. `text` is the part of `config` that describes
// the language model. Returns the head size.
uint32_t import_gemma(const FolderConfig& config, const FolderConfig& text, FolderImport& import,
                      std::span<const Renaming> own = {});

// Whether each layer has a window.
std::vector<bool> gemma_layer_kinds(const FolderConfig& text, FolderImport& import);

struct GemmaHeadSizes {
  uint32_t full;
  uint32_t windowed;
};

// The window, the layers that have it, and both kinds' RoPE.
void import_gemma_attention(const FolderConfig& text, FolderImport& import,
                            const std::vector<bool>& windowed, GemmaHeadSizes head_sizes);

}  // namespace idaten::models
