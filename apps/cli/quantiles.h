// Order statistics of timings.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

namespace idaten::cli {

// Interpolated between the nearest samples; zero if there are none.
inline double quantile(std::vector<double> samples, double share) {
  if (samples.empty()) {
    return 0;
  }
  std::ranges::sort(samples);
  const double rank = share * static_cast<double>(samples.size() - 1);
  const auto below = static_cast<size_t>(rank);
  return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)], rank - below);
}

inline double median(const std::vector<double>& samples) {
  return quantile(samples, 0.5);
}

}  // namespace idaten::cli
