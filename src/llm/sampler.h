// Choosing the next token from logits.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <unordered_map>
#include <vector>

#include "kernels/kernel_set.h"
#include "text/tokenizer/vocabulary.h"

namespace idaten::llm {

using text::TokenId;

// They apply in the order that transformers uses: penalties, temperature, top-k, top-p, min-p.
struct SamplingOptions {
  double temperature = 0.7;  // 0 takes the likeliest token; among equals, the lowest id.
  size_t top_k = 40;         // 0 for no limit.
  double top_p = 0.95;
  double min_p = 0.05;
  double repeat_penalty = 1;     // Scales the logit of each token in the prompt or the answer.
  double presence_penalty = 0;   // Is subtracted for each token in the answer.
  double frequency_penalty = 0;  // Is subtracted for each time that a token is in the answer.
  std::optional<uint64_t> seed;  // Without one, every run differs.

  // Throws InvalidArgument for a value out of range.
  void validate() const;
};

// The log of a token's probability. Throws if the logits are not finite.
double log_probability(const kernels::RowKernels& kernels, std::span<const float> logits,
                       TokenId token);

class Sampler {
 public:
  Sampler(const SamplingOptions& options, const kernels::RowKernels& kernels,
          std::span<const TokenId> prompt);

  // The token counts as part of the answer from then on. One whose logit is NaN is never chosen.
  // Throws if the largest of the others is not finite.
  TokenId sample(std::span<const float> logits);

 private:
  struct Candidate {
    TokenId token;
    float logit;
    double weight;
  };

  bool is_limited(std::span<const float> logits) const {
    return options_.top_k != 0 && options_.top_k < logits.size();
  }
  std::span<const float> penalise(std::span<const float> logits);
  float find_block_maxima(std::span<const float> logits);
  void collect(std::span<const float> logits, float least);
  void collect_from(std::span<const float> logits, size_t block, float least);
  double collect_nucleus(std::span<const float> logits, float largest);
  double weigh_candidates(float largest);
  void keep_likeliest(size_t count);
  float kth_block_maximum(size_t k) const;
  double total_weight(std::span<const float> logits, float largest) const;
  TokenId draw(std::span<const float> logits, float largest);
  TokenId draw_from_all(std::span<const float> logits, float largest);
  double uniform();
  // The candidate whose weight takes the running sum past `target`.
  TokenId candidate_at(double target) const;

  SamplingOptions options_;
  const kernels::RowKernels& kernels_;
  std::mt19937_64 random_;
  std::unordered_map<TokenId, size_t> answer_counts_;  // Zero for one that is only in the prompt.
  std::vector<float> penalised_;
  std::vector<float> block_maxima_;
  std::vector<Candidate> candidates_;
};

}  // namespace idaten::llm
