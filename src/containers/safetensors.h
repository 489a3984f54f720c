// Reads the safetensors weights of a Hugging Face model folder.
#pragma once

#include <filesystem>

#include "containers/tensor_set.h"

namespace idaten::containers {

// Reads model.safetensors, or else the shards that model.safetensors.index.json names. The tensors
// keep their files open and read their data on demand. Attention masks that old checkpoints store
// as bool or uint8 are left out.
TensorMap read_safetensors(const std::filesystem::path& folder);

}  // namespace idaten::containers
