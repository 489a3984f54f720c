#include "kernels/table.h"

#include "kernels/convolution/kernels.h"

namespace idaten::kernels::IDATEN_ISA {

constinit const ConvolutionKernels convolution_kernels = {};

}  // namespace idaten::kernels::IDATEN_ISA
