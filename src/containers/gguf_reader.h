// Reads GGUF files of versions 2 and 3.
#pragma once

#include <filesystem>
#include <string_view>

#include "containers/tensor_set.h"

namespace idaten::containers {

// Reads the header and checks it against the file; the tensors keep the file open and read their
// data on demand. Any shard of a split model stands for all of it. Every error starts with the
// path of the file at fault.
TensorSet read_gguf(const std::filesystem::path& path);

// Stops before the tensors, so it works whatever their types are.
Metadata read_gguf_metadata(const std::filesystem::path& path);

// Judges by the first bytes alone.
bool is_gguf(const File& file);

// For a folder that lacks the file `missing`: throws, naming a GGUF file in it, if there is one.
void reject_gguf_folder(const std::filesystem::path& folder, std::string_view missing);

}  // namespace idaten::containers
