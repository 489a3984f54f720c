// The table of a build without block formats, whose weights are then refused when they are
// compiled.
#include "kernels/table.h"

namespace idaten::kernels::IDATEN_ISA {

constinit const IntegerMatmulKernels integer_matmul_kernels = {};

}  // namespace idaten::kernels::IDATEN_ISA
