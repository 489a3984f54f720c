#include "llm/scheduler.h"

#include <gmock/gmock.h>

#include <deque>
#include <future>
#include <thread>

#include "generation_fixture.h"
#include "llm/service.h"
#include "support/errors.h"

namespace idaten::llm {
namespace {

using namespace idaten::testing;
using namespace std::chrono_literals;

class SchedulerTest : public GenerationTest {
 protected:
  Scheduler make(SchedulerLimits limits = {}) {
    return {session, limits, Scheduler::Pace::Interactive};
  }

  Member& add(Scheduler& scheduler, const Prompt& prompt, const GenerationOptions& options) {
    scheduler.add(members.emplace_back(session.evaluator(), tokenizer, prompt, options));
    return members.back();
  }

  static void finish(Scheduler& scheduler) {
    while (scheduler.size() != 0) {
      scheduler.step();
    }
  }

  // The first `kept` tokens of `start`, and then `added` others.
  Prompt branch(std::span<const TokenId> start, size_t kept, size_t added) {
    Prompt prompt = prompt_of(added);
    if (kept < start.size() && added != 0) {
      prompt.tokens[0] = (start[kept] + 1) % static_cast<TokenId>(ToyDecoder::vocabulary);
    }
    prompt.tokens.insert(prompt.tokens.begin(), start.begin(), start.begin() + kept);
    return prompt;
  }

  static Generation collect(Job& job) {
    Generation all;
    while (!job.finished()) {
      for (const Progress& progress : job.wait(1s)) {
        const Generation& gained = progress.gained;
        all.text += gained.text;
        all.tokens.insert(all.tokens.end(), gained.tokens.begin(), gained.tokens.end());
        all.logprobs.insert(all.logprobs.end(), gained.logprobs.begin(), gained.logprobs.end());
        all.finish_reason = gained.finish_reason;
      }
    }
    return all;
  }

  std::deque<Member> members;
};

TEST_F(SchedulerTest, APrefixIsReusedToTheTokenAndChangesNoAnswer) {
  Scheduler scheduler = make();
  const Member& first = add(scheduler, prompt_of(150), seeded);
  finish(scheduler);
  // All but the last token of the answer, which was never evaluated.
  const std::span<const TokenId> known = first.answer().tokens().first(209);
  for (const size_t kept : {209, 0, 1, 63, 64, 65, 128, 150, 192, 208, 209}) {
    const Prompt prompt = branch(known, kept, 1);
    const Member& member = add(scheduler, prompt, seeded);
    finish(scheduler);
    EXPECT_EQ(member.cached_tokens(), kept);
    EXPECT_EQ(outcome(member.answer().result()), outcome(plain(prompt, seeded))) << kept;
  }
}

TEST_F(SchedulerTest, EqualPromptsThatArriveTogetherAreEvaluatedOnce) {
  Scheduler scheduler = make();
  const Prompt prompt = prompt_of(140);
  for (size_t count = 0; count < 4; ++count) {
    add(scheduler, prompt, varied);
  }
  finish(scheduler);
  EXPECT_EQ(scheduler.statistics().prompt_tokens, 4 * 140);
  EXPECT_GE(scheduler.statistics().cached_tokens, 3 * 139);
  EXPECT_EQ(scheduler.statistics().generated_tokens, 4 * 60);
}

TEST_F(SchedulerTest, PromptsAreSharedOnlyWithinAScope) {
  Scheduler scheduler = make();
  const Prompt prompt = prompt_of(140);
  const auto add_in = [&](uint64_t scope) -> const Member& {
    GenerationOptions options = seeded;
    options.cache_scope = scope;
    return add(scheduler, prompt, options);
  };
  add_in(0);
  const Member& alongside = add_in(1);
  while (alongside.answer().result().tokens.empty()) {
    scheduler.step();
  }
  const Member& meanwhile = add_in(2);
  finish(scheduler);
  const Member& afterwards = add_in(3);
  const Member& again = add_in(1);
  finish(scheduler);
  EXPECT_EQ(alongside.cached_tokens() + meanwhile.cached_tokens() + afterwards.cached_tokens(), 0);
  EXPECT_EQ(again.cached_tokens(), 139);
}

TEST_F(SchedulerTest, TheLeastRecentlyUsedPrefixIsForgottenFirst) {
  Scheduler scheduler = make({.positions = 4 * ir::page_positions});
  const Prompt other = prompt_of(1);
  const std::array prompts = {branch(other.tokens, 1, 127), branch(other.tokens, 0, 128),
                              prompt_of(64)};
  const auto cached = [&](const Prompt& prompt) {
    const Member& member = add(scheduler, prompt, {.max_tokens = 1});
    finish(scheduler);
    return member.cached_tokens();
  };
  for (const Prompt& prompt : prompts) {
    EXPECT_EQ(cached(prompt), 0);
  }
  EXPECT_EQ(cached(prompts[0]), 64);
}

TEST_F(SchedulerTest, ACancelledPromptKeepsWhatWasEvaluated) {
  Scheduler scheduler = make();
  const Prompt prompt = prompt_of(200);
  Member& abandoned = add(scheduler, prompt, greedy);
  scheduler.step();
  scheduler.step();
  scheduler.cancel(abandoned);
  EXPECT_EQ(scheduler.statistics().pages[PageKind::Full].active, 0);
  const Member& again = add(scheduler, prompt, greedy);
  finish(scheduler);
  EXPECT_EQ(again.cached_tokens(), 100);
}

TEST_F(SchedulerTest, ALongPromptHoldsUpNeitherARunningAnswerNorAShortPrompt) {
  Scheduler scheduler = make();
  const Member& running = add(scheduler, prompt_of(5), varied);
  scheduler.step();
  const Member& lengthy = add(scheduler, prompt_of(300), varied);
  const Member& brief = add(scheduler, prompt_of(30), varied);
  scheduler.step();
  scheduler.step();
  EXPECT_EQ(running.answer().result().tokens.size(), 3);
  EXPECT_FALSE(brief.answer().result().tokens.empty());
  EXPECT_TRUE(lengthy.answer().result().tokens.empty());
}

TEST_F(SchedulerTest, AShortPromptDoesNotWaitForALongOneThatWaitsItself) {
  Scheduler scheduler = make();
  const Prompt common = prompt_of(30);
  add(scheduler, branch(common.tokens, 0, 250), varied);
  add(scheduler, branch(common.tokens, 30, 270), varied);
  const Member& brief = add(scheduler, branch(common.tokens, 30, 5), varied);
  scheduler.step();
  scheduler.step();
  EXPECT_FALSE(brief.answer().result().tokens.empty());
}

TEST_F(SchedulerTest, APromptThatNeedsEveryPageRunsAlone) {
  Scheduler scheduler = make({.positions = 2 * ir::page_positions});
  const Prompt start = prompt_of(60);
  add(scheduler, start, {.max_tokens = 1});
  finish(scheduler);
  add(scheduler, branch(start.tokens, 60, 40), varied);
  add(scheduler, branch(start.tokens, 0, 5), varied);
  scheduler.step();
  EXPECT_EQ(session.kv()[PageKind::Full].pages_in_use(), 2);
}

TEST_F(SchedulerTest, RandomArrivalsAndCancellationsChangeNoAnswerAndKeepToTheBudget) {
  for (const size_t pages : {5, 7, 12}) {
    members.clear();
    Scheduler scheduler = make({.sequences = 6, .positions = pages * ir::page_positions});
    std::mt19937 dice(pages);
    std::vector<Prompt> prompts;
    const Prompt common = prompt_of(200);
    while (prompts.size() < 30 || scheduler.size() != 0) {
      if (prompts.size() < 30 && (scheduler.size() == 0 || dice() % 4 == 0)) {
        const size_t kept = dice() % 200;
        prompts.push_back(branch(common.tokens, kept, 1 + dice() % 100));
        add(scheduler, prompts.back(), seeded);
      }
      scheduler.step();
      ASSERT_LE(session.kv()[PageKind::Full].pages_in_use(), pages);
      if (dice() % 30 == 0) {
        scheduler.cancel(members[dice() % members.size()]);
      }
    }
    EXPECT_GT(scheduler.statistics().preemptions, 0) << pages;
    EXPECT_EQ(scheduler.statistics().pages[PageKind::Full].active, 0);
    for (size_t index = 0; index < prompts.size(); ++index) {
      if (const Generation& got = members[index].answer().result();
          got.finish_reason != FinishReason::Cancelled) {
        EXPECT_EQ(outcome(got), outcome(plain(prompts[index], seeded))) << pages << " " << index;
      }
    }
  }
  EXPECT_EQ(session.kv()[PageKind::Full].pages_in_use(), 0);
}

TEST_F(SchedulerTest, AnErrorInOneAnswerLeavesTheOthersAlone) {
  Scheduler scheduler = make();
  const Member& damaged = add(scheduler, prompt_of(10), varied);
  scheduler.step();
  // Keys and values that are not numbers.
  std::fill_n(session.kv()[PageKind::Full].pages(0)[0], model.program.page_bytes()[0],
              std::byte{0xff});
  const Prompt prompt = branch(damaged.answer().tokens(), 0, 10);
  const Member& sound = add(scheduler, prompt, varied);
  finish(scheduler);
  ASSERT_TRUE(damaged.error());
  EXPECT_THAT([&] { std::rethrow_exception(damaged.error()); },
              fails_with(ErrorCode::InvalidFile, "not finite"));
  EXPECT_EQ(outcome(sound.answer().result()), outcome(plain(prompt, varied)));
}

TEST_F(SchedulerTest, AServiceGivesManyThreadsTheAnswersThatTheyGetAlone) {
  std::vector<Task> tasks;
  std::vector<Generation> expected;
  for (size_t index = 0; index < 12; ++index) {
    tasks.push_back({prompt_of(1 + index * 20), seeded});
    expected.push_back(plain(tasks.back().prompt, seeded));
  }
  Service service(session, tokenizer, cancel, {.positions = 8 * ir::page_positions});
  std::vector<std::future<Generation>> answers;
  answers.reserve(tasks.size());
  for (const Task& task : tasks) {
    answers.push_back(std::async(std::launch::async, [&] {
      service.submit(tasks);  // Abandoned at once.
      return collect(*service.submit({&task, 1}));
    }));
  }
  for (size_t index = 0; index < tasks.size(); ++index) {
    EXPECT_EQ(outcome(answers[index].get()), outcome(expected[index])) << index;
  }
  EXPECT_EQ(service.statistics().pages[PageKind::Full].active, 0);
}

TEST_F(SchedulerTest, AServicesContextIsNoMoreThanItsPages) {
  const std::array fitting = {Task{prompt_of(100), varied}};
  const Generation expected = plain(fitting[0].prompt, varied, 128);
  Service service(session, tokenizer, cancel, {.positions = 128});
  EXPECT_EQ(outcome(collect(*service.submit(fitting))), outcome(expected));
  EXPECT_EQ(expected.finish_reason, FinishReason::Context);
  const std::array overlong = {Task{prompt_of(129), varied}};
  EXPECT_THAT([&] { service.submit(overlong); },
              fails_with(ErrorCode::ContextOverflow, "129 tokens, but the context holds 128"));
}

TEST_F(SchedulerTest, AServiceRefusesMorePagesThanMemoryHolds) {
  const SchedulerLimits limits = {.positions = SIZE_MAX / 2};
  EXPECT_THAT([&] { Service(session, tokenizer, cancel, limits); },
              fails_with(ErrorCode::OutOfMemory, "KV cache"));
}

TEST_F(SchedulerTest, AJobWithManyAnswersLeavesPlacesForOthers) {
  Service service(session, tokenizer, cancel, {.sequences = 2});
  GenerationOptions options = varied;
  options.draft_tokens = 0;
  const std::vector many(6, Task{prompt_of(3), options});
  const std::array one = {Task{prompt_of(3), varied}};
  std::unique_ptr<Job> large;
  std::unique_ptr<Job> small;
  // Holding the workers lets both arrive before the second pass.
  pool.parallel_for(1, 0, [&](size_t, std::byte*) {
    large = service.submit(many);
    small = service.submit(one);
  });
  EXPECT_EQ(collect(*large).tokens.size(), 6 * 60);
  // The small job ran beside the large one, whose answers ran one after another.
  EXPECT_EQ(service.statistics().generated_tokens, 7 * 60);
  EXPECT_EQ(service.statistics().passes, 6 * 60);
}

TEST_F(SchedulerTest, AServiceRefusesWorkWhileItsQueueIsFull) {
  Service service(session, tokenizer, cancel, {.sequences = 1, .queue = 1});
  const std::vector tasks(3, Task{prompt_of(3), varied});
  // Holding the workers keeps the first job from ending.
  std::unique_ptr<Job> first;
  pool.parallel_for(1, 0, [&](size_t, std::byte*) {
    first = service.submit(tasks);
    EXPECT_EQ(service.submit(tasks), nullptr);
  });
  collect(*first);
  EXPECT_NE(service.submit(tasks), nullptr);
}

TEST_F(SchedulerTest, AnAbandonedJobGetsAtMostThePassUnderWay) {
  Service service(session, tokenizer, cancel, {.sequences = 2, .positions = 512});
  const std::vector tasks(200, Task{prompt_of(10), varied});
  auto job = service.submit(tasks);
  while (job->wait(1s).empty()) {
  }
  job.reset();
  const size_t passes = service.statistics().passes;
  SchedulerStatistics now = service.statistics();
  for (; now.running + now.waiting != 0; now = service.statistics()) {
    std::this_thread::yield();
  }
  EXPECT_LE(now.passes, passes + 1);
}

}  // namespace
}  // namespace idaten::llm
