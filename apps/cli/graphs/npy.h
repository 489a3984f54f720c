// NumPy's .npy files, of one array each.
#pragma once

#include <filesystem>

#include "ir/tensor.h"

namespace idaten::cli {

// Reads versions 1 to 3, in either byte order and either axis order.
ir::Literal read_npy(const std::filesystem::path& path);

// The file appears whole or not at all.
void write_npy(const std::filesystem::path& path, const ir::TensorView& tensor);

}  // namespace idaten::cli
