// The import of folders that are laid out like Llama's, whole or in steps.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "models/folder_import.h"

namespace idaten::models {

// The sizes that Config has, but for the width of an MLP that config.json does not give. Returns
// the head size.
uint32_t import_sizes(const FolderConfig& config, FolderImport& import);

// Renames the tensors, by `own` where it applies and otherwise as Llama's, and drops what a
// multimodal checkpoint has for images and sound.
void import_tensors(FolderImport& import, std::span<const Renaming> own = {});

// Both of those, RoPE, the MLP's biases and the output head, for SiLU and layers that all attend in
// full. Returns the head size.
uint32_t import_like_llama(const FolderConfig& config, FolderImport& import,
                           std::span<const Renaming> own = {});

// Insists on biases in all four projections exactly if attention_bias is set.
void check_attention_biases(const FolderConfig& config, const FolderImport& import);

// A folder turns element i of a head with i + head_size / 2. For RopePairs::Adjacent, GGUF reorders
// the rows of Q and K so that the two are neighbours.
void interleave_rotated_rows(FolderImport& import, size_t head_size);

// Whether each layer has this type in layer_types, where the others must be "full_attention". Empty
// if there is no such list.
std::vector<bool> layers_of_type(const FolderConfig& config, std::string_view type);
// Marks all layers but every nth, where `key` gives n. The tensors have been renamed.
std::vector<bool> all_layers_but_every(const FolderConfig& config, FolderImport& import,
                                       const std::string& key, uint32_t fallback);

}  // namespace idaten::models
