// Floats that lie one after another, as an operand of the elementwise kernels.
#pragma once

#include "kernels/elementwise/kernels.h"

namespace idaten::lowering {

inline kernels::Plane plane(const float* values) {
  return {reinterpret_cast<std::byte*>(const_cast<float*>(values)), 0, sizeof(float)};
}

}  // namespace idaten::lowering
