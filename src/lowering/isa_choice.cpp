#include "lowering/isa_choice.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>
#include <string>

#include "base/error.h"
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

}  // namespace

bool is_supported(const kernels::Isa& isa) {
  return std::ranges::all_of(isa.required_features, has_feature);
}

const kernels::Isa& default_isa() {
  const char* variable = std::getenv("IDATEN_ISA");
  std::string cap = variable != nullptr ? variable : "";
  std::ranges::transform(cap, cap.begin(), [](unsigned char c) { return std::tolower(c); });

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

std::string_view bf16_setting() {
  const char* variable = std::getenv("IDATEN_BF16");
  return variable != nullptr ? variable : "";
}

const kernels::MatmulKernel& matmul_kernel(const kernels::Isa& isa, quant::Format format,
                                           std::string_view setting) {
  if (!setting.empty() && setting != "exact" && setting != "round") {
    fail(ErrorCode::InvalidArgument, "IDATEN_BF16 is \"{}\"; the choices are exact, round",
         setting);
  }
  const kernels::MatmulKernel& exact = isa.matmul(format);
  if (exact.multiply == nullptr) {
    fail(ErrorCode::Unsupported,
         "this build has no kernel for {} weights; see IDATEN_BLOCK_FORMATS",
         quant::info(format).name);
  }
  if (exact.crossing != nullptr && has_spare_adders()) {
    return *exact.crossing;
  }
  return setting == "round" && exact.rounding != nullptr ? *exact.rounding : exact;
}

}  // namespace idaten::lowering
