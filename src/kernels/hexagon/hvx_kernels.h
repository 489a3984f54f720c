// What libidaten_hvx.a exports. It needs only memcpy, memset and the compiler's division helpers.
#pragma once

#include "kernels/elementwise/kernels.h"
#include "kernels/integer_layers/kernels.h"

namespace idaten::kernels::IDATEN_ISA {

extern const IntegerLayerKernels integer_layer_kernels;
extern const CodeKernels code_kernels;

}  // namespace idaten::kernels::IDATEN_ISA
