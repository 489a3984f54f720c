// Copying between any two layouts of one shape.
#pragma once

#include "ir/layout.h"
#include "ir/tensor.h"

namespace idaten::reference {

// The pointers are to the first elements. It neither throws nor allocates.
void strided_copy(const ir::TensorType& type, const std::byte* from,
                  const ir::Strides& from_strides, std::byte* to, const ir::Strides& to_strides);

}  // namespace idaten::reference
