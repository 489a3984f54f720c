// The list of model families.
#pragma once

#include <filesystem>
#include <string_view>

#include "ir/builder.h"

namespace idaten::models {

class Decoder;
class FolderConfig;
class FolderImport;

// A family's file defines one, and family.cpp lists it.
struct Family {
  std::string_view architecture;  // As GGUF's general.architecture has it.
  std::string_view model_type;    // As config.json has it.
  // Restates a Hugging Face folder in GGUF's terms.
  void (*import)(const FolderConfig& config, FolderImport& import);
  // Returns the logits of every token. Null for an encoder; see bert.h.
  ir::Value (*build)(Decoder& decoder);
};

// Both throw Unsupported, listing the known names.
const Family& family_for_architecture(std::string_view architecture);
const Family& family_for_folder(const FolderConfig& config);

// Throws Unsupported unless a folder's config.json names a known family. It needs no other file.
void check_model_type(const std::filesystem::path& config);
bool is_encoder(const std::filesystem::path& config);

}  // namespace idaten::models
