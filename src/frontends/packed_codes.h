// Integers of 2, 4 or 8 bits that share bytes, the first in the lowest bits.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <span>

#include "ir/tensor.h"

namespace idaten::frontends {

// Gives each code a byte, as i8 or u8. There are enough packed bytes for the type's elements.
ir::Literal unpack_codes(std::span<const std::byte> packed, size_t bits,
                         const ir::TensorType& type);

// Packs a matrix of i8 or u8, one column after another.
std::shared_ptr<const ir::Literal> pack_columns(const ir::Literal& matrix, size_t bits);

// As CodedMatrix::read.
std::function<void(size_t, size_t, std::byte*)> reader_of(
    std::shared_ptr<const ir::Literal> packed);

}  // namespace idaten::frontends
