// Integers of 2, 4 or 8 bits that share bytes, the first in the lowest bits.
#pragma once

#include <cstddef>
#include <span>

#include "ir/tensor.h"

namespace idaten::frontends::onnx {

// Gives each code a byte, as i8 or u8. There are enough packed bytes for the type's elements.
ir::Literal unpack_codes(std::span<const std::byte> packed, size_t bits,
                         const ir::TensorType& type);

}  // namespace idaten::frontends::onnx
