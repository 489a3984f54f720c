// Under an emulator, the script that chooses the CPU also says which ISA belongs to it.
#include <gtest/gtest.h>

#include <cstdlib>

#include "lowering/isa_choice.h"

namespace idaten::lowering {
namespace {

TEST(Dispatch, ChoosesTheIsaThatTheEmulatedCpuShouldGet) {
  const char* expected = std::getenv("IDATEN_EXPECTED_ISA");
  if (expected == nullptr || *expected == '\0') {
    GTEST_SKIP() << "IDATEN_EXPECTED_ISA is not set";
  }
  EXPECT_EQ(default_isa().name, expected);
}

}  // namespace
}  // namespace idaten::lowering
