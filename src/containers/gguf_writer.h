// Writes GGUF files of version 3.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>

#include "containers/tensor_set.h"

namespace idaten::containers {

// Streams each tensor in whole rows, a few tens of megabytes at a time. `progress` counts bytes of
// tensor data and may be empty. It and the tensors' `read` may throw: after any failure `path` is
// as it was, and nothing else is left behind.
void write_gguf(const std::filesystem::path& path, const TensorSet& contents,
                const std::function<void(uint64_t done, uint64_t total)>& progress);

}  // namespace idaten::containers
