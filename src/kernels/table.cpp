#include "kernels/table.h"

namespace idaten::kernels::IDATEN_ISA {

constinit const KernelSet kernel_set = {&matmul_kernels, &attention_kernel, &row_kernels};

}  // namespace idaten::kernels::IDATEN_ISA
