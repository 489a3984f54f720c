#include "models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace idaten::models {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

// How much of the factor a pair takes, from 0 to 1.
double yarn_share(const Yarn& yarn, double base, double head_size, double pair) {
  const auto pair_turning = [&](double turns) {
    return head_size * std::log(yarn.original_context / (turns * full_turn)) / (2 * std::log(base));
  };
  const double low = std::max(std::floor(pair_turning(yarn.beta_fast)), 0.0);
  const double high = std::min(std::ceil(pair_turning(yarn.beta_slow)), head_size - 1);
  return std::clamp((pair - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
}

double blend(double share, double factor) {
  return 1 - share + share / factor;
}

}  // namespace

std::vector<float> rope_frequencies(const RopeConfig& config, size_t head_size) {
  std::vector<float> frequencies(head_size / 2);
  for (size_t pair = 0; pair < frequencies.size(); ++pair) {
    const double share = config.yarn ? yarn_share(*config.yarn, config.base, head_size, pair) : 1;
    frequencies[pair] = static_cast<float>(std::pow(config.base, -2.0 * pair / head_size) *
                                           blend(share, config.factor));
  }
  return frequencies;
}

double yarn_magnitude(double factor, double weight) {
  return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor);
}

std::vector<float> llama3_divisors(const Llama3Scaling& scaling, double base, size_t head_size) {
  std::vector<float> divisors;
  for (const float frequency : rope_frequencies({.base = base}, head_size)) {
    const double turns = frequency * scaling.original_context / full_turn;
    const double share = (scaling.high_turns - turns) / (scaling.high_turns - scaling.low_turns);
    divisors.push_back(static_cast<float>(1 / blend(std::clamp(share, 0.0, 1.0), scaling.factor)));
  }
  return divisors;
}

}  // namespace idaten::models
