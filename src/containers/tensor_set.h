// What a weights file holds, whatever its container.
#pragma once

#include <map>
#include <string>

#include "containers/metadata.h"
#include "quant/stored_tensor.h"

namespace idaten::containers {

using TensorMap = std::map<std::string, quant::StoredTensor, std::less<>>;

struct TensorSet {
  Metadata metadata;
  TensorMap tensors;  // Shapes are outermost first: the reverse of the order in a GGUF file.
};

}  // namespace idaten::containers
