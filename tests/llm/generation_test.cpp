#include "llm/generation.h"

#include <gtest/gtest.h>

#include "generation_fixture.h"
#include "support/errors.h"
#include "text/grammar/free_text.h"

namespace idaten::llm {
namespace {

using namespace idaten::testing;
using ::testing::ElementsAreArray;

TEST_F(GenerationTest, SamplesEachTokenFromTheLogitsOfAllBeforeIt) {
  Prompt prompt = prompt_of(70);
  const Generation answer = generate(session, tokenizer, prompt, seeded, {});
  Sampler sampler(seeded.sampling, model.program.isa().rows(), prompt.tokens);
  ASSERT_EQ(answer.tokens.size(), 60);
  for (const TokenId token : answer.tokens) {
    EXPECT_EQ(token, sampler.sample(session.assign(prompt.tokens)));
    prompt.tokens.push_back(token);
  }
}

TEST_F(GenerationTest, DraftsFromTheContextNeverChangeAnAnswer) {
  size_t drafted = 0;
  size_t accepted = 0;
  for (GenerationOptions options : {greedy, seeded, varied}) {
    const Prompt prompt = prompt_of(55);
    const Generation expected = plain(prompt, options);
    EXPECT_EQ(expected.drafted_tokens, 0);
    for (const std::optional<size_t> length : {std::optional<size_t>(), {1}, {4}, {1000}}) {
      options.draft_tokens = length;
      const Generation answer = generate(session, tokenizer, prompt, options, {});
      EXPECT_EQ(outcome(answer), outcome(expected)) << length.value_or(0);
      EXPECT_EQ(session.tokens().size(), 55 + 60 - 1);
      drafted += answer.drafted_tokens;
      accepted += answer.accepted_tokens;
    }
  }
  EXPECT_GT(accepted, 0);
  EXPECT_GT(drafted, accepted);
}

TEST_F(GenerationTest, DraftsFromAnotherModelNeverChangeAnAnswer) {
  const std::shared_ptr<const Model> small(new Model(load_toy(pool, {.layers = 1})));
  Session drafting(model, pool, {.draft_model = small});
  for (GenerationOptions options : {greedy, seeded, varied}) {
    const Prompt prompt = prompt_of(20);
    const Generation expected = plain(prompt, options);
    EXPECT_EQ(outcome(generate(drafting, tokenizer, prompt, options, {})), outcome(expected));
    options.draft_tokens = 3;
    const Generation answer = generate(drafting, tokenizer, prompt, options, {});
    EXPECT_EQ(outcome(answer), outcome(expected));
    EXPECT_GE(answer.drafted_tokens, 40);
  }
}

TEST_F(GenerationTest, AConstrainedAnswerIsTheSameWithDraftsAndInABatch) {
  using namespace text::grammar;
  const Rule row = sequence({choice({literal("AB"), literal("AC"), literal("1")}), literal(",")});
  const auto grammar = text::GrammarCompiler(tokenizer).compile(repeat(row));
  const std::vector prompts = {prompt_of(30), prompt_of(9)};
  size_t accepted = 0;
  for (GenerationOptions options : {greedy, seeded, varied}) {
    options.grammar = grammar;
    options.logit_bias = {{',', -100}, {'Z', 100}};
    const Generation expected = plain(prompts[0], options);
    EXPECT_EQ(expected.text.find_first_not_of("ABC1,"), std::string::npos);
    EXPECT_EQ(outcome(generate_batch(session, tokenizer, prompts, options)[0]), outcome(expected));
    options.draft_tokens = 4;
    const Generation answer = generate(session, tokenizer, prompts[0], options, {});
    EXPECT_EQ(outcome(answer), outcome(expected));
    accepted += answer.accepted_tokens;
  }
  EXPECT_GT(accepted, 0);
}

TEST_F(GenerationTest, AGrammarDecidesWhereAnAnswerMayEnd) {
  using namespace text::grammar;
  tokenizer = tokenizer_ending_at({5});
  const text::GrammarCompiler compiler(tokenizer);
  GenerationOptions options = greedy;
  options.logit_bias = {{5, 100}};
  options.grammar = compiler.compile(sequence({literal("AB"), free_text()}));
  EXPECT_EQ(plain(prompt_of(5), options).tokens, (std::vector<TokenId>{'A', 'B', 5}));
  options.grammar = compiler.compile(literal("AB"));
  options.max_tokens = 2;
  EXPECT_EQ(plain(prompt_of(5), options).finish_reason, FinishReason::End);
  options.grammar = compiler.compile(literal("z"));  // The model has no logit for it.
  EXPECT_THAT([&] { plain(prompt_of(5), options); },
              testing::fails_with(ErrorCode::Unsupported, "no token"));
}

TEST_F(GenerationTest, IgnoresTheEndSpellsControlTokensAndNamesTheStopString) {
  testing::ToyVocabulary vocabulary = testing::ToyVocabulary::byte_level();
  vocabulary.kinds['A'] = text::TokenKind::Control;
  vocabulary.end_tokens = {'B'};
  tokenizer = text::Tokenizer(vocabulary);
  GenerationOptions options = {{.temperature = 0}, 3, {"Z", "AA"}};
  options.logit_bias = {{'A', 100}};
  EXPECT_EQ(plain(prompt_of(5), options).text, "");
  options.spelled_tokens = {'A'};
  EXPECT_EQ(plain(prompt_of(5), options).stop_string, "AA");

  options.logit_bias = {{'B', 100}};
  options.ignore_end = true;
  options.top_logprobs = 4;
  const Generation answer = plain(prompt_of(5), options);
  EXPECT_EQ(answer.tokens, std::vector<TokenId>(3, 'B'));
  EXPECT_EQ(answer.text, "");
  EXPECT_THAT(answer.alternatives,
              ::testing::AllOf(::testing::SizeIs(3), ::testing::Each(::testing::SizeIs(4))));
  options.logit_bias = {{256, 1}};
  EXPECT_THAT([&] { plain(prompt_of(5), options); },
              testing::fails_with(ErrorCode::InvalidArgument, "token 256"));
}

// The model drafts for itself, so every end falls inside a draft that is right.
TEST_F(GenerationTest, AnAnswerEndsInsideADraftWhereItWouldWithoutOne) {
  const std::shared_ptr<const Model> itself(&model, [](const Model*) {});
  const Prompt prompt = prompt_of(50);
  const Generation whole = plain(prompt, varied);
  const auto check = [&](GenerationOptions options, size_t context, FinishReason reason) {
    Session drafting(model, pool, {.context = context, .draft_model = itself});
    options.draft_tokens = 7;
    const Generation answer = generate(drafting, tokenizer, prompt, options, {});
    EXPECT_EQ(outcome(answer), outcome(plain(prompt, options, context)));
    EXPECT_EQ(answer.finish_reason, reason);
    EXPECT_EQ(drafting.tokens().size(), 50 + answer.tokens.size() - 1);
    EXPECT_GE(answer.accepted_tokens + 3, answer.tokens.size() - 1);
  };
  for (size_t end = 9; end < 19; ++end) {
    check(varied, 50 + end, FinishReason::Context);
    GenerationOptions options = varied;
    options.max_tokens = end;
    check(options, 0, FinishReason::Length);
    options = varied;
    options.stop_strings = {whole.text.substr(end, 2)};
    check(options, 0, FinishReason::Stop);
    tokenizer = tokenizer_ending_at({whole.tokens[end]});
    check(varied, 0, FinishReason::End);
    tokenizer = tokenizer_ending_at({});
  }
}

TEST_F(GenerationTest, TwoGeneratorsCanTakeTurnsOnOneSession) {
  const std::array prompts = {prompt_of(30), prompt_of(70)};
  std::array generators = {Generator(session, tokenizer, prompts[0], varied),
                           Generator(session, tokenizer, prompts[1], varied)};
  std::array<std::string, 2> texts;
  for (size_t turn = 0; turn < 2 * varied.max_tokens; ++turn) {
    texts[turn % 2] += generators[turn % 2].next().value_or("");
  }
  for (const size_t index : {0, 1}) {
    EXPECT_EQ(generators[index].next(), std::nullopt);
    EXPECT_EQ(outcome(generators[index].result()), outcome(plain(prompts[index], varied)));
    EXPECT_EQ(texts[index], generators[index].result().text);
  }
}

TEST_F(GenerationTest, CancellingKeepsTheTextSoFar) {
  const Prompt prompt = prompt_of(10);
  const Generation answer = generate(session, tokenizer, prompt, varied, [&](std::string_view) {
    cancel = true;
    return true;
  });
  EXPECT_EQ(answer.finish_reason, FinishReason::Cancelled);
  EXPECT_EQ(answer.text, plain(prompt, varied).text.substr(0, 1));

  const std::vector prompts(3, prompt);
  for (const Generation& each : generate_batch(session, tokenizer, prompts, varied, {2})) {
    EXPECT_EQ(each.finish_reason, FinishReason::Cancelled);
  }
}

TEST_F(GenerationTest, ABatchGivesEachPromptTheAnswerThatItGetsAlone) {
  tokenizer = tokenizer_ending_at({5});
  std::vector<Prompt> prompts;
  for (const size_t size : {3, 120, 1, 64, 300, 63, 320, 17, 49}) {
    prompts.push_back(prompt_of(size));
  }
  const Prompt own = prompt_of(5);
  session.assign(own.tokens);
  const size_t own_bytes = session.kv().bytes_in_use();
  for (const GenerationOptions& options : {greedy, seeded}) {
    std::vector<Generation> expected(prompts.size());
    std::ranges::transform(prompts, expected.begin(),
                           [&](const Prompt& prompt) { return plain(prompt, options); });
    // The last two make answers give up their pages.
    for (const SchedulerLimits limits : {batch_limits, {1}, {3}, {16, 0, 256}, {4, 0, 1}}) {
      const std::vector<Generation> answers =
          generate_batch(session, tokenizer, prompts, options, limits);
      ASSERT_EQ(answers.size(), prompts.size());
      for (size_t index = 0; index < prompts.size(); ++index) {
        EXPECT_EQ(outcome(answers[index]), outcome(expected[index]))
            << index << " of " << limits.sequences << " in " << limits.positions;
      }
      EXPECT_EQ(session.kv().bytes_in_use(), own_bytes);
    }
  }
  EXPECT_THAT(session.tokens(), ElementsAreArray(own.tokens));
}

TEST_F(GenerationTest, ABatchTakesNoMorePagesThanItsLimit) {
  const std::vector prompts(8, prompt_of(60));
  generate_batch(session, tokenizer, prompts, varied, {8, 0, 4 * ir::page_positions});
  // Pages start as zeros, and a released one is reused first.
  const auto was_written = [&](const std::byte* page) {
    return std::any_of(page, page + model.program.page_bytes()[0],
                       [](std::byte value) { return value != std::byte{0}; });
  };
  EXPECT_EQ(std::ranges::count_if(session.kv()[PageKind::Full].pages(0).first(16), was_written), 4);
}

TEST_F(GenerationTest, ABatchNamesThePromptThatItRefuses) {
  EXPECT_TRUE(generate_batch(session, tokenizer, {}, greedy).empty());
  const std::vector prompts = {prompt_of(3), prompt_of(321)};
  EXPECT_THAT([&] { generate_batch(session, tokenizer, prompts, greedy); },
              fails_with(ErrorCode::ContextOverflow, "prompt 1: the prompt has 321 tokens"));
  EXPECT_THAT([&] { generate_batch(session, tokenizer, {}, greedy, {0}); },
              fails_with(ErrorCode::InvalidArgument, "at least one sequence"));
}

}  // namespace
}  // namespace idaten::llm
