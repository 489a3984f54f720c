// MXFP4 in safetensors, which has no such type: NAME_blocks [..., blocks, 16] holds the codes as
// bytes, and NAME_scales [..., blocks] the exponents.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "containers/tensor_set.h"

namespace idaten::containers {

struct ByteTensor {
  Shape shape;
  std::shared_ptr<const File> file;
  uint64_t start;
};

using ByteTensors = std::map<std::string, ByteTensor>;

bool is_mxfp4_part(std::string_view name, std::string_view dtype);

// Adds each pair as the tensor NAME. Throws InvalidFile for a part whose partner is missing or has
// another shape.
void add_mxfp4_pairs(const ByteTensors& parts, TensorMap& tensors);

}  // namespace idaten::containers
