// Elements of any DType, for code that is written once for all of them.
#pragma once

#include <cstdint>
#include <cstring>
#include <limits>
#include <type_traits>

#include "base/dtype.h"
#include "base/half.h"

namespace idaten {

// As static_cast, but defined for every value: a float saturates, and NaN becomes zero.
template <typename To, typename From>
To convert_scalar(From value) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> &&
                !std::is_same_v<To, bool>) {
    using Limits = std::numeric_limits<To>;
    if (value >= static_cast<From>(Limits::max())) {
      return Limits::max();
    }
    if (value <= static_cast<From>(Limits::min())) {
      return Limits::min();
    }
    return __builtin_isnan(value) ? To{0} : static_cast<To>(value);
  } else {
    return static_cast<To>(value);
  }
}

// Calls body(T{}) with the C++ type that stores the dtype: uint16_t for the two 16-bit floats, and
// uint8_t for Bool.
template <typename Body>
decltype(auto) with_storage_type(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::F32:
      return body(float{});
    case DType::F64:
      return body(double{});
    case DType::I8:
      return body(int8_t{});
    case DType::I16:
      return body(int16_t{});
    case DType::I32:
      return body(int32_t{});
    case DType::I64:
      return body(int64_t{});
    case DType::F16:
    case DType::BF16:
    case DType::U16:
      return body(uint16_t{});
    case DType::U32:
      return body(uint32_t{});
    case DType::U64:
      return body(uint64_t{});
    default:
      return body(uint8_t{});
  }
}

// Element `index` of an array of `dtype`, as a T: usually double, int64_t or uint64_t.
template <typename T>
T load_scalar(DType dtype, const void* data, size_t index) {
  return with_storage_type(dtype, [&](auto stored) {
    std::memcpy(&stored, static_cast<const std::byte*>(data) + index * sizeof(stored),
                sizeof(stored));
    if constexpr (std::is_same_v<decltype(stored), uint16_t>) {
      if (dtype != DType::U16) {
        return convert_scalar<T>(dtype == DType::F16 ? f16_to_float(stored)
                                                     : bf16_to_float(stored));
      }
    }
    return convert_scalar<T>(stored);
  });
}

template <typename T>
void store_scalar(DType dtype, void* data, size_t index, T value) {
  with_storage_type(dtype, [&](auto stored) {
    using Stored = decltype(stored);
    if (dtype == DType::F16 || dtype == DType::BF16) {
      const auto single = static_cast<float>(value);
      stored =
          static_cast<Stored>(dtype == DType::F16 ? float_to_f16(single) : float_to_bf16(single));
    } else {
      stored =
          dtype == DType::Bool ? static_cast<Stored>(value != 0) : convert_scalar<Stored>(value);
    }
    std::memcpy(static_cast<std::byte*>(data) + index * sizeof(stored), &stored, sizeof(stored));
  });
}

}  // namespace idaten
