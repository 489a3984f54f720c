#include "frontends/packed_codes.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace idaten::frontends {

ir::Literal unpack_codes(std::span<const std::byte> packed, size_t bits,
                         const ir::TensorType& type) {
  ir::Literal codes(type);
  const unsigned mask = (1U << bits) - 1;
  const unsigned sign = type.dtype == DType::I8 ? 1U << (bits - 1) : 0;
  size_t bit = 0;
  for (std::byte& code : codes.bytes) {
    const unsigned field = (std::to_integer<unsigned>(packed[bit / 8]) >> (bit % 8)) & mask;
    code = static_cast<std::byte>((field ^ sign) - sign);
    bit += bits;
  }
  return codes;
}

std::shared_ptr<const ir::Literal> pack_columns(const ir::Literal& matrix, size_t bits) {
  const Shape& shape = matrix.type.shape;
  auto packed = std::make_shared<ir::Literal>(
      ir::TensorType{DType::U8, {divide_up(shape.elements(), 8 / bits)}});
  const auto mask = static_cast<std::byte>((1U << bits) - 1);
  for (size_t column = 0, bit = 0; column < shape[1]; ++column) {
    for (size_t row = 0; row < shape[0]; ++row, bit += bits) {
      packed->bytes[bit / 8] |= (matrix.bytes[row * shape[1] + column] & mask) << (bit % 8);
    }
  }
  return packed;
}

std::function<void(size_t, size_t, std::byte*)> reader_of(
    std::shared_ptr<const ir::Literal> packed) {
  return [kept = std::move(packed)](size_t offset, size_t bytes, std::byte* out) {
    std::copy_n(kept->bytes.data() + offset, bytes, out);
  };
}

}  // namespace idaten::frontends
