// Matmul with block-quantised weights.
#include "kernels/matmul/integer_product.h"
#include "kernels/matmul/matmul.h"
#include "kernels/table.h"

namespace idaten::kernels::IDATEN_ISA {

constinit const IntegerMatmulKernels integer_matmul_kernels = {{
    kernel_for<IntegerProduct<Q8_0Format>>,
    kernel_for<IntegerProduct<Q4_0Format>>,
    kernel_for<IntegerProduct<Q4_1Format>>,
    {},  // Q5_0
    {},  // Q5_1
    {},  // Q2_K
    {},  // Q3_K
    {},  // Q4_K
    {},  // Q5_K
    kernel_for<IntegerProduct<Q6_KFormat>>,
}};

}  // namespace idaten::kernels::IDATEN_ISA
