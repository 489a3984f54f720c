// Restates config.json's RoPE settings, in either of the spellings that it has had.
#pragma once

#include <string>
#include <vector>

#include "models/folder_import.h"

namespace idaten::models {

struct RopeSource {
  uint32_t head_size;
  // Whether the family honours partial_rotary_factor, by turning only the start of a head.
  bool may_be_partial = false;
  // Where the parameters are, the first taking precedence, and the base if they lack one.
  std::vector<std::string> sections = {"rope_scaling", "rope_parameters"};
  std::string base_key = "rope_theta";
  std::string suffix;  // As in RopeConfig.
};

void import_rope(const FolderConfig& config, FolderImport& import, const RopeSource& source);

}  // namespace idaten::models
