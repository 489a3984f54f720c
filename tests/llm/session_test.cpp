#include "llm/session.h"

#include <gtest/gtest.h>

#include <deque>

#include "support/errors.h"
#include "support/floats.h"
#include "toy_model.h"

namespace idaten::llm {
namespace {

using namespace idaten::testing;
using ::testing::ElementsAreArray;
using Tokens = std::vector<TokenId>;

class SessionTest : public ::testing::Test {
 protected:
  Tokens text(size_t count) { return random.indices(count, ToyDecoder::vocabulary); }

  // Whether the logits are those that a new session gives after these tokens.
  ::testing::AssertionResult follow(std::span<const float> logits, const Tokens& tokens) {
    return same_bits(logits, Session(model, pool).append(tokens));
  }

  Random random;
  platform::WorkerPool pool{2};
  const Model model = load_toy(pool);
  std::atomic<bool> cancel = false;
  Session session{model, pool, {.prefill_chunk = 50, .cancel = &cancel}};
};

Tokens joined(Tokens first, const Tokens& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

TEST_F(SessionTest, ChunksNeverChangeTheLogits) {
  const Tokens tokens = text(270);
  const std::span<const float> expected = session.append(tokens);
  for (const size_t chunk : {1, 7, 64, 269, 270}) {
    EXPECT_TRUE(same_bits(Session(model, pool, {.prefill_chunk = chunk}).append(tokens), expected))
        << chunk;
  }
}

TEST_F(SessionTest, VisitsTheLogitsThatEachTokenWouldGiveAlone) {
  const Tokens tokens = text(70);
  Session stepwise(model, pool);
  session.append(tokens, [&](std::span<const float> logits) {
    EXPECT_TRUE(same_bits(logits, stepwise.append({&tokens.at(stepwise.tokens().size()), 1})));
  });
  EXPECT_THAT(stepwise.tokens(), ElementsAreArray(tokens));
}

TEST_F(SessionTest, AssignGivesFreshLogitsWhateverItKeeps) {
  Tokens tokens = text(140);
  session.assign(tokens);
  const std::pair<size_t, size_t> edits[] = {{140, 0}, {140, 3}, {128, 1}, {127, 0},
                                             {65, 9},  {64, 0},  {63, 70}, {0, 5}};
  for (const auto& [kept, added] : edits) {
    tokens = joined(part(tokens, 0, kept), text(added));
    EXPECT_TRUE(follow(session.assign(tokens), tokens)) << kept << " + " << added;
    EXPECT_THAT(session.tokens(), ElementsAreArray(tokens));
  }
}

TEST_F(SessionTest, AssignKeepsTheSharedPrefixEvenIfCancelled) {
  const Tokens prefix = text(70);
  session.assign(joined(prefix, {1, 2, 3}));
  cancel = true;
  const Tokens edited = joined(prefix, {4, 2, 3});
  EXPECT_THAT([&] { session.assign(edited); }, fails_with(ErrorCode::Cancelled, "cancelled"));
  EXPECT_THAT(session.tokens(), ElementsAreArray(prefix));
  cancel = false;
  EXPECT_TRUE(follow(session.assign(edited), edited));
}

TEST_F(SessionTest, ResumesAfterACancellationBetweenChunks) {
  const Tokens tokens = text(120);
  EXPECT_THAT([&] { session.append(tokens, [&](std::span<const float>) { cancel = true; }); },
              fails_with(ErrorCode::Cancelled, "cancelled"));
  EXPECT_THAT(session.tokens(), ElementsAreArray(part(tokens, 0, 50)));
  cancel = false;
  EXPECT_TRUE(follow(session.assign(tokens), tokens));
}

TEST_F(SessionTest, TruncationReturnsPagesAndForgetsTheRest) {
  const Tokens tokens = text(129);
  session.append(tokens);
  const std::pair<size_t, size_t> pages_at[] = {{200, 3}, {128, 2}, {65, 2}, {64, 1}, {30, 1}};
  for (const auto& [size, pages] : pages_at) {
    session.truncate(size);
    EXPECT_EQ(session.kv().bytes_in_use(), pages * model.program.page_bytes()[0]) << size;
  }
  const Tokens more = text(100);
  EXPECT_TRUE(follow(session.append(more), joined(part(tokens, 0, 30), more)));
}

TEST_F(SessionTest, TakesItsOwnTokensAsInput) {
  const Tokens tokens = text(110);
  session.append(tokens);
  EXPECT_TRUE(follow(session.append(session.tokens()), joined(tokens, tokens)));
  EXPECT_TRUE(follow(session.assign(session.tokens().subspan(20, 120)),
                     part(joined(tokens, tokens), 20, 120)));
}

TEST_F(SessionTest, ARefusedPromptChangesNothing) {
  const Tokens tokens = text(10);
  session.append(tokens);
  EXPECT_THAT([&] { session.append(text(311)); },
              fails_with(ErrorCode::ContextOverflow, "321 tokens, but the context holds 320"));
  EXPECT_THAT([&] { session.assign(text(321)); }, fails_with(ErrorCode::ContextOverflow, "321"));
  EXPECT_THAT([&] { session.append({}); }, fails_with(ErrorCode::InvalidArgument, "empty"));
  EXPECT_THAT([&] { session.assign({}); }, fails_with(ErrorCode::InvalidArgument, "empty"));
  for (const TokenId bad : {-1, TokenId{ToyDecoder::vocabulary}}) {
    EXPECT_THAT([&] { session.append(Tokens{1, bad, 2}); },
                fails_with(ErrorCode::InvalidArgument, "out of range"));
  }
  const Tokens to_the_brim = text(310);
  EXPECT_TRUE(follow(session.append(to_the_brim), joined(tokens, to_the_brim)));
}

TEST_F(SessionTest, SequencesInOnePassGetTheLogitsThatTheyWouldAlone) {
  Evaluator& evaluator = session.evaluator();
  std::deque<Sequence> sequences;
  while (sequences.size() < 4) {
    sequences.emplace_back(evaluator.kv());
  }
  // More shapes than there are plans kept, with sequences that sit out and that shrink.
  for (size_t pass = 0; pass < 30; ++pass) {
    std::vector<Tokens> added(sequences.size());
    std::vector<Continuation> batch;
    sequences[pass % 4].truncate(100);
    for (size_t index = pass % 3; index < sequences.size(); ++index) {
      added[index] = text(1 + (pass * 7 + index * 11) % 23);
      batch.push_back({&sequences[index], added[index], std::min(added[index].size(), index % 3)});
    }
    evaluator.evaluate(batch);
    size_t row = 0;
    for (const Continuation& share : batch) {
      for (size_t after = share.logit_rows; after-- > 0;) {
        const auto tokens = share.sequence->tokens().first(share.sequence->size() - after);
        EXPECT_TRUE(follow(evaluator.logits(row++), {tokens.begin(), tokens.end()})) << pass;
      }
    }
  }
  sequences.clear();
  EXPECT_EQ(session.kv().bytes_in_use(), 0);
}

TEST_F(SessionTest, RefusesOptionsThatCannotWork) {
  EXPECT_THAT([&] { Session(model, pool, {.context = 321}); },
              fails_with(ErrorCode::InvalidArgument, "321 tokens is more than the model's 320"));
  EXPECT_THAT([&] { Session(model, pool, {.prefill_chunk = 0}); },
              fails_with(ErrorCode::InvalidArgument, "at least one token"));
}

}  // namespace
}  // namespace idaten::llm
