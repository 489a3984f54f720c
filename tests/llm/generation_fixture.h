// A toy model with a session, and the answers that it gives alone.
#pragma once

#include <gtest/gtest.h>

#include "llm/generation.h"
#include "text/tokenizer/toy_vocabulary.h"
#include "toy_model.h"

namespace idaten::llm {

inline auto outcome(const Generation& answer) {
  return std::tuple(answer.text, answer.tokens, answer.logprobs, name_of(answer.finish_reason));
}

class GenerationTest : public ::testing::Test {
 protected:
  Prompt prompt_of(size_t count) {
    return {random.indices(count, testing::ToyDecoder::vocabulary)};
  }

  static text::Tokenizer tokenizer_ending_at(std::vector<TokenId> end_tokens) {
    testing::ToyVocabulary vocabulary = testing::ToyVocabulary::byte_level();
    vocabulary.end_tokens = std::move(end_tokens);
    return text::Tokenizer(vocabulary);
  }

  // With no speculation, in a session of its own.
  Generation plain(const Prompt& prompt, GenerationOptions options, size_t context = 0) {
    Session fresh(model, pool, {.context = context});
    options.draft_tokens = 0;
    return generate(fresh, tokenizer, prompt, options, {});
  }

  testing::Random random;
  platform::WorkerPool pool{1};
  const Model model = testing::load_toy(pool);
  text::Tokenizer tokenizer = tokenizer_ending_at({});
  std::atomic<bool> cancel = false;
  Session session{model, pool, {.prefill_chunk = 50, .cancel = &cancel}};
  const GenerationOptions greedy = {{.temperature = 0}, 60, {}, true};
  const GenerationOptions seeded = {
      {.temperature = 3, .top_k = 3, .min_p = 0, .frequency_penalty = 0.05, .seed = 7},
      60,
      {},
      true};
  // Draws from the whole vocabulary.
  const GenerationOptions varied = {
      {.temperature = 1000, .top_k = 0, .top_p = 1, .min_p = 0, .seed = 3}, 60, {}, true};
};

}  // namespace idaten::llm
