// Reads GGUF files of versions 2 and 3.
#pragma once

#include <filesystem>

#include "containers/tensor_set.h"

namespace idaten::containers {

// Reads the header and checks it against the file; the tensors keep the file open and read their
// data on demand. Every error starts with the path.
TensorSet read_gguf(const std::filesystem::path& path);

// Stops before the tensors, so it works whatever their types are.
Metadata read_gguf_metadata(const std::filesystem::path& path);

}  // namespace idaten::containers
