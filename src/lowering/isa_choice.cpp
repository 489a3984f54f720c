#include "lowering/isa_choice.h"

#include <algorithm>
#include <cstdlib>
#include <string>

#include "base/error.h"
#include "base/letter_case.h"
#include "platform/cpu_features.h"

namespace idaten::lowering {
namespace {

bool has_feature(std::string_view feature) {
  return std::ranges::count(platform::cpu_features(), feature) != 0;
}

// Zen 5 and later: four vector units add, and two of them multiply. Only AMD has SSE4a, and Zen 4
// lacks AVX-VNNI.
bool has_spare_adders() {
  return has_feature("sse4a") && has_feature("avxvnni");
}

std::string lowered_variable(const char* name) {
  const char* value = std::getenv(name);
  return lowered(value != nullptr ? value : "");
}

}  // namespace

bool is_supported(const kernels::Isa& isa) {
  return std::ranges::all_of(isa.required_features, has_feature);
}

const kernels::Isa& default_isa() {
  const std::string cap = lowered_variable("IDATEN_ISA");
  const kernels::Isa* best = &kernels::compiled_isas().front();
  std::string choices;
  for (const kernels::Isa& isa : kernels::compiled_isas()) {
    best = is_supported(isa) ? &isa : best;
    if (isa.name == cap) {
      return *best;
    }
    choices += formatted("{}{}", choices.empty() ? "" : ", ", isa.name);
  }
  if (!cap.empty()) {
    fail(ErrorCode::InvalidArgument, "IDATEN_ISA is \"{}\"; the choices are {}", cap, choices);
  }
  return *best;
}

std::string half_products_setting() {
  std::string setting = lowered_variable("IDATEN_HALF_PRODUCTS");
  if (!setting.empty() && setting != "exact" && setting != "bf16") {
    fail(ErrorCode::InvalidArgument, "IDATEN_HALF_PRODUCTS is \"{}\"; the choices are exact, bf16",
         setting);
  }
  return setting;
}

const kernels::MatmulKernel& matmul_kernel(const kernels::Isa& isa, quant::Format format,
                                           Arithmetic arithmetic, std::string_view setting) {
  const kernels::MatmulKernel& exact = isa.matmul(format);
  if (exact.multiply == nullptr) {
    fail(ErrorCode::Unsupported,
         "this build has no kernel for {} weights; see IDATEN_BLOCK_FORMATS",
         quant::info(format).name);
  }
  if (exact.crossing != nullptr && has_spare_adders()) {
    return *exact.crossing;
  }
  if (setting == "bf16" && exact.rounding != nullptr) {
    return *exact.rounding;
  }
  const bool may_round = arithmetic == Arithmetic::FixedPoint && setting != "exact";
  const kernels::MatmulKernel* fixed_point = may_round ? isa.fixed_point_matmul(format) : nullptr;
  return fixed_point != nullptr ? *fixed_point : exact;
}

}  // namespace idaten::lowering
