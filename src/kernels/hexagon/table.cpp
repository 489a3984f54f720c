#include "kernels/elementwise/entries.h"
#include "kernels/hexagon/hvx_kernels.h"

namespace idaten::kernels::IDATEN_ISA {

using namespace elementwise;

constinit const CodeKernels code_kernels = {quantise, dequantise, combine, look_up, range};

}  // namespace idaten::kernels::IDATEN_ISA
