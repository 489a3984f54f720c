// Matmul with bf16 weights.
#include "kernels/matmul/float_product.h"
#include "kernels/matmul/matmul.h"
#include "kernels/table.h"

namespace idaten::kernels::IDATEN_ISA {

constinit const MatmulKernel bf16_matmul_kernel = kernel_for<FloatProduct<uint16_t, load_bf16>>;

}  // namespace idaten::kernels::IDATEN_ISA
