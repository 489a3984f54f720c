// The list of model families.
#pragma once

#include <filesystem>
#include <string_view>

#include "ir/builder.h"

namespace idaten::models {

class Decoder;
class FolderConfig;
class FolderImport;

struct Family {
  std::string_view architecture;  // As GGUF's general.architecture has it.
  std::string_view model_type;    // As config.json has it.
  // Restates a Hugging Face folder in GGUF's terms.
  void (*import)(const FolderConfig& config, FolderImport& import);
  // Returns the logits of every token. Null for an encoder; see bert.h.
  ir::Value (*build)(Decoder& decoder);
};

extern const Family bert;
extern const Family distilbert;
extern const Family gemma3;
extern const Family gemma3_text;
extern const Family gemma4;
extern const Family gemma4_text;
extern const Family gemma4_unified;
extern const Family gemma4_unified_text;
extern const Family gpt2;
extern const Family gpt_oss;
extern const Family llama;
extern const Family minicpm;
extern const Family mistral;
extern const Family mixtral;
extern const Family phi3;
extern const Family qwen2;
extern const Family qwen3;
extern const Family qwen3_moe;
extern const Family qwen35;
extern const Family qwen35_moe;
extern const Family qwen35_moe_text_only;
extern const Family qwen35_text_only;
extern const Family smollm3;

// Both throw Unsupported, listing the known names.
const Family& family_for_architecture(std::string_view architecture);
const Family& family_for_folder(const FolderConfig& config);

// Throws Unsupported unless a folder's config.json names a known family. It needs no other file.
void check_model_type(const std::filesystem::path& config);
bool is_encoder(const std::filesystem::path& config);

}  // namespace idaten::models
