// The names and sizes of the element types.
#pragma once

#include <array>
#include <cstddef>
#include <string_view>

#include "base/dtype_id.h"

namespace idaten {

struct DTypeInfo {
  std::string_view name;
  size_t size;
};

// In the order of the enumerators.
inline constexpr auto dtypes = std::to_array<DTypeInfo>({{"f32", 4},
                                                         {"f16", 2},
                                                         {"bf16", 2},
                                                         {"f64", 8},
                                                         {"i8", 1},
                                                         {"i16", 2},
                                                         {"i32", 4},
                                                         {"i64", 8},
                                                         {"u8", 1},
                                                         {"u16", 2},
                                                         {"u32", 4},
                                                         {"u64", 8},
                                                         {"bool", 1}});

constexpr size_t size_of(DType dtype) {
  return dtypes[static_cast<size_t>(dtype)].size;
}

constexpr std::string_view name_of(DType dtype) {
  return dtypes[static_cast<size_t>(dtype)].name;
}

constexpr bool is_float(DType dtype) {
  return dtype <= DType::F64;
}

constexpr bool is_integer(DType dtype) {
  return !is_float(dtype) && dtype != DType::Bool;
}

}  // namespace idaten
