// Tests that run once for each ISA in the binary, and are skipped where the CPU lacks it.
#pragma once

#include <gtest/gtest.h>

#include <ostream>

#include "kernels/kernel_sets.h"
#include "lowering/isa_choice.h"

namespace idaten::kernels {

inline void PrintTo(const Isa& isa, std::ostream* out) {
  *out << isa.name;
}

}  // namespace idaten::kernels

namespace idaten::testing {

// Call it from SetUp().
inline void skip_unless_supported(const kernels::Isa& isa) {
  if (!lowering::is_supported(isa)) {
    GTEST_SKIP() << "this CPU cannot run " << isa.name;
  }
}

// INSTANTIATE_TEST_SUITE_P(, Suite, each_isa());
inline auto each_isa() {
  return ::testing::ValuesIn(kernels::compiled_isas().begin(), kernels::compiled_isas().end());
}

class IsaTest : public ::testing::TestWithParam<kernels::Isa> {
 protected:
  void SetUp() override { skip_unless_supported(isa()); }
  static const kernels::Isa& isa() { return GetParam(); }
};

}  // namespace idaten::testing
