// Which kernels a CPU gets, and each of its cores.
#include <gtest/gtest.h>

#include <cstdlib>
#include <sstream>

#include "lowering/isa_choice.h"
#include "platform/core_types.h"

namespace idaten::lowering {
namespace {

// Under an emulator, the script that chooses the CPU also says what belongs to it.
TEST(Dispatch, ChoosesTheIsaThatTheEmulatedCpuShouldGet) {
  const char* expected = std::getenv("IDATEN_EXPECTED_ISA");
  if (expected == nullptr || *expected == '\0') {
    GTEST_SKIP() << "IDATEN_EXPECTED_ISA is not set";
  }
  const kernels::Isa& isa = default_isa();
  const bool is_little = isa.in_order != nullptr && platform::on_in_order_core();
  EXPECT_EQ(is_little ? isa.in_order->name : isa.name, expected);
}

TEST(CoreTypes, IgnoreTheRevisionButNotTheImplementer) {
  EXPECT_EQ(platform::core_type(0x412fd050).name, "Cortex-A55");
  EXPECT_TRUE(platform::core_type(0x410fd034).in_order);
  EXPECT_FALSE(platform::core_type(0x414fd0c1).in_order);
  EXPECT_FALSE(platform::core_type(0x480fd030).in_order);
}

TEST(CoreTypes, AreReadForEachCpuThatIsOnline) {
  std::stringstream text;
  const auto describe = [&](const char* cpu, const char* implementer, const char* part) {
    text << "processor\t: " << cpu << "\nBogoMIPS\t: 38.40\nFeatures\t: fp asimd\n"
         << "CPU implementer\t: " << implementer << "\nCPU architecture: 8\nCPU variant\t: 0x1\n"
         << "CPU part\t: " << part << "\nCPU revision\t: 0\n\n";
  };
  describe("0", "0x51", "0x805");
  describe("1", "0x41", "0xd05");
  describe("3", "0x41", "0xd0b");
  describe("4", "0x61", "0xd05");
  describe("999999999", "0x41", "0xd05");
  std::string found;
  for (const platform::CoreType& type : platform::parse_core_types(text)) {
    found.append(type.name).append(type.in_order ? "*;" : ";");
  }
  EXPECT_EQ(found, "Kryo 4xx Silver*;Cortex-A55*;;Cortex-A76;;");

  std::istringstream x86("processor\t: 0\nvendor_id\t: AuthenticAMD\ncpu family\t: 26\n");
  EXPECT_TRUE(platform::parse_core_types(x86).empty());
}

}  // namespace
}  // namespace idaten::lowering
