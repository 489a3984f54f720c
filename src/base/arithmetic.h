// Size arithmetic: rounding, and sums and products that refuse to overflow.
#pragma once

#include <cstddef>

#include "base/error.h"

namespace idaten {

inline constexpr size_t address_bits = 8 * sizeof(size_t);

constexpr size_t divide_up(size_t value, size_t divisor) {
  return value / divisor + (value % divisor != 0 ? 1 : 0);
}

constexpr size_t round_up(size_t value, size_t multiple) {
  return divide_up(value, multiple) * multiple;
}

inline size_t checked_add(size_t a, size_t b) {
  size_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum)) {
    fail(ErrorCode::InvalidArgument, "the size {} + {} overflows a {}-bit address space", a, b,
         address_bits);
  }
  return sum;
}

inline size_t checked_multiply(size_t a, size_t b) {
  size_t product = 0;
  if (__builtin_mul_overflow(a, b, &product)) {
    fail(ErrorCode::InvalidArgument, "the size {} x {} overflows a {}-bit address space", a, b,
         address_bits);
  }
  return product;
}

}  // namespace idaten
