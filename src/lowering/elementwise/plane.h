// Memory that is no tensor's, as an operand of the elementwise kernels.
#pragma once

#include "kernels/elementwise/kernels.h"

namespace idaten::lowering {

// Floats that lie one after another, in rows that are `row_stride` of them apart.
inline kernels::Plane plane(const float* values, size_t row_stride = 0) {
  return {reinterpret_cast<std::byte*>(const_cast<float*>(values)),
          static_cast<ptrdiff_t>(row_stride * sizeof(float)), sizeof(float)};
}

// One element for every place.
inline kernels::Plane single_plane(const void* element) {
  return {static_cast<std::byte*>(const_cast<void*>(element)), 0, 0};
}

}  // namespace idaten::lowering
