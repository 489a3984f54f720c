#include "llm/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>

#include "lowering/isa_choice.h"
#include "support/errors.h"
#include "support/floats.h"
#include "support/random.h"
#include "text/grammar/compiler.h"
#include "text/grammar/free_text.h"
#include "text/grammar/matcher.h"
#include "text/tokenizer/toy_vocabulary.h"

namespace idaten::llm {
namespace {

using namespace idaten::testing;
using ::testing::ElementsAre;

constexpr size_t vocabulary = 50021;

const kernels::RowKernels& row_kernels() {
  return lowering::default_isa().rows();
}

std::vector<TokenId> draws(SamplingOptions options, const Floats& logits, size_t count,
                           const std::vector<TokenId>& prompt = {}) {
  options.seed = options.seed.value_or(1);
  Sampler sampler(options, row_kernels(), prompt);
  std::vector<TokenId> tokens(count);
  std::ranges::generate(tokens, [&] { return sampler.sample(logits); });
  return tokens;
}

// Sorts the whole vocabulary, and applies each filter as it is defined.
class PlainSampler {
 public:
  explicit PlainSampler(const Floats& logits) {
    for (size_t token = 0; token < logits.size(); ++token) {
      if (std::isfinite(logits[token])) {
        ranked_.push_back({static_cast<TokenId>(token), logits[token]});
      }
    }
    std::ranges::stable_sort(ranked_, std::greater(), &Entry::value);
  }

  std::vector<TokenId> draws(const SamplingOptions& options, size_t count) const {
    std::vector<Entry> kept = weigh(options);
    // The sampler lays tokens out in the order of their ids when no filter needs their ranks.
    if (options.top_k == 0 && options.top_p == 1) {
      std::ranges::sort(kept, {}, &Entry::token);
    }
    const double total = sum(kept);
    std::mt19937_64 random(*options.seed);
    std::vector<TokenId> tokens(count);
    for (TokenId& token : tokens) {
      double left = std::ldexp(static_cast<double>(random() >> 11), -53) * total;
      for (size_t index = 0; left >= 0; ++index) {
        token = kept.at(index).token;
        left -= kept[index].value;
      }
    }
    return tokens;
  }

 private:
  struct Entry {
    TokenId token;
    double value;
  };

  static double sum(const std::vector<Entry>& entries) {
    double total = 0;
    for (const Entry& entry : entries) {
      total += entry.value;
    }
    return total;
  }

  std::vector<Entry> weigh(const SamplingOptions& options) const {
    std::vector<Entry> kept = ranked_;
    kept.resize(options.top_k == 0 ? kept.size() : std::min(options.top_k, kept.size()));
    for (Entry& entry : kept) {
      entry.value = std::exp((entry.value - ranked_[0].value) / options.temperature);
    }
    const double wanted = options.top_p * sum(kept);
    size_t nucleus = 0;
    for (double mass = 0; nucleus == 0 || (nucleus < kept.size() && mass < wanted); ++nucleus) {
      mass += kept[nucleus].value;
    }
    kept.resize(nucleus);
    std::erase_if(kept, [&](const Entry& entry) { return entry.value < options.min_p; });
    return kept;
  }

  std::vector<Entry> ranked_;
};

// Like a model's: some hundred likely tokens, over a tail that has weight only as a whole.
Floats model_like_logits() {
  Random random;
  Floats logits = random.floats(vocabulary, 2);
  for (const int32_t token : random.indices(300, vocabulary)) {
    logits[token] = 10 + random.floats(1, 4)[0];
  }
  logits.back() = 14;
  return logits;
}

void expect_plain_results(const Floats& logits) {
  const PlainSampler plain(logits);
  uint64_t seed = 0;
  for (const size_t top_k : {0, 1, 40, 1000}) {
    for (const double top_p : {0.0, 0.6, 0.95, 1.0}) {
      for (const double min_p : {0.0, 0.05, 1.0}) {
        SamplingOptions options = {seed % 2 == 0 ? 0.7 : 1.2, top_k, top_p, min_p};
        options.seed = ++seed;
        EXPECT_EQ(draws(options, logits, 4), plain.draws(options, 4))
            << fmt::format("top-k {}, top-p {}, min-p {}", top_k, top_p, min_p);
      }
    }
  }
}

TEST(Sampler, DrawsWhatAFullSortDraws) {
  expect_plain_results(model_like_logits());
}

TEST(Sampler, FindsANucleusThatReachesFarIntoTheTail) {
  expect_plain_results(Random().floats(vocabulary, 8));
}

TEST(Sampler, BreaksTiesTowardsTheLowerId) {
  Floats logits = model_like_logits();
  for (float& logit : logits) {
    logit = std::round(logit);
  }
  expect_plain_results(logits);
}

TEST(Sampler, PassesOverNaNAndMinusInfinity) {
  Floats logits = model_like_logits();
  std::fill_n(logits.begin(), 600, NAN);
  for (size_t token = 600; token < vocabulary; token += 7) {
    logits[token] = token % 2 == 0 ? NAN : -INFINITY;
  }
  expect_plain_results(logits);
}

TEST(Sampler, DrawsInProportionToTheProbabilities) {
  constexpr size_t count = 4000;
  const Floats probabilities = {0.1, 0.6, 0, 0.3};
  Floats logits(probabilities.size());
  std::ranges::transform(probabilities, logits.begin(), [](float p) { return std::log(p); });
  for (const size_t top_k : {0, 3, 4, 5}) {
    const SamplingOptions options = {.temperature = 1, .top_k = top_k, .top_p = 1, .min_p = 0};
    const std::vector<TokenId> tokens = draws(options, logits, count);
    for (TokenId token = 0; token < 4; ++token) {
      const double p = probabilities[token];
      EXPECT_NEAR(std::ranges::count(tokens, token), count * p, 4 * std::sqrt(count * p * (1 - p)));
    }
  }
}

TEST(Sampler, TakesTheFirstOfTheLikeliestWhenGreedy) {
  Floats logits = model_like_logits();
  logits[0] = NAN;
  logits[777] = logits[778] = logits[40000] = 20;
  EXPECT_THAT(draws({.temperature = 0}, logits, 3), ::testing::Each(777));
}

TEST(Sampler, CopesWithTheLeastTemperaturesAndTheLargestLogits) {
  for (const double temperature : {1e-300, 1e-38, 1e-29, 1e-6, 1000.0}) {
    for (const double top_p : {0.9, 1.0}) {
      EXPECT_THAT(draws({temperature, 0, top_p, 0}, {-3e38, 2e38, 3e38, 0}, 3), ::testing::Each(2));
    }
  }
}

TEST(Sampler, RefusesLogitsWithNoFiniteMaximum) {
  for (const Floats& logits : {Floats{NAN, NAN}, Floats{-INFINITY, NAN}, Floats{0, INFINITY}}) {
    for (const double temperature : {0, 1}) {
      EXPECT_THAT([&] { draws({temperature}, logits, 1); },
                  fails_with(ErrorCode::InvalidFile, "not finite"));
    }
  }
}

TEST(Sampler, TheRepeatPenaltyCountsThePromptAndLowersLogitsOfEitherSign) {
  const SamplingOptions options = {.temperature = 0, .repeat_penalty = 2};
  EXPECT_THAT(draws(options, {5, 4, 3, 2}, 4, {0, 0}), ElementsAre(1, 2, 0, 0));
  EXPECT_THAT(draws(options, {-2, -3, -5}, 3, {0}), ElementsAre(1, 0, 0));
}

TEST(Sampler, PresenceAndFrequencyPenaltiesCountOnlyTheAnswer) {
  EXPECT_THAT(draws({.temperature = 0, .presence_penalty = 2}, {5, 4, 2}, 4, {0}),
              ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(draws({.temperature = 0, .frequency_penalty = 2}, {5, 4, 1.5}, 5, {0}),
              ElementsAre(0, 1, 0, 1, 2));
}

TEST(Sampler, NamesAnOptionThatIsOutOfRange) {
  const std::pair<SamplingOptions, const char*> cases[] = {
      {{.temperature = -1}, "the temperature is -1; it must be from 0 to 1000"},
      {{.top_p = 1.5}, "top-p is 1.5"},
      {{.min_p = NAN}, "min-p is nan"},
      {{.repeat_penalty = 0}, "the repeat penalty is 0"},
      {{.presence_penalty = INFINITY}, "the presence penalty is inf"},
      {{.frequency_penalty = -1001}, "the frequency penalty is -1001"}};
  for (const auto& entry : cases) {
    EXPECT_THAT([&] { draws(entry.first, {0}, 1); },
                fails_with(ErrorCode::InvalidArgument, entry.second));
  }
}

TEST(Sampler, AddsTheBiasBeforeThePenalties) {
  Sampler sampler({.temperature = 0, .repeat_penalty = 2}, row_kernels(), {}, {{1, 4}, {2, -100}});
  const Floats logits = {4, 2, 90};
  EXPECT_EQ(sampler.sample(logits), 1);
  EXPECT_EQ(sampler.sample(logits), 0);
  EXPECT_THAT([] { Sampler({}, row_kernels(), {}, {{0, NAN}}); },
              fails_with(ErrorCode::InvalidArgument, "logit bias is nan"));
}

// Allows the tokens of a model_like_logits() whose ids are not multiples of `period`, or only those
// that are. Its vocabulary lacks the last few.
text::grammar::Matcher matcher_for(size_t period, bool only_multiples, Floats& masked) {
  ToyVocabulary toy = ToyVocabulary::byte_level();
  for (size_t token = 0; token < vocabulary; ++token) {
    const bool is_word = token >= 256 && token < vocabulary - 70;
    const bool is_allowed = is_word && (token % period == 0) == only_multiples;
    if (is_word) {
      toy.spellings.push_back(formatted("{}!{}", is_allowed ? 'a' : 'b', token));
      toy.kinds.push_back(text::TokenKind::Normal);
    }
    masked[token] = is_allowed || token == 'a' ? masked[token] : -INFINITY;
  }
  using namespace text::grammar;
  const text::GrammarCompiler compiler{text::Tokenizer(toy)};
  return Matcher(compiler.compile(sequence({literal("a"), free_text()})));
}

TEST(Sampler, UnderAGrammarDrawsAsIfOtherTokensHadNoLogits) {
  const Floats logits = model_like_logits();
  for (const bool is_sparse : {false, true}) {
    Floats masked = logits;
    text::grammar::Matcher matcher = matcher_for(9, is_sparse, masked);
    for (const SamplingOptions& options :
         {SamplingOptions{.temperature = 0, .seed = 1},
          {.seed = 2},
          {1000, 500, 1, 0, 1, 0, 0, 3},
          {.top_k = 0, .seed = 4},
          {.temperature = 1000, .top_k = 0, .top_p = 1, .seed = 5}}) {
      Sampler sampler(options, row_kernels(), {});
      for (const TokenId expected : draws(options, masked, 6)) {
        EXPECT_EQ(sampler.sample(logits, &matcher), expected) << *options.seed;
      }
    }
  }
}

TEST(Sampler, UnderAGrammarKeepsTheProportionsOfTheAllowed) {
  Floats logits(256, -30);
  logits['a'] = std::log(0.1F);
  logits['b'] = std::log(0.3F);
  logits['c'] = std::log(0.6F);
  using namespace text::grammar;
  const text::GrammarCompiler compiler{text::Tokenizer(ToyVocabulary::byte_level())};
  Matcher matcher(compiler.compile(choice({literal("a"), literal("b")})));
  Sampler sampler({1, 0, 1, 0, 1, 0, 0, 1}, row_kernels(), {});
  std::vector<TokenId> tokens(2000);
  std::ranges::generate(tokens, [&] { return sampler.sample(logits, &matcher); });
  EXPECT_NEAR(std::ranges::count(tokens, 'a'), 500, 80);
  EXPECT_EQ(std::ranges::count(tokens, 'a') + std::ranges::count(tokens, 'b'), 2000);
}

TEST(LikeliestTokens, AreTheFirstOfAFullSort) {
  Floats logits = model_like_logits();
  logits[40] = logits[7] = 15;
  std::vector<TokenId> ranked(vocabulary);
  std::iota(ranked.begin(), ranked.end(), 0);
  std::ranges::stable_sort(ranked, std::greater(), [&](TokenId token) { return logits[token]; });
  const std::vector<Alternative> best = likeliest_tokens(row_kernels(), logits, 20);
  ASSERT_EQ(best.size(), 20);
  for (size_t rank = 0; rank < best.size(); ++rank) {
    EXPECT_EQ(best[rank].token, ranked[rank]);
    EXPECT_EQ(best[rank].logprob, log_probability(row_kernels(), logits, ranked[rank]));
  }
  EXPECT_EQ(likeliest_tokens(row_kernels(), Floats{1, -INFINITY, 2}, 5).size(), 2);
}

TEST(LogProbability, MatchesASoftmaxInDouble) {
  Floats logits = model_like_logits();
  double total = 0;
  for (const double logit : logits) {
    total += std::exp(logit);
  }
  for (const TokenId token : {0, 1234, int{vocabulary} - 1}) {
    EXPECT_NEAR(log_probability(row_kernels(), logits, token), logits[token] - std::log(total),
                1e-6);
  }
  logits[5] = NAN;
  EXPECT_THAT([&] { log_probability(row_kernels(), logits, 0); },
              fails_with(ErrorCode::InvalidFile, "not finite"));
}

}  // namespace
}  // namespace idaten::llm
