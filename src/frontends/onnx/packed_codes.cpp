#include "frontends/onnx/packed_codes.h"

namespace idaten::frontends::onnx {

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

}  // namespace idaten::frontends::onnx
