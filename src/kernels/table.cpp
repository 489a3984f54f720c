#include "kernels/table.h"

namespace idaten::kernels::IDATEN_ISA {

constinit const KernelSet kernel_set = {&matmul_kernels,      &attention_kernel,
                                        &dense_kernels,       &row_kernels,
                                        &convolution_kernels, &elementwise_kernels};

}  // namespace idaten::kernels::IDATEN_ISA
