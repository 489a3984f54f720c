#include "kernels/kernel_sets.h"

#include <array>

namespace idaten::kernels {

namespace scalar {
extern const KernelSet kernel_set;
}

#ifdef IDATEN_X86_KERNELS
namespace avx2 {
extern const KernelSet kernel_set;
constexpr auto features = std::to_array<std::string_view>({"avx2", "fma", "f16c"});
}  // namespace avx2

namespace avx512 {
extern const KernelSet kernel_set;
constexpr auto features = std::to_array<std::string_view>(
    {"avx2", "fma", "f16c", "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni"});
}  // namespace avx512
#endif

std::span<const Isa> compiled_isas() {
  static constexpr std::array isas = {
      Isa{"scalar", {}, &scalar::kernel_set},
#ifdef IDATEN_X86_KERNELS
      Isa{"avx2", avx2::features, &avx2::kernel_set},
      Isa{"avx512", avx512::features, &avx512::kernel_set},
#endif
  };
  return isas;
}

}  // namespace idaten::kernels
