// The frequencies of rotary position embeddings, and the ways of stretching them to longer
// contexts.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

namespace idaten::models {

// Pairs that turn more than beta_fast times in the original context keep their frequency; those
// that turn less than beta_slow times take the whole factor; a ramp joins the two.
struct Yarn {
  double original_context;
  double beta_fast;
  double beta_slow;
};

struct RopeConfig {
  double base;
  double factor = 1;  // Divides the frequencies.
  std::optional<Yarn> yarn;
  double magnitude = 1;  // Multiplies cosines and sines.
};

// Radians for each position, for each of a head's pairs.
std::vector<float> rope_frequencies(const RopeConfig& config, size_t head_size);

double yarn_magnitude(double factor, double weight = 1);

// Llama 3's scaling is like YaRN's, with a ramp that is linear in the number of turns.
struct Llama3Scaling {
  double factor;
  double original_context;
  double low_turns;
  double high_turns;
};

// What each frequency is divided by. GGUF stores these as the tensor rope_freqs.weight.
std::vector<float> llama3_divisors(const Llama3Scaling& scaling, double base, size_t head_size);

}  // namespace idaten::models
