#include "base/half.h"

#include <gtest/gtest.h>

#include <cmath>
#include <limits>

namespace idaten {
namespace {

constexpr float infinity = std::numeric_limits<float>::infinity();

struct HalfType {
  const char* name;
  int fraction_bits;
  int bias;
  float (*widen)(uint16_t);
  uint16_t (*narrow)(float);

  uint16_t infinity_bits() const { return (2 * bias + 1) << fraction_bits; }

  // IEEE 754's definition. The pattern of infinity gives the power of two that would come next.
  double magnitude(uint16_t bits) const {
    const int exponent = bits >> fraction_bits;
    const double fraction = std::ldexp(bits & ((1 << fraction_bits) - 1), -fraction_bits);
    return exponent == 0 ? std::ldexp(fraction, 1 - bias)
                         : std::ldexp(1 + fraction, exponent - bias);
  }
};

void PrintTo(const HalfType& type, std::ostream* out) {
  *out << type.name;
}

class Half : public ::testing::TestWithParam<HalfType> {};

TEST_P(Half, EveryFinitePatternHasItsDefinedValueAndSurvivesARoundTrip) {
  const HalfType& type = GetParam();
  for (uint16_t bits = 0; bits < type.infinity_bits(); ++bits) {
    const auto value = static_cast<float>(type.magnitude(bits));
    ASSERT_EQ(std::bit_cast<uint32_t>(type.widen(bits)), std::bit_cast<uint32_t>(value));
    ASSERT_EQ(std::bit_cast<uint32_t>(type.widen(bits | 0x8000)), std::bit_cast<uint32_t>(-value));
    ASSERT_EQ(type.narrow(value), bits);
    ASSERT_EQ(type.narrow(-value), bits | 0x8000);
  }
}

TEST_P(Half, EveryMidpointRoundsToEvenAndItsNeighboursToNearest) {
  const HalfType& type = GetParam();
  for (uint16_t bits = 0; bits < type.infinity_bits(); ++bits) {
    const auto middle = static_cast<float>((type.magnitude(bits) + type.magnitude(bits + 1)) / 2);
    ASSERT_EQ(type.narrow(std::nextafter(middle, 0.0F)), bits);
    ASSERT_EQ(type.narrow(middle), bits + bits % 2);
    ASSERT_EQ(type.narrow(-middle), (bits + bits % 2) | 0x8000);
    ASSERT_EQ(type.narrow(std::nextafter(middle, infinity)), bits + 1);
  }
}

TEST_P(Half, InfinityAndNanStayWhatTheyAre) {
  const HalfType& type = GetParam();
  EXPECT_EQ(type.widen(type.infinity_bits()), infinity);
  EXPECT_EQ(type.widen(type.narrow(-infinity)), -infinity);
  EXPECT_EQ(type.narrow(std::numeric_limits<float>::max()), type.infinity_bits());
  for (uint16_t bits = type.infinity_bits() + 1; bits < 0x8000; ++bits) {
    ASSERT_TRUE(std::isnan(type.widen(bits)));
  }
  // Truncating the first would give infinity, and rounding the second would carry into the sign.
  for (const uint32_t nan : {0x7f800001U, 0x7fffffffU, 0xffc00000U}) {
    EXPECT_TRUE(std::isnan(type.widen(type.narrow(std::bit_cast<float>(nan)))));
  }
}

INSTANTIATE_TEST_SUITE_P(, Half,
                         ::testing::Values(HalfType{"F16", 10, 15, f16_to_float, float_to_f16},
                                           HalfType{"BF16", 7, 127, bf16_to_float, float_to_bf16}),
                         ::testing::PrintToStringParamName());

}  // namespace
}  // namespace idaten
