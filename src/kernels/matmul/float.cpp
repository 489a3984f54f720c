// Matmul with f32 and f16 weights.
#include "kernels/matmul/float_product.h"
#include "kernels/matmul/tall_product.h"
#include "kernels/table.h"

namespace idaten::kernels::IDATEN_ISA {

constinit const FloatMatmulKernels float_matmul_kernels = {
    .f32 = float_kernel<FloatProduct<float, load<F32>>>,
    .f16 = float_kernel<FloatProduct<uint16_t, load_f16>>,
};

}  // namespace idaten::kernels::IDATEN_ISA
