// Tests that run once for each tier of the kernel list, and are skipped where the CPU lacks it.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>
#include <ostream>
#include <vector>

#include "kernels/kernel_sets.h"
#include "lowering/isa_choice.h"

namespace idaten::kernels {

inline void PrintTo(const Isa& isa, std::ostream* out) {
  *out << isa.name;
}

}  // namespace idaten::kernels

namespace idaten::testing {

// The program's tiers and the test-only ones. Given a family, those with kernels of their own in
// it.
inline std::vector<kernels::Isa> all_isas(std::string_view family = {}) {
  std::vector<kernels::Isa> isas;
  for (const auto list : {kernels::compiled_isas(), kernels::test_isas()}) {
    for (const kernels::Isa& isa : list) {
      for (const kernels::Isa* variant : {&isa, isa.in_order}) {
        if (variant != nullptr && (family.empty() || variant->origin(family) == variant->name)) {
          isas.push_back(*variant);
        }
      }
    }
  }
  return isas;
}

// An emulator's script tests each tier once, on the oldest CPU that has it.
inline bool is_tested_on_an_older_cpu(const kernels::Isa& isa) {
  const char* first = std::getenv("IDATEN_FIRST_ISA");
  const std::vector<kernels::Isa> isas = all_isas();
  const auto start = std::ranges::find(isas, first != nullptr ? first : "", &kernels::Isa::name);
  return start != isas.end() && std::ranges::find(isas, isa.name, &kernels::Isa::name) < start;
}

// Call it from SetUp().
inline void skip_unless_supported(const kernels::Isa& isa) {
  if (!lowering::is_supported(isa)) {
    GTEST_SKIP() << "this CPU cannot run " << isa.name;
  }
  if (is_tested_on_an_older_cpu(isa)) {
    GTEST_SKIP() << isa.name << " comes before IDATEN_FIRST_ISA";
  }
}

// INSTANTIATE_TEST_SUITE_P(, Suite, each_isa("attention"));
inline auto each_isa(std::string_view family = {}) {
  return ::testing::ValuesIn(all_isas(family));
}

class IsaTest : public ::testing::TestWithParam<kernels::Isa> {
 protected:
  void SetUp() override { skip_unless_supported(isa()); }
  static const kernels::Isa& isa() { return GetParam(); }
};

}  // namespace idaten::testing
