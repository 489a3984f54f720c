// The gated delta-net that takes attention's place in most of Qwen3.5's layers.
#pragma once

#include <string>

#include "models/decoder.h"
#include "models/folder_import.h"

namespace idaten::models {

// From the normalised state to the result of ssm_out. `name` is the layer's prefix.
ir::Value gated_delta_net(Decoder& d, ir::Value h, const std::string& name);

// Writes the ssm.* settings, and restates the renamed tensors of every such layer.
void import_delta_nets(const FolderConfig& config, FolderImport& import);

}  // namespace idaten::models
