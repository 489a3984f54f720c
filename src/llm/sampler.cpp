#include "llm/sampler.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "base/error.h"
#include "text/grammar/matcher.h"

namespace idaten::llm {
namespace {

// One vector pass finds each block's maximum; only the few blocks that matter are then searched.
constexpr size_t block_size = 256;
constexpr float lowest = std::numeric_limits<float>::lowest();
constexpr float excluded = -std::numeric_limits<float>::infinity();

std::span<const float> block_of(std::span<const float> logits, size_t block) {
  const auto rest = logits.subspan(block * block_size);
  return rest.first(std::min(block_size, rest.size()));
}

void require_finite(double value) {
  if (!std::isfinite(value)) {
    fail(ErrorCode::InvalidFile, "the model's logits are not finite; its weights may be damaged");
  }
}

void require_within(std::string_view name, double value, double least, double most) {
  if (std::isnan(value) || value < least || value > most) {
    fail(ErrorCode::InvalidArgument, "{} is {}; it must be from {} to {}", name, value, least,
         most);
  }
}

class Normaliser {
 public:
  Normaliser(const kernels::RowKernels& kernels, std::span<const float> logits)
      : largest_(kernels.maximum(logits.data(), logits.size())),
        log_total_(std::log(kernels.sum_exponentials(logits.data(), logits.size(), largest_, 1))) {
    require_finite(log_total_);
  }

  double log_probability(double logit) const { return logit - largest_ - log_total_; }

 private:
  float largest_;
  double log_total_;
};

}  // namespace

void SamplingOptions::validate() const {
  require_within("the temperature", temperature, 0, 1000);
  require_within("top-p", top_p, 0, 1);
  require_within("min-p", min_p, 0, 1);
  require_within("the repeat penalty", repeat_penalty, 0.001, 1000);
  require_within("the presence penalty", presence_penalty, -1000, 1000);
  require_within("the frequency penalty", frequency_penalty, -1000, 1000);
}

double log_probability(const kernels::RowKernels& kernels, std::span<const float> logits,
                       TokenId token) {
  return Normaliser(kernels, logits).log_probability(logits[token]);
}

std::vector<Alternative> likeliest_tokens(const kernels::RowKernels& kernels,
                                          std::span<const float> logits, size_t count) {
  std::vector<Alternative> best;  // With logits at first.
  float least = lowest;
  for (size_t token = 0; token < logits.size() && count != 0; ++token) {
    if (const double logit = logits[token]; logit > least) {
      best.insert(std::ranges::upper_bound(best, logit, std::greater(), &Alternative::logprob),
                  {static_cast<TokenId>(token), logit});
      best.resize(std::min(best.size(), count));
      least = best.size() == count ? static_cast<float>(best.back().logprob) : lowest;
    }
  }
  const Normaliser normaliser(kernels, logits);
  for (Alternative& alternative : best) {
    alternative.logprob = normaliser.log_probability(alternative.logprob);
  }
  return best;
}

Sampler::Sampler(const SamplingOptions& options, const kernels::RowKernels& kernels,
                 std::span<const TokenId> prompt, LogitBias bias)
    : options_(options),
      kernels_(kernels),
      random_(options.seed ? *options.seed : std::random_device()()),
      bias_(std::move(bias)) {
  options.validate();
  for (const auto& [token, amount] : bias_) {
    require_within("a logit bias", amount, -100, 100);
  }
  if (options.repeat_penalty != 1) {
    for (const TokenId token : prompt) {
      answer_counts_.try_emplace(token, 0);
    }
  }
}

TokenId Sampler::sample(std::span<const float> logits, text::grammar::Matcher* grammar) {
  logits = adjust(logits);
  const float largest = find_block_maxima(logits);
  std::optional<TokenId> token =
      grammar == nullptr ? choose(logits, largest) : choose_without_mask(logits, largest, *grammar);
  if (!token) {
    logits = apply(grammar->mask(), logits);
    token = choose(logits, find_block_maxima(logits));
  }
  ++answer_counts_[*token];
  return *token;
}

bool Sampler::is_greedy() const {
  // Below this, the reciprocal of the temperature overflows a float.
  constexpr double least_temperature = 1e-30;
  return options_.temperature < least_temperature;
}

TokenId Sampler::choose(std::span<const float> logits, float largest) {
  if (is_greedy()) {
    collect(logits, largest);
    return candidates_.front().token;
  }
  if (is_limited(logits)) {
    collect(logits, kth_block_maximum(options_.top_k));
    return draw_from_top();
  }
  return is_unfiltered(logits) ? draw_from_all(logits, largest)
                               : draw(collect_nucleus(logits, largest));
}

// Masks are costly where many tokens are allowed, and there the likeliest mostly are.
std::optional<TokenId> Sampler::choose_without_mask(std::span<const float> logits, float largest,
                                                    text::grammar::Matcher& grammar) {
  // Drawing from all, and then from the allowed if that failed, gives the allowed their shares.
  if (is_greedy() || is_unfiltered(logits)) {
    const TokenId token = choose(logits, largest);
    return grammar.allows(token) ? std::optional(token) : std::nullopt;
  }
  if (is_limited(logits) && 3 * options_.top_k <= block_maxima_.size()) {
    collect(logits, kth_block_maximum(3 * options_.top_k));
    std::erase_if(candidates_, [&](const Candidate& next) { return !grammar.allows(next.token); });
    if (candidates_.size() >= options_.top_k) {
      return draw_from_top();
    }
  }
  return std::nullopt;
}

std::span<const float> Sampler::adjust(std::span<const float> logits) {
  const bool penalises = options_.repeat_penalty != 1 || options_.presence_penalty != 0 ||
                         options_.frequency_penalty != 0;
  if (!penalises && bias_.empty()) {
    return logits;
  }
  adjusted_.assign(logits.begin(), logits.end());
  for (const auto& [token, amount] : bias_) {
    // A draft model may have fewer tokens.
    if (static_cast<size_t>(token) < adjusted_.size()) {
      adjusted_[token] += amount;
    }
  }
  if (!penalises) {
    return adjusted_;
  }
  for (const auto& [token, count] : answer_counts_) {
    double logit = adjusted_.at(token);
    logit = logit > 0 ? logit / options_.repeat_penalty : logit * options_.repeat_penalty;
    logit -= count * options_.frequency_penalty + (count > 0 ? options_.presence_penalty : 0);
    adjusted_[token] = static_cast<float>(logit);
  }
  return adjusted_;
}

// Each run of 64 is copied or cleared whole, and then its few exceptions are put right.
std::span<const float> Sampler::apply(const text::grammar::TokenMask& mask,
                                      std::span<const float> logits) {
  if (mask.first() >= logits.size()) {
    fail(ErrorCode::Unsupported, "the model has no token that the grammar allows here");
  }
  constexpr size_t run = text::grammar::TokenMask::word_bits;
  masked_.resize(divide_up(logits.size(), run) * run);
  for (size_t first = 0; first < logits.size(); first += run) {
    const uint64_t allowed = mask.word(first / run);
    const bool copies = first + run <= logits.size() && allowed != 0 &&
                        std::cmp_greater(std::popcount(allowed), run / 2);
    if (copies) {
      std::copy_n(&logits[first], run, &masked_[first]);
    } else {
      std::fill_n(&masked_[first], run, excluded);
    }
    for (uint64_t rest = copies ? ~allowed : allowed; rest != 0; rest &= rest - 1) {
      const size_t token = first + std::countr_zero(rest);
      masked_[token] = copies || token >= logits.size() ? excluded : logits[token];
    }
  }
  return std::span(masked_).first(logits.size());
}

float Sampler::find_block_maxima(std::span<const float> logits) {
  block_maxima_.resize(divide_up(logits.size(), block_size));
  for (size_t block = 0; block < block_maxima_.size(); ++block) {
    const auto values = block_of(logits, block);
    block_maxima_[block] = kernels_.maximum(values.data(), values.size());
  }
  const float largest = std::ranges::max(block_maxima_);
  require_finite(largest);
  return largest;
}

void Sampler::collect(std::span<const float> logits, float least) {
  candidates_.clear();
  for (size_t block = 0; block < block_maxima_.size(); ++block) {
    if (block_maxima_[block] >= least) {
      collect_from(logits, block, least);
    }
  }
}

void Sampler::collect_from(std::span<const float> logits, size_t block, float least) {
  auto token = static_cast<TokenId>(block * block_size);
  for (const float logit : block_of(logits, block)) {
    if (logit >= least) {
      candidates_.push_back({token, logit, 0});
    }
    ++token;
  }
}

void Sampler::keep_likeliest(size_t count) {
  const auto rank = [](const Candidate& c) { return std::pair(-c.logit, c.token); };
  if (count < candidates_.size()) {
    std::ranges::nth_element(candidates_, candidates_.begin() + count, {}, rank);
    candidates_.resize(count);
  }
  std::ranges::sort(candidates_, {}, rank);
}

// At least k logits reach this, or else all that are not excluded.
float Sampler::kth_block_maximum(size_t k) const {
  if (k > block_maxima_.size()) {
    return lowest;
  }
  std::vector<float> maxima = block_maxima_;
  std::ranges::nth_element(maxima, maxima.begin() + (k - 1), std::greater());
  return std::max(maxima[k - 1], lowest);
}

double Sampler::total_weight(std::span<const float> logits, float largest) const {
  const auto sum = [&](std::span<const float> values) {
    return kernels_.sum_exponentials(values.data(), values.size(), largest,
                                     static_cast<float>(1 / options_.temperature));
  };
  const double total = sum(logits);
  if (!std::isnan(total)) {
    return total;
  }
  std::vector<float> numbers(logits.begin(), logits.end());
  std::erase_if(numbers, [](float logit) { return std::isnan(logit); });
  return sum(numbers);
}

// Weights are relative to the likeliest token's. Returns their sum.
double Sampler::weigh_candidates(float largest) {
  double total = 0;
  for (Candidate& candidate : candidates_) {
    candidate.weight = std::exp((candidate.logit - largest) / options_.temperature);
    total += candidate.weight;
  }
  return total;
}

// Without top-k. Returns the weight that top-p takes its share of.
double Sampler::collect_nucleus(std::span<const float> logits, float largest) {
  const auto collect_down_to = [&](double weight) {
    const double least = largest + options_.temperature * std::log(weight);
    collect(logits, static_cast<float>(std::max<double>(least, lowest)));
    return weigh_candidates(largest);
  };
  // All the tokens lighter than the second bound weigh less than top-p leaves out.
  const double least_weight = std::max(options_.min_p, (1 - options_.top_p) / logits.size());
  if (options_.top_p == 1) {
    return collect_down_to(least_weight);
  }
  // Most nuclei end far above that bound, so the search widens by steps and sorts only what it
  // must.
  const double total = total_weight(logits, largest);
  double weight = 1;
  do {
    weight = std::max(weight / 32, least_weight);
  } while (collect_down_to(weight) < options_.top_p * total && weight > least_weight);
  keep_likeliest(candidates_.size());
  return total;
}

// With no filter, the vector kernel weighs the blocks, and only the one that is drawn is searched.
TokenId Sampler::draw_from_all(std::span<const float> logits, float largest) {
  std::vector<double> passed = {0};
  for (size_t block = 0; block < block_maxima_.size(); ++block) {
    const bool is_empty = block_maxima_[block] == excluded;
    passed.push_back(passed.back() +
                     (is_empty ? 0 : total_weight(block_of(logits, block), largest)));
  }
  const double target = uniform() * passed.back();
  const size_t block = std::ranges::upper_bound(passed, target) - passed.begin() - 1;
  candidates_.clear();
  collect_from(logits, block, lowest);
  weigh_candidates(largest);
  return candidate_at(target - passed[block]);
}

TokenId Sampler::draw_from_top() {
  keep_likeliest(options_.top_k);
  return draw(weigh_candidates(candidates_.front().logit));
}

TokenId Sampler::draw(double total) {
  double kept = 0;
  for (Candidate& candidate : candidates_) {
    const bool nucleus_is_full = options_.top_p < 1 && kept > 0 && kept >= options_.top_p * total;
    candidate.weight = nucleus_is_full || candidate.weight < options_.min_p ? 0 : candidate.weight;
    kept += candidate.weight;
  }
  return candidate_at(uniform() * kept);
}

// The standard fixes the engine's numbers but not its distributions', so none is used.
double Sampler::uniform() {
  return static_cast<double>(random_() >> 11) * 0x1p-53;
}

TokenId Sampler::candidate_at(double target) const {
  double passed = 0;
  for (const Candidate& candidate : candidates_) {
    passed += candidate.weight;
    if (passed > target) {
      return candidate.token;
    }
  }
  return std::ranges::max(candidates_, {}, &Candidate::weight).token;
}

}  // namespace idaten::llm
