// Matmul with block-quantised weights.
#include "kernels/matmul/crossed_product.h"
#include "kernels/matmul/integer_kernels.h"
#include "kernels/table.h"

namespace idaten::kernels::IDATEN_ISA {
namespace {

template <quant::Format Format>
constexpr MatmulKernel crossing_kernel = [] {
  MatmulKernel kernel = integer_kernel<Format>;
  kernel.scratch_bytes =
      decoding_scratch_bytes<CrossedProduct<typename PackedFormat<Format>::Math>>;
  kernel.multiply = multiply_integers<Format, CrossedProduct>;
  return kernel;
}();

template <quant::Format Format>
struct KernelOf {
  static constexpr MatmulKernel kernel = [] {
    MatmulKernel plain = integer_kernel<Format>;
    if constexpr (can_cross<typename PackedFormat<Format>::Math>) {
      plain.crossing = &crossing_kernel<Format>;
    }
    return plain;
  }();
};

}  // namespace

constinit const IntegerMatmulKernels integer_matmul_kernels = for_every_format<KernelOf>();

}  // namespace idaten::kernels::IDATEN_ISA
