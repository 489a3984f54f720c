// Matmul with bf16 weights, for a tier with a Bf16Dot policy. Three terms would make the dot
// product slower than f32 multiply-adds, so it serves only where activations may be rounded.
#include "kernels/matmul/bf16_product.h"
#include "kernels/matmul/float_product.h"
#include "kernels/matmul/matmul.h"
#include "kernels/table.h"

namespace idaten::kernels::IDATEN_ISA {

constinit const MatmulKernel bf16_matmul_kernel = with_rounding(
    kernel_for<FloatProduct<uint16_t, load_bf16>>, kernel_for<Bf16Product<Bf16Dot, 1>>);

}  // namespace idaten::kernels::IDATEN_ISA
