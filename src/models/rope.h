// The frequencies of rotary position embeddings, and the ways of stretching them to longer
// contexts.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "models/settings.h"

namespace idaten::models {

// Pairs that turn more than beta_fast times in the original context keep their frequency; those
// that turn less than beta_slow times take the whole factor; a ramp joins the two.
struct Yarn {
  double original_context;
  double beta_fast;
  double beta_slow;
  bool truncates = true;  // Whether the ramp starts and ends at whole pairs.
};

struct RopeConfig {
  size_t width;  // Of the start of a head that turns.
  double base;
  double factor = 1;  // Divides the frequencies.
  std::optional<Yarn> yarn;
  double magnitude = 1;  // Multiplies cosines and sines.
  std::string suffix;    // Of the names of its keys and tensors.
};

// Marks the keys of layers with a window, in a family that turns those in a way of their own.
inline constexpr const char* windowed_suffix = "_swa";

RopeConfig read_rope(const Settings& settings, size_t head_size, const std::string& suffix = "");

// Radians for each position, for each pair.
std::vector<float> rope_frequencies(const RopeConfig& config);

double yarn_magnitude(double factor, double weight = 1);

// Llama 3's scaling is like YaRN's, with a ramp that is linear in the number of turns.
struct Llama3Scaling {
  double factor;
  double original_context;
  double low_turns;
  double high_turns;
};

// What each frequency is divided by. GGUF stores these as the tensor rope_freqs.weight.
std::vector<float> llama3_divisors(const Llama3Scaling& scaling, double base, size_t width);

}  // namespace idaten::models
