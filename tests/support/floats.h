// Comparisons of float arrays that name the first difference. NaN is near nothing.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <span>
#include <vector>

namespace idaten::testing {

using Floats = std::vector<float>;

// A value from an oracle, and how far rounding may take a result from it.
struct Estimate {
  double value;
  double error;
};

// The most that one rounding to f32 changes a number, relatively.
inline constexpr double rounding = 0x1p-24;

template <typename T>
std::vector<T> part(const std::vector<T>& values, size_t first, size_t count) {
  return {values.begin() + first, values.begin() + first + count};
}

inline ::testing::AssertionResult within(std::span<const float> actual,
                                         std::span<const Estimate> expected) {
  if (actual.size() != expected.size()) {
    return ::testing::AssertionFailure() << actual.size() << " values, not " << expected.size();
  }
  for (size_t index = 0; index < actual.size(); ++index) {
    const auto [value, error] = expected[index];
    if (std::isnan(actual[index] - value) || std::abs(actual[index] - value) > error) {
      return ::testing::AssertionFailure() << "value " << index << " is " << actual[index]
                                           << ", not " << value << " +- " << error;
    }
  }
  return ::testing::AssertionSuccess();
}

// The tolerance is a share of the largest expected magnitude.
inline ::testing::AssertionResult near(std::span<const float> actual,
                                       std::span<const float> expected, double tolerance) {
  float largest = 0;
  for (const float value : expected) {
    largest = std::max(largest, std::abs(value));
  }
  std::vector<Estimate> estimates;
  for (const float value : expected) {
    estimates.push_back({value, tolerance * largest});
  }
  return within(actual, estimates);
}

inline ::testing::AssertionResult same_bits(std::span<const float> actual,
                                            std::span<const float> expected) {
  if (actual.size() != expected.size()) {
    return ::testing::AssertionFailure() << actual.size() << " values, not " << expected.size();
  }
  for (size_t index = 0; index < actual.size(); ++index) {
    if (std::isnan(actual[index]) ||
        std::bit_cast<uint32_t>(actual[index]) != std::bit_cast<uint32_t>(expected[index])) {
      return ::testing::AssertionFailure()
             << "value " << index << " is " << actual[index] << ", not " << expected[index];
    }
  }
  return ::testing::AssertionSuccess();
}

}  // namespace idaten::testing
