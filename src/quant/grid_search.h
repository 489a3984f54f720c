// The search for the evenly spaced grid of levels that serves a group of 32 weights best.
#pragma once

#include <array>
#include <cstddef>
#include <span>

namespace idaten::quant {

// Works on eight groups side by side, none of which affects another.
class GridSearch {
 public:
  static constexpr size_t groups = 8;
  static constexpr size_t group_length = 32;
  static constexpr size_t length = groups * group_length;

  using PerGroup = std::array<float, groups>;
  // level = origin + step * code
  struct Grids {
    PerGroup steps;
    PerGroup origins;
  };
  enum class Origin { Zero, NotPositive, Free };

  // The values are finite, and no larger than 2^30.
  GridSearch(std::span<const float, length> values, float lowest_code, float highest_code);

  // Only with an origin of zero may a step be negative.
  Grids fit(Origin origin) const;
  // The weighted sum of squared errors, when every value takes its nearest level.
  PerGroup errors(const Grids& grids) const;

 private:
  using Lanes [[gnu::vector_size(16)]] = float;
  static constexpr size_t lanes = sizeof(Lanes) / sizeof(float);

  // A group in each lane.
  struct Bundle {
    Lanes values[group_length];
    Lanes weights[group_length];
  };
  struct Fit;

  Lanes nearest_codes(Lanes values) const;
  Fit fit(const Bundle& bundle, Origin origin) const;

  std::array<Bundle, groups / lanes> bundles_;
  float lowest_code_;
  float highest_code_;
};

}  // namespace idaten::quant
