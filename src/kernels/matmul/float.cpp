// Matmul with f32 and f16 weights.
#include "kernels/matmul/float_product.h"
#include "kernels/matmul/tall_product.h"
#include "kernels/table.h"

namespace idaten::kernels::IDATEN_ISA {

using Singles = FloatProduct<float, load<F32>>;

// With half the bytes to fetch, f16 weights gain nothing from the tall tiles.
constinit const FloatMatmulKernels float_matmul_kernels = {
    .f32 = kernel_for<Singles, multiply_tall<Singles>>,
    .f16 = kernel_for<FloatProduct<uint16_t, load_f16>>,
};

}  // namespace idaten::kernels::IDATEN_ISA
