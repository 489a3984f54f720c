#include "kernels/table.h"

#include "kernels/elementwise/kernels.h"

namespace idaten::kernels::IDATEN_ISA {

constinit const ElementwiseKernels elementwise_kernels = {};

}  // namespace idaten::kernels::IDATEN_ISA
