#include "models/rope.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "containers/checks.h"

namespace idaten::models {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

// How much of the factor a pair takes, from 0 to 1.
double yarn_share(const Yarn& yarn, double base, double width, double pair) {
  const auto pair_turning = [&](double turns) {
    return width * std::log(yarn.original_context / (turns * full_turn)) / (2 * std::log(base));
  };
  const double fast = pair_turning(yarn.beta_fast);
  const double slow = pair_turning(yarn.beta_slow);
  const double low = std::max(yarn.truncates ? std::floor(fast) : fast, 0.0);
  const double high = std::min(yarn.truncates ? std::ceil(slow) : slow, width - 1);
  return std::clamp((pair - low) / (high == low ? 0.001 : high - low), 0.0, 1.0);
}

double blend(double share, double factor) {
  return 1 - share + share / factor;
}

void read_yarn(const Settings& settings, RopeConfig& rope) {
  const auto key = [&](const char* name) {
    return formatted("rope.scaling.{}{}", name, rope.suffix);
  };
  settings.require(key("yarn_log_multiplier"), 0);
  // To llama.cpp a negative one means the default.
  if (!(settings.number(key("yarn_ext_factor")).value_or(1) < 0)) {
    settings.require(key("yarn_ext_factor"), 1);
  }
  rope.yarn = {.original_context = settings.positive(key("original_context_length"),
                                                     settings.size("context_length")),
               .beta_fast = settings.positive(key("yarn_beta_fast"), 32),
               .beta_slow = settings.positive(key("yarn_beta_slow"), 1),
               .truncates = settings.flag(key("yarn_truncate")).value_or(true)};
  // This is the attention_factor of config.json, which replaces the usual magnitude. llama.cpp's
  // converter also puts attn_factor here, which transformers does not read. DeepSeek's Qwen3 has
  // one, and it is known by being the inverse of the usual magnitude.
  const double usual = yarn_magnitude(rope.factor);
  const double given = settings.positive(key("yarn_attn_factor"), usual);
  rope.magnitude *= std::abs(given * usual - 1) < 1e-6 ? usual : given;
}

}  // namespace

RopeConfig read_rope(const Settings& settings, size_t head_size, const std::string& suffix) {
  const auto key = [&](const char* name) { return formatted("rope.{}{}", name, suffix); };
  RopeConfig rope = {.width = settings.size(key("dimension_count"), head_size),
                     .base = settings.positive(key("freq_base"), 10000),
                     .magnitude = settings.positive(key("scaling.attn_factor"), 1),
                     .suffix = suffix};
  if (rope.width > head_size) {
    fail(ErrorCode::InvalidFile, "{} is {}, but a head has only {} elements",
         settings.name(key("dimension_count")), rope.width, head_size);
  }
  // Sections follow time, height and width, which for text are all the position. A fourth is not.
  if (const auto sections = settings.numbers(key("dimension_sections"));
      sections.size() > 3 && sections[3] != 0) {
    fail(ErrorCode::Unsupported, "{} has a fourth section, which is not supported",
         settings.name(key("dimension_sections")));
  }
  settings.require(key("scaling.alpha"), 0);

  const std::string type = settings.text(key("scaling.type")).value_or("linear");
  if (type == "none") {
    return rope;
  }
  if (type != "linear" && type != "yarn" && type != "longrope") {
    fail(ErrorCode::Unsupported, "the RoPE scaling \"{}\" is not supported",
         containers::printable(type));
  }
  // Some files give a factor of 0 to mean that there is none.
  for (const std::string& factor : {key("scale_linear"), key("scaling.factor")}) {
    rope.factor =
        settings.number(factor).value_or(0) == 0 ? rope.factor : settings.positive(factor);
  }
  if (type == "yarn") {
    read_yarn(settings, rope);
  }
  return rope;
}

std::vector<float> rope_frequencies(const RopeConfig& config) {
  const size_t width = config.width;
  std::vector<float> frequencies(width / 2);
  for (size_t pair = 0; pair < frequencies.size(); ++pair) {
    const double share = config.yarn ? yarn_share(*config.yarn, config.base, width, pair) : 1;
    frequencies[pair] = static_cast<float>(std::pow(config.base, -2.0 * pair / width) *
                                           blend(share, config.factor));
  }
  return frequencies;
}

double yarn_magnitude(double factor, double weight) {
  return factor <= 1 ? 1 : 1 + 0.1 * weight * std::log(factor);
}

std::vector<float> llama3_divisors(const Llama3Scaling& scaling, double base, size_t width) {
  std::vector<float> divisors;
  for (const float frequency : rope_frequencies({.width = width, .base = base})) {
    const double turns = frequency * scaling.original_context / full_turn;
    const double share = (scaling.high_turns - turns) / (scaling.high_turns - scaling.low_turns);
    divisors.push_back(static_cast<float>(1 / blend(std::clamp(share, 0.0, 1.0), scaling.factor)));
  }
  return divisors;
}

}  // namespace idaten::models
