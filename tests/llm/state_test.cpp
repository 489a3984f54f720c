// Sliding windows, recurrent state and LongRoPE's regimes under every feature.
#include <gmock/gmock.h>

#include <deque>
#include <numeric>

#include "generation_fixture.h"
#include "llm/page_budget.h"
#include "stateful_model.h"
#include "support/errors.h"
#include "support/graphs.h"

namespace idaten::llm {
namespace {

using testing::StatefulDecoder;

constexpr StatefulDecoder only_windows = {.name = "windows", .window = 70};
constexpr StatefulDecoder some_windows = {.name = "gemma", .has_full = true, .window = 64};
constexpr StatefulDecoder hybrid = {.name = "hybrid", .has_full = true, .is_recurrent = true};
constexpr StatefulDecoder long_rope = {.name = "long_rope", .has_full = true, .short_context = 150};
constexpr StatefulDecoder everything = {"everything", true, 30, true, 150};

class StateFixture : public ::testing::Test {
 protected:
  using Text = std::vector<TokenId>;
  static constexpr TokenId end_of_turn = 100;

  explicit StateFixture(const StatefulDecoder& kinds) : decoder(kinds) {}

  Text words(size_t count) { return random.indices(count, end_of_turn); }

  static Text join(std::initializer_list<std::span<const TokenId>> parts) {
    Text all;
    for (const std::span<const TokenId> part : parts) {
      all.insert(all.end(), part.begin(), part.end());
    }
    return all;
  }

  // Whether the logits are those of a single pass over these tokens.
  ::testing::AssertionResult follow(std::span<const float> logits,
                                    std::span<const TokenId> tokens) {
    Session fresh(model, pool, {.prefill_chunk = StatefulDecoder::context});
    return testing::same_bits(logits, fresh.assign(tokens, Rollback{}));
  }

  Generation plain(const Text& prompt) {
    Session fresh(model, pool);
    GenerationOptions undrafted = options;
    undrafted.draft_tokens = 0;
    return generate(fresh, tokenizer, {prompt}, undrafted, {});
  }

  Member& add(Scheduler& scheduler, const Text& prompt) {
    scheduler.add(members.emplace_back(session.evaluator(), tokenizer, Prompt{prompt}, options));
    return members.back();
  }

  static void finish(Scheduler& scheduler) {
    while (scheduler.size() != 0) {
      scheduler.step();
    }
  }

  size_t in_use(PageKind kind) const { return session.kv()[kind].pages_in_use(); }

  static text::Tokenizer make_tokenizer() {
    testing::ToyVocabulary bytes = testing::ToyVocabulary::byte_level();
    bytes.end_tokens = {end_of_turn};
    return text::Tokenizer(bytes);
  }

  const StatefulDecoder decoder;
  testing::Random random;
  platform::WorkerPool pool{1};
  const Model model = decoder.load(pool);
  const text::Tokenizer tokenizer = make_tokenizer();
  std::atomic<bool> cancel = false;
  Session session{model, pool, {.prefill_chunk = 50, .cancel = &cancel}};
  std::deque<Member> members;
  GenerationOptions options = {.sampling = {.temperature = 0.05, .top_k = 3, .min_p = 0, .seed = 7},
                               .max_tokens = 30,
                               .logprobs = true,
                               .logit_bias = {{end_of_turn, -100}}};
};

template <const StatefulDecoder& Kinds>
class FixedState : public StateFixture {
 protected:
  FixedState() : StateFixture(Kinds) {}
};
using WindowTest = FixedState<only_windows>;
using RecurrentTest = FixedState<hybrid>;
using LongRopeTest = FixedState<long_rope>;

class StateTest : public ::testing::WithParamInterface<const StatefulDecoder*>,
                  public StateFixture {
 protected:
  StateTest() : StateFixture(*GetParam()) {}
};

INSTANTIATE_TEST_SUITE_P(, StateTest,
                         ::testing::Values(&only_windows, &some_windows, &hybrid, &long_rope,
                                           &everything),
                         [](const auto& test) { return std::string(test.param->name); });

TEST_P(StateTest, ASessionMatchesTheReference) {
  using testing::Feed;
  using testing::Indices;
  constexpr int32_t length = 200;
  const Text tokens = words(length);
  Indices positions(length);
  std::iota(positions.begin(), positions.end(), 0);
  const Feed table({1, 4}, Indices{0, 1, 2, 3});
  testing::Feeds feeds = {Feed(tokens), Feed(positions), Feed(Indices(length)), table,
                          Feed(Indices{length - 1})};
  if (decoder.short_context != 0) {
    feeds.emplace_back(Indices(length, 1));
  }
  if (decoder.is_recurrent) {
    feeds.push_back(Feed({1, 1, 4}, Indices{0, length, ir::Stretch::zeros, 0}));
  }
  if (decoder.window != 0) {
    feeds.push_back(table);
  }
  reference::Evaluator oracle(decoder.graph(), 4);
  session.append(std::span(tokens).first(length - 1));
  EXPECT_TRUE(testing::near(session.append(std::span(tokens).last(1)),
                            testing::evaluate(oracle, feeds)[0], 1e-3));
}

TEST_P(StateTest, ChunksThreadsAndShardsNeverChangeTheLogits) {
  const Text tokens = words(340);
  for (const size_t chunk : {1, 7, 64}) {
    EXPECT_TRUE(follow(Session(model, pool, {.prefill_chunk = chunk}).append(tokens), tokens));
  }
  for (const size_t groups : {1, 3}) {
    platform::WorkerPool many(
        platform::WorkerLayout{std::vector(groups, platform::WorkerGroup{3 / groups}), 3});
    const Model spread = decoder.load(many);
    Session other(spread, many, {.prefill_chunk = 200});
    other.append(std::span(tokens).first(339));
    EXPECT_TRUE(follow(other.append(std::span(tokens).last(1)), tokens)) << groups;
  }
}

TEST_P(StateTest, AnyEditsOfASessionGiveFreshLogits) {
  std::mt19937 dice(5);
  Text tokens;
  for (size_t edit = 0; edit < 40; ++edit) {
    const size_t dropped = dice() % (edit % 4 == 0 ? 200 : 20);
    tokens.resize(std::min<size_t>(tokens.size() - std::min(dropped, tokens.size()), 300));
    const Text added = words(edit % 3 == 0 ? 1 : 1 + dice() % 90);
    const size_t kept = tokens.size();
    tokens = join({tokens, added});
    std::span<const float> logits;
    testing::Floats last;
    if (edit % 5 < 2) {
      logits = session.assign(tokens);
    } else if (session.truncate(kept); edit % 5 < 4) {
      logits = session.append(added);
    } else {
      size_t rows = 0;
      session.append(added, [&](std::span<const float> row) {
        ++rows;
        last.assign(row.begin(), row.end());
      });
      EXPECT_EQ(rows, added.size());
      logits = last;
    }
    ASSERT_TRUE(follow(logits, tokens)) << edit;
    ASSERT_THAT(session.tokens(), ::testing::ElementsAreArray(tokens));
  }
  session.truncate(0);
  EXPECT_EQ(session.kv().bytes_in_use(), 0);
}

TEST_P(StateTest, DraftsNeverChangeAnAnswerAndNothingIsEvaluatedTwice) {
  StatefulDecoder other = decoder;
  other.seed = 2;
  const std::shared_ptr<const Model> itself(&model, [](const Model*) {});
  const std::shared_ptr<const Model> stranger(new Model(other.load(pool)));
  options.max_tokens = 80;
  options.draft_tokens = 15;
  const Text prompt = words(110);
  const Generation expected = plain(prompt);
  size_t rejected = 0;
  for (const auto& drafter : {std::shared_ptr<const Model>(), itself, stranger}) {
    Session drafting(model, pool, {.draft_model = drafter});
    Generator generator(drafting, tokenizer, {prompt}, options);
    while (generator.next()) {
      EXPECT_EQ(drafting.sequence().size(), prompt.size() + generator.result().tokens.size() - 1);
    }
    const Generation& answer = generator.result();
    EXPECT_EQ(outcome(answer), outcome(expected));
    EXPECT_TRUE(drafter != itself || answer.accepted_tokens == answer.drafted_tokens);
    EXPECT_TRUE(drafter != itself || answer.accepted_tokens > 60);
    rejected += answer.drafted_tokens - answer.accepted_tokens;
    // Its own, and the prompt's checkpoint.
    EXPECT_LE(drafting.kv()[PageKind::Recurrent].pages_in_use(), 2);
  }
  EXPECT_GT(rejected, 0);
}

// As a template does that opens the reasoning in the prompt, and drops it from earlier turns.
TEST_P(StateTest, AFollowUpTurnReusesTheConversationThoughTheLastTurnIsRewritten) {
  const Text opening = {7, 8, 9};
  options.max_tokens = 100;
  Scheduler scheduler(session, {}, Scheduler::Pace::Interactive);
  Session own(model, pool);
  Text history = words(160);
  size_t shared = 0;
  for (size_t turn = 0; turn < 3; ++turn) {
    history = join({history, words(40), Text{end_of_turn}});
    const Text prompt = join({history, opening});
    const Generation expected = plain(prompt);
    EXPECT_EQ(own.sequence().reusable(prompt), shared);
    EXPECT_EQ(outcome(generate(own, tokenizer, {prompt}, options, {})), outcome(expected));
    const Member& member = add(scheduler, prompt);
    finish(scheduler);
    EXPECT_EQ(member.cached_tokens(), shared);
    EXPECT_EQ(outcome(member.answer().result()), outcome(expected));
    shared = history.size();
    history = join({history, Text{1}, std::span(expected.tokens).last(20), Text{end_of_turn}});
  }
}

TEST_P(StateTest, AFollowUpTurnThatKeepsTheAnswerReusesAllOfIt) {
  Scheduler scheduler(session, {}, Scheduler::Pace::Interactive);
  const Member& first = add(scheduler, words(200));
  finish(scheduler);
  const Text prompt = join({first.answer().tokens(), words(5)});
  const Member& second = add(scheduler, prompt);
  finish(scheduler);
  EXPECT_EQ(second.cached_tokens(), 229);
  EXPECT_EQ(outcome(second.answer().result()), outcome(plain(prompt)));
}

TEST_P(StateTest, ChoicesAndPromptsWithOneBeginningCostOnePrefill) {
  Scheduler scheduler(session, {}, Scheduler::Pace::Interactive);
  const Text common = words(250);  // No pass ends just short of this.
  const Text prompt = join({common, Text{1}, words(120)});
  const Text sibling = join({common, Text{2}, words(100)});
  add(scheduler, prompt);
  const Member& choice = add(scheduler, prompt);
  const Member& other = add(scheduler, sibling);
  finish(scheduler);
  EXPECT_EQ(choice.cached_tokens(), prompt.size() - 1);
  EXPECT_EQ(other.cached_tokens(), common.size());
  EXPECT_EQ(outcome(choice.answer().result()), outcome(plain(prompt)));
  EXPECT_EQ(outcome(other.answer().result()), outcome(plain(sibling)));
}

TEST_P(StateTest, APromptDoesNotWaitAPassForAFewTokensIfItCanShareTheRest) {
  Scheduler scheduler(session, {}, Scheduler::Pace::Interactive);
  const Text common = words(210);
  const Text sibling = join({common, Text{2}, words(100)});
  add(scheduler, join({common, Text{1}, words(139)}));  // Seven passes of 50 tokens.
  const Member& other = add(scheduler, sibling);
  finish(scheduler);
  // A recurrent state can be shared only from a checkpoint.
  EXPECT_EQ(other.cached_tokens(), decoder.is_recurrent ? 210 : 200);
  EXPECT_EQ(outcome(other.answer().result()), outcome(plain(sibling)));
}

TEST_P(StateTest, ThePlaceWhereTwoPromptsPartedServesAThird) {
  Scheduler scheduler(session, {}, Scheduler::Pace::Interactive);
  const Text common = words(170);
  for (const TokenId next : {1, 2, 3}) {
    add(scheduler, join({common, Text{next}, words(150)}));
    finish(scheduler);
  }
  EXPECT_EQ(members.back().cached_tokens(), common.size());
}

TEST_P(StateTest, RandomArrivalsAndCancellationsChangeNoAnswerAndKeepToEveryBudget) {
  const Text common = join({words(70), Text{end_of_turn}, words(130)});
  size_t preemptions = 0;
  // Short of full pages, of places, and of the other kinds of page.
  for (const SchedulerLimits limits : {SchedulerLimits{6, 0, 7 * 64}, SchedulerLimits{2, 0, 4096},
                                       SchedulerLimits{16, 0, 4096, 1}}) {
    members.clear();
    Scheduler scheduler(session, limits, Scheduler::Pace::Interactive);
    std::mt19937 dice(limits.sequences);
    std::vector<Text> prompts;
    while (prompts.size() < 16 || scheduler.size() != 0) {
      if (prompts.size() < 16 && (scheduler.size() == 0 || dice() % 4 == 0)) {
        const size_t kept = dice() % 200;
        prompts.push_back(join({std::span(common).first(kept), words(1 + dice() % 90)}));
        add(scheduler, prompts.back());
      }
      scheduler.step();
      for (const PageKind kind : ir::page_kinds) {
        ASSERT_LE(in_use(kind), scheduler.page_limits()[kind]);
      }
      if (dice() % 40 == 0) {
        scheduler.cancel(members[dice() % members.size()]);
      }
    }
    preemptions += scheduler.statistics().preemptions;
    for (size_t index = 0; index < prompts.size(); ++index) {
      if (const Generation& got = members[index].answer().result();
          got.finish_reason != FinishReason::Cancelled) {
        EXPECT_EQ(outcome(got), outcome(plain(prompts[index]))) << index;
      }
    }
    for (const PageKind kind : ir::page_kinds) {
      EXPECT_EQ(scheduler.statistics().pages[kind].active, 0);
    }
  }
  EXPECT_GT(preemptions, 0);
  EXPECT_EQ(session.kv().bytes_in_use(), 0);
}

TEST_P(StateTest, LimitsKeepWithinMemoryAndLeaveRoomForOneSequence) {
  const PageDemand demand = {32, 0, StatefulDecoder::context, 50};
  for (const uint64_t memory : {uint64_t{1} << 20, uint64_t{1} << 23, uint64_t{1} << 40}) {
    const PageCounts limits = page_limits(session.kv(), demand, memory);
    EXPECT_LE(bytes_of(session.kv(), limits), memory);
    EXPECT_GE(limits[PageKind::Full], pages_for(StatefulDecoder::context));
    EXPECT_EQ(limits[PageKind::Window] >= 4, decoder.window != 0);
    EXPECT_EQ(limits[PageKind::Recurrent] > max_recurrent_draft_tokens, decoder.is_recurrent);
  }
}

TEST_F(WindowTest, ASequenceHoldsOnlyItsWindowsPages) {
  Sequence sequence(session.evaluator().kv());
  session.evaluator().append(sequence, words(300));
  // The next token sees from position 231 on, and from 215 on after a draft is taken back.
  EXPECT_EQ(in_use(PageKind::Window), 2);
  while (sequence.size() < StatefulDecoder::context) {
    session.evaluator().append(sequence, words(1));
    ASSERT_LE(in_use(PageKind::Window), 3);
  }
  EXPECT_EQ(session.kv().bytes_in_use(), 2 * model.program.page_bytes(PageKind::Window)[0]);
}

TEST_F(WindowTest, APromptWaitsUntilItsWholeWindowFitsAndIsThenNotUndone) {
  Scheduler scheduler(session, {.positions = 8192, .bytes = 1}, Scheduler::Pace::Throughput);
  options.max_tokens = 100;
  std::vector<Text> prompts;
  while (prompts.size() < 8) {
    add(scheduler, prompts.emplace_back(words(260 + 9 * prompts.size())));
  }
  size_t most_running = 0;
  while (scheduler.size() != 0) {
    scheduler.step();
    most_running = std::max(most_running, scheduler.statistics().running);
    ASSERT_LE(in_use(PageKind::Window), scheduler.page_limits()[PageKind::Window]);
  }
  EXPECT_EQ(most_running, 4);  // Of 13 pages, a prompt takes four and an answer three.
  EXPECT_EQ(scheduler.statistics().preemptions, 0);
  EXPECT_EQ(outcome(members.back().answer().result()), outcome(plain(prompts.back())));
}

TEST_F(WindowTest, AttentionThatSeesMoreThanItsCacheKeepsIsRefused) {
  for (const size_t seen : {0, 11}) {
    ir::Graph graph;
    models::DecoderState state(graph, quant::Format::F16);
    const ir::Value heads = ir::input(graph, "heads", DType::F32, {dynamic, 1, 4});
    graph.add_output(state.attend(heads, {state.cache(heads, heads, 10).stored, seen}).id);
    EXPECT_THAT([&] { runtime::Program(graph, pool); },
                testing::fails_with(ErrorCode::InvalidArgument, "window of 10"));
  }
}

TEST_F(RecurrentTest, PlainDecodingUpdatesOneStateInPlace) {
  Sequence sequence(session.evaluator().kv());
  session.evaluator().append(sequence, words(120));
  for (size_t step = 0; step < 3; ++step) {
    EXPECT_EQ(sequence.pages_to_add(1)[PageKind::Recurrent], 0);
    session.evaluator().append(sequence, words(1));
    EXPECT_EQ(in_use(PageKind::Recurrent), 1);
  }
}

TEST_F(RecurrentTest, StatesAreSetAsideForADraftOnlyWhenAnAnswerRunsAlone) {
  Scheduler scheduler(session, {.positions = 8192, .bytes = 1}, Scheduler::Pace::Throughput);
  const size_t states = scheduler.page_limits()[PageKind::Recurrent];
  options.draft_tokens = max_recurrent_draft_tokens;
  std::vector<Text> prompts;
  while (prompts.size() < states + 2) {
    add(scheduler, prompts.emplace_back(words(4)));
  }
  size_t most_running = 0;
  while (scheduler.size() != 0) {
    scheduler.step();
    most_running = std::max(most_running, scheduler.statistics().running);
    ASSERT_LE(in_use(PageKind::Recurrent), states);
  }
  EXPECT_EQ(most_running, states - 1);  // A prompt needs a second one, for its checkpoint.
  EXPECT_EQ(scheduler.statistics().preemptions, 0);
  EXPECT_EQ(outcome(members.back().answer().result()), outcome(plain(prompts.back())));
}

TEST_F(RecurrentTest, APassThatFailsAfterItHasOverwrittenTheStateLosesTokensAndNothingElse) {
  const Text tokens = words(62);
  session.append(std::span(tokens).first(59));
  session.append(std::span(tokens).subspan(59, 1));
  // A second sequence is taken to start from a state that does not exist, so the pass fails in its
  // first recurrent step.
  Session elsewhere(model, pool);
  Sequence foreign(elsewhere.evaluator().kv());
  std::deque<Page> taken;
  while (taken.size() <= session.kv()[PageKind::Recurrent].pages(0).size()) {
    taken.emplace_back(elsewhere.evaluator().kv()[PageKind::Recurrent]);
  }
  const std::span<const TokenId> next = std::span(tokens).subspan(60, 1);
  const std::array batch = {Continuation{&session.sequence(), next, 1},
                            Continuation{&foreign, next, 1}};
  EXPECT_THAT([&] { session.evaluator().evaluate(batch); },
              testing::fails_with(ErrorCode::InvalidArgument, "out of range"));
  EXPECT_EQ(session.sequence().size(), 58);
  EXPECT_EQ(session.tokens().size(), 60);
  EXPECT_TRUE(follow(session.append(std::span(tokens).last(2)), tokens));
}

TEST_F(RecurrentTest, ACancellationBeforeAPassLosesNothing) {
  const Text tokens = words(61);
  session.append(std::span(tokens).first(60));
  cancel = true;
  EXPECT_THAT([&] { session.append(std::span(tokens).last(1)); },
              testing::fails_with(ErrorCode::Cancelled, "cancelled"));
  EXPECT_EQ(session.sequence().size(), 60);
  cancel = false;
  EXPECT_TRUE(follow(session.append(std::span(tokens).last(1)), tokens));
}

TEST_F(LongRopeTest, EachTokenIsSampledInTheRegimeOfItsOwnLength) {
  Text tokens = words(140);
  Sampler sampler(options.sampling, model.program.isa().rows(), tokens, options.logit_bias);
  const Generation answer = generate(session, tokenizer, {tokens}, options, {});
  for (size_t index = 0; index < answer.tokens.size(); ++index) {
    Session fresh(model, pool);
    const std::span<const float> logits = fresh.append(tokens);
    EXPECT_EQ(fresh.sequence().is_long(), tokens.size() > 150);
    tokens.push_back(sampler.sample(logits));
    EXPECT_EQ(answer.logprobs[index],
              log_probability(model.program.isa().rows(), logits, tokens.back()));
  }
}

TEST_F(LongRopeTest, AnAnswerThatOutgrowsTheShortRegimeLeavesItsPromptCachedInBoth) {
  Scheduler scheduler(session, {}, Scheduler::Pace::Interactive);
  const Text prompt = words(140);
  add(scheduler, prompt);
  finish(scheduler);
  const size_t passes = scheduler.statistics().passes;
  options.draft_tokens = 0;
  const Member& again = add(scheduler, prompt);
  finish(scheduler);
  EXPECT_EQ(again.cached_tokens(), prompt.size() - 1);
  EXPECT_EQ(scheduler.statistics().passes - passes, options.max_tokens);
  EXPECT_EQ(outcome(again.answer().result()), outcome(plain(prompt)));
}

TEST_F(LongRopeTest, APrefixServesOnlyItsOwnRegime) {
  Scheduler scheduler(session, {}, Scheduler::Pace::Interactive);
  options.max_tokens = 1;
  const Text text = words(200);
  const std::pair<size_t, size_t> cached_for[] = {{150, 0}, {151, 0}, {100, 99}, {200, 151}};
  for (const auto& [length, cached] : cached_for) {
    const Member& member = add(scheduler, testing::part(text, 0, length));
    finish(scheduler);
    EXPECT_EQ(member.cached_tokens(), cached) << length;
  }
}

}  // namespace
}  // namespace idaten::llm
