// Matmuls that multiply F16 and BF16 weights as 16-bit integers. Kernel objects include this
// header, so it defines no functions.
#pragma once

#include "kernels/kernel_set.h"

namespace idaten::kernels {

// So many blocks share a vector of scales, so a panel can be packed in pieces only of whole groups.
inline constexpr size_t fixed_point_group = 4;

// They round each block of 32 weights or activations to about 15 bits of its length, so packing is
// not exact. `multiply` is null on a tier where f32 is as fast.
struct FixedPointKernels {
  MatmulKernel f16;
  MatmulKernel bf16;
};

}  // namespace idaten::kernels
