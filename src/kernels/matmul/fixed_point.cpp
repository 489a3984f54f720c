// Matmul with f16 and bf16 weights in fixed point, on the tiers where that beats f32.
#include "kernels/matmul/fixed_point_kernels.h"

// Without VNNI, AVX-512 has no unit to spare for adding the products. The tests' tier has the
// kernels too, so that any CPU can try them.
#if defined(IDATEN_VECTORS_EXCEED_REGISTERS) || defined(__AVX512VNNI__) || \
    (defined(__AVX2__) && !defined(__AVX512F__))

#include "kernels/matmul/fixed_point_product.h"
#include "kernels/matmul/matmul.h"

namespace idaten::kernels::IDATEN_ISA {

template <F32 (*Widen)(const void*)>
constexpr MatmulKernel fixed_point_kernel =
    kernel_for<FixedPointOf<Widen>, multiply<FixedPointProduct>>;

extern const FixedPointKernels fixed_point_kernels;
constinit const FixedPointKernels fixed_point_kernels = {.f16 = fixed_point_kernel<load_f16>,
                                                         .bf16 = fixed_point_kernel<load_bf16>};

}  // namespace idaten::kernels::IDATEN_ISA

#else

namespace idaten::kernels::IDATEN_ISA {

extern const FixedPointKernels fixed_point_kernels;
constinit const FixedPointKernels fixed_point_kernels = {};

}  // namespace idaten::kernels::IDATEN_ISA

#endif
