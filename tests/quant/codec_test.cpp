#include "quant/codec.h"

#include <gmock/gmock.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <random>
#include <vector>

namespace idaten::quant {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::Pointwise;

constexpr std::array block_formats = {Format::Q8_0, Format::Q4_0, Format::Q4_1, Format::Q5_0,
                                      Format::Q5_1, Format::Q4_K, Format::Q5_K, Format::Q6_K};

std::vector<float> decoded(Format format, const std::vector<uint8_t>& bytes) {
  std::vector<float> values(bytes.size() / info(format).block_bytes * info(format).block_elements);
  decode(format, reinterpret_cast<const std::byte*>(bytes.data()), values);
  return values;
}

// The stored bytes are at an odd address.
std::vector<float> round_trip(Format format, std::vector<float> values) {
  std::vector<std::byte> stored(1 + stored_bytes(format, values.size()));
  encode(format, values, &stored[1]);
  decode(format, &stored[1], values);
  return values;
}

std::vector<float> normal_values(size_t count, float deviation) {
  std::mt19937 generator(1);
  std::normal_distribution<float> normal(0, deviation);
  std::vector<float> values(count);
  std::ranges::generate(values, [&] { return normal(generator); });
  return values;
}

TEST(Decode, FloatsAreLittleEndian) {
  EXPECT_THAT(decoded(Format::F32, {0, 0, 0xc0, 0x3f}), ElementsAre(1.5));
  EXPECT_THAT(decoded(Format::F16, {0, 0x3e, 0, 0xc0}), ElementsAre(1.5, -2));
  EXPECT_THAT(decoded(Format::BF16, {0xc0, 0x3f, 0, 0xc0}), ElementsAre(1.5, -2));
}

TEST(Decode, EightBitCodesAreSigned) {
  std::vector<uint8_t> block = {0, 0x38, 0x80, 0x7f, 0xff};  // The scale is 0.5.
  block.resize(34);
  std::vector<float> expected = {-64, 63.5, -0.5};
  expected.resize(32);
  EXPECT_EQ(decoded(Format::Q8_0, block), expected);
}

TEST(Decode, LowNibblesComeBeforeHighOnes) {
  std::vector<uint8_t> symmetric = {0, 0x40};         // The scale is 2.
  std::vector<uint8_t> shifted = {0, 0x40, 0, 0x3c};  // And the minimum is 1.
  for (int i = 0; i < 16; ++i) {
    symmetric.push_back(i | (15 - i) << 4);
    shifted.push_back(symmetric.back());
  }
  for (int i = 0; i < 32; ++i) {
    const int code = i < 16 ? i : 31 - i;
    EXPECT_EQ(decoded(Format::Q4_0, symmetric)[i], 2 * (code - 8));
    EXPECT_EQ(decoded(Format::Q4_1, shifted)[i], 2 * code + 1);
  }
}

TEST(Decode, SixBitCodesAreGatheredFromTwoPlanes) {
  std::vector<uint8_t> block(210);
  block[209] = 0x38;  // The scale is 0.5.
  std::mt19937 generator(2);
  std::vector<float> expected;
  for (int i = 0; i < 256; ++i) {
    const int code = static_cast<int>(generator() % 64);
    const int group_scale = i / 16 * 17 - 128;
    const int half = i / 128;
    const int quarter = i / 32 % 4;
    block[64 * half + 32 * (quarter % 2) + i % 32] |= code % 16 << (quarter < 2 ? 0 : 4);
    block[128 + 32 * half + i % 32] |= code / 16 << 2 * quarter;
    block[192 + i / 16] = static_cast<uint8_t>(group_scale);
    expected.push_back(0.5F * group_scale * (code - 32));
  }
  EXPECT_EQ(decoded(Format::Q6_K, block), expected);
}

TEST(Encode, ValuesOnTheGridAreKeptExactly) {
  struct Grid {
    Format format;
    float first;
    float step;
  };
  for (const auto [format, first, step] :
       {Grid{Format::F32, 0.1F, 0.7F}, Grid{Format::F16, -3, 0.125}, Grid{Format::BF16, -3, 0.25},
        Grid{Format::Q8_0, 127, -9}, Grid{Format::Q4_0, -2, 0.25}, Grid{Format::Q4_0, 2, -0.25},
        Grid{Format::Q4_1, 10, 0.5}}) {
    std::vector<float> values(64);
    for (size_t i = 0; i < values.size(); ++i) {
      values[i] = first + step * static_cast<float>(i * 7 % 16);
    }
    EXPECT_EQ(round_trip(format, values), values) << info(format).name;
  }
}

// Each limit is the root-mean-square error of llama.cpp's encoder on normal values, over their
// deviation, plus 1% for the sample.
TEST(Encode, LosesNoMoreThanLlamaCpp) {
  for (const auto& [format, limit] : {std::pair{Format::Q8_0, 0.00541},
                                      {Format::Q4_0, 0.0868},
                                      {Format::Q4_1, 0.0790},
                                      {Format::Q5_0, 0.0431},
                                      {Format::Q5_1, 0.0383},
                                      {Format::Q4_K, 0.0721},
                                      {Format::Q5_K, 0.0365},
                                      {Format::Q6_K, 0.0179}}) {
    for (const float deviation : {0.004F, 0.02F, 30.0F}) {
      const std::vector<float> values = normal_values(size_t{1} << 16, deviation);
      const std::vector<float> result = round_trip(format, values);
      double sum = 0;
      for (size_t i = 0; i < values.size(); ++i) {
        sum += std::pow(result[i] - values[i], 2);
      }
      EXPECT_LT(std::sqrt(sum / values.size()) / deviation, limit)
          << info(format).name << " at " << deviation;
    }
  }
}

TEST(Encode, ConstantAndOneSignedGroupsSurvive) {
  for (const Format format : block_formats) {
    for (const float centre : {-3.0F, 3.0F}) {
      for (const float deviation : {0.0F, 0.1F}) {
        std::vector<float> values = normal_values(256, 1);
        std::ranges::for_each(values, [&](float& value) { value = centre + value * deviation; });
        EXPECT_THAT(round_trip(format, values), Pointwise(FloatNear(0.4F), values))
            << info(format).name;
      }
    }
  }
}

// Or the way that a matrix is cut into shards would change its weights.
TEST(Encode, ABlockDoesNotDependOnItsNeighbours) {
  const std::vector<float> values = normal_values(768, 1);
  for (const Format format : block_formats) {
    const auto length = static_cast<ptrdiff_t>(info(format).block_elements);
    const std::vector<float> whole = round_trip(format, values);
    EXPECT_EQ(round_trip(format, {values.begin() + length, values.end()}),
              std::vector(whole.begin() + length, whole.end()))
        << info(format).name;
  }
}

TEST(Encode, ZerosAndVanishingValuesGiveZeros) {
  for (const Format format : block_formats) {
    for (const float value : {0.0F, 1e-20F, std::numeric_limits<float>::denorm_min()}) {
      EXPECT_THAT(round_trip(format, std::vector(256, value)), Each(0)) << info(format).name;
    }
  }
}

TEST(Encode, NanCountsAsZero) {
  std::vector<float> zeroed = normal_values(256, 1);
  std::vector<float> spoilt = zeroed;
  zeroed[3] = 0;
  spoilt[3] = std::numeric_limits<float>::quiet_NaN();
  for (const Format format : block_formats) {
    EXPECT_EQ(round_trip(format, spoilt), round_trip(format, zeroed)) << info(format).name;
  }
}

TEST(Encode, HugeValuesSaturate) {
  std::vector<float> values = normal_values(256, 1);
  values[0] = std::numeric_limits<float>::infinity();
  values[1] = std::numeric_limits<float>::lowest();
  for (const Format format : block_formats) {
    const std::vector<float> result = round_trip(format, values);
    EXPECT_TRUE(std::ranges::all_of(result, [](float value) { return std::isfinite(value); }));
    EXPECT_GE(result[0], 65504) << info(format).name;
    EXPECT_LE(result[1], -65504) << info(format).name;
  }
}

}  // namespace
}  // namespace idaten::quant
