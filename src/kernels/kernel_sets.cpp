#include "kernels/kernel_sets.h"

#include <algorithm>

#include "base/error.h"
#include "kernels/matmul/fixed_point_kernels.h"

namespace idaten::kernels {

std::string_view matmul_family(quant::Format format) {
  if (format >= first_integer_format) {
    return "integer_matmul";
  }
  return format == quant::Format::BF16 ? "bf16_matmul" : "float_matmul";
}

const MatmulKernel& Isa::matmul(quant::Format format) const {
  const auto index = static_cast<size_t>(format);
  if (format >= first_integer_format) {
    return kernels->integer_matmul->by_format[index - static_cast<size_t>(first_integer_format)];
  }
  if (format == quant::Format::BF16) {
    return *kernels->bf16_matmul;
  }
  return format == quant::Format::F32 ? kernels->float_matmul->f32 : kernels->float_matmul->f16;
}

const MatmulKernel* Isa::fixed_point_matmul(quant::Format format) const {
  const FixedPointKernels* own = kernels->fixed_point;
  if (own == nullptr || own->f16.multiply == nullptr) {
    return nullptr;
  }
  if (format == quant::Format::BF16) {
    // AMX is faster still, and exact.
    return std::ranges::count(required_features, "amxbf16") == 0 ? &own->bf16 : nullptr;
  }
  return format == quant::Format::F16 ? &own->f16 : nullptr;
}

std::string_view Isa::origin(std::string_view family) const {
  const auto found = std::ranges::find(origins, family, &FamilyOrigin::family);
  if (found == origins.end()) {
    fail(ErrorCode::InvalidArgument, "there is no kernel family \"{}\"", family);
  }
  return found->isa;
}

}  // namespace idaten::kernels
