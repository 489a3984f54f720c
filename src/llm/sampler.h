// Choosing the next token from logits.
#pragma once

#include <cstdint>
#include <optional>
#include <random>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "kernels/kernel_set.h"
#include "text/tokenizer/vocabulary.h"

namespace idaten::text::grammar {
class Matcher;
class TokenMask;
}  // namespace idaten::text::grammar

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

struct Alternative {
  TokenId token = 0;
  double logprob = 0;
};

// At most `count`, the best first. Throws if the logits are not finite.
std::vector<Alternative> likeliest_tokens(const kernels::RowKernels& kernels,
                                          std::span<const float> logits, size_t count);

using LogitBias = std::vector<std::pair<TokenId, float>>;

class Sampler {
 public:
  Sampler(const SamplingOptions& options, const kernels::RowKernels& kernels,
          std::span<const TokenId> prompt, LogitBias bias = {});

  // The token counts as part of the answer from then on. One whose logit is NaN is never chosen.
  // Throws if the largest of the others is not finite. With a `grammar`, which it does not
  // advance, it samples as if the tokens that are not allowed had no logits.
  TokenId sample(std::span<const float> logits, text::grammar::Matcher* grammar = nullptr);

 private:
  struct Candidate {
    TokenId token;
    float logit;
    double weight;
  };

  bool is_limited(std::span<const float> logits) const {
    return options_.top_k != 0 && options_.top_k < logits.size();
  }
  bool is_greedy() const;
  bool is_unfiltered(std::span<const float> logits) const {
    return !is_limited(logits) && options_.top_p == 1 && options_.min_p == 0;
  }
  std::span<const float> adjust(std::span<const float> logits);
  std::span<const float> apply(const text::grammar::TokenMask& mask, std::span<const float> logits);
  TokenId choose(std::span<const float> logits, float largest);
  std::optional<TokenId> choose_without_mask(std::span<const float> logits, float largest,
                                             text::grammar::Matcher& grammar);
  // Returns the largest, and throws unless that is finite.
  float find_block_maxima(std::span<const float> logits);
  void collect(std::span<const float> logits, float least);
  void collect_from(std::span<const float> logits, size_t block, float least);
  double collect_nucleus(std::span<const float> logits, float largest);
  double weigh_candidates(float largest);
  void keep_likeliest(size_t count);
  float kth_block_maximum(size_t k) const;
  double total_weight(std::span<const float> logits, float largest) const;
  TokenId draw_from_top();
  // Among the weighed candidates. Top-p takes its share of `total`.
  TokenId draw(double total);
  TokenId draw_from_all(std::span<const float> logits, float largest);
  double uniform();
  // The candidate whose weight takes the running sum past `target`.
  TokenId candidate_at(double target) const;

  SamplingOptions options_;
  const kernels::RowKernels& kernels_;
  std::mt19937_64 random_;
  std::unordered_map<TokenId, size_t> answer_counts_;  // Zero for one that is only in the prompt.
  LogitBias bias_;
  std::vector<float> adjusted_;
  std::vector<float> masked_;
  std::vector<float> block_maxima_;
  std::vector<Candidate> candidates_;
};

}  // namespace idaten::llm
