// Reads the safetensors weights of a Hugging Face model folder.
#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <string_view>

#include "containers/tensor_set.h"

namespace idaten::containers {

inline constexpr std::string_view safetensors_file = "model.safetensors";
inline constexpr std::string_view safetensors_index = "model.safetensors.index.json";

// Whether a folder has this file. A dangling link counts, so that opening it reports which file is
// missing.
bool is_present(const std::filesystem::path& path);

// Reads the one file, or else the shards that the index names. The tensors keep their files open
// and read their data on demand. The attention masks and lists of positions that old checkpoints
// store as integers are left out, and the two halves of an MXFP4 tensor become one.
TensorMap read_safetensors(const std::filesystem::path& folder);

// The files that an index names, relative to its folder and certain to be inside it.
std::set<std::string> read_shard_names(const std::filesystem::path& index);

}  // namespace idaten::containers
