// The convolution kernels of one ISA, and the arguments that they take.
// Kernel objects include this header, so it defines no functions.
#pragma once

#include <cstddef>

#include "base/functions.h"

namespace idaten::kernels {

struct ConvolutionKernels {};

}  // namespace idaten::kernels
