// The element types that values have while a graph runs. How weights are stored is quant::Format.
#pragma once

#include <cstddef>
#include <string_view>

namespace idaten {

enum class DType { F32, F16, I32 };

constexpr size_t size_of(DType dtype) {
  return dtype == DType::F16 ? 2 : 4;
}

constexpr std::string_view name_of(DType dtype) {
  switch (dtype) {
    case DType::F32:
      return "f32";
    case DType::F16:
      return "f16";
    case DType::I32:
      return "i32";
  }
  return {};
}

}  // namespace idaten
