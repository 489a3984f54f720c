#include "llm/scheduler.h"

#include <algorithm>

#include "base/error.h"
#include "llm/pass.h"
#include "platform/resource_limits.h"

namespace idaten::llm {
namespace {

// Cached prefixes fill any limit in time, so this one leaves memory for the machine's other work.
size_t default_page_limit(const Evaluator& evaluator) {
  constexpr size_t ample_positions = 131072;
  const uint64_t memory = platform::read_resource_limits().memory_bytes.value_or(SIZE_MAX);
  return static_cast<size_t>(
      std::clamp<uint64_t>(memory / 2 / evaluator.kv().page_bytes(), 1,
                           pages_for(std::max(ample_positions, evaluator.context()))));
}

}  // namespace

Scheduler::Scheduler(Session& session, const SchedulerLimits& limits, Pace pace)
    : session_(session),
      kv_(session.evaluator().kv()),
      sequences_(limits.sequences),
      pace_(pace),
      foreign_pages_(kv_.pages_in_use()),
      cache_(kv_),
      totals_{.page_limit = limits.positions == 0 ? default_page_limit(session.evaluator())
                                                  : pages_for(limits.positions)} {
  if (limits.sequences == 0) {
    fail(ErrorCode::InvalidArgument, "a batch must have room for at least one sequence");
  }
}

void Scheduler::cancel(Member& member) {
  suspend(member);
  members_.remove(&member);
  member.answer_.cancel();
}

void Scheduler::clear() {
  for (; !members_.empty(); members_.pop_back()) {
    members_.back()->sequence_.truncate(0);
  }
}

bool Scheduler::step() {
  std::vector<Member*> chosen = choose();
  // Prompts take a pass's rows in this order. By turns it is that of arrival and that of length,
  // so that a long prompt neither holds up short ones nor starves behind them.
  if (++totals_.passes % 2 == 0 && pace_ == Pace::Interactive) {
    std::ranges::stable_sort(chosen, {}, &Member::uncached);
  }
  const bool completed = run(chosen);
  for (Member* member : chosen) {
    if (member->answer_.finished() || member->error_) {
      cancel(*member);
    }
  }
  return completed;
}

SchedulerStatistics Scheduler::statistics() const {
  SchedulerStatistics statistics = totals_;
  statistics.running = std::ranges::count_if(members_, &Member::running_);
  statistics.waiting = members_.size() - statistics.running;
  statistics.active_pages = kv_.active_pages() - foreign_pages_;
  statistics.cached_pages = kv_.pages_in_use() - kv_.active_pages();
  return statistics;
}

std::vector<Member*> Scheduler::choose() {
  std::vector<Member*> chosen;
  // Waiting a pass for fewer tokens than this costs more than evaluating them twice.
  constexpr size_t worth_waiting = 16;
  const auto is_being_evaluated = [&](const Member& member) {
    const std::span<const TokenId> tokens = member.answer_.tokens();
    const auto first_prompt = std::ranges::find_if_not(chosen, &Member::is_decoding);
    return std::any_of(first_prompt, chosen.end(), [&](const Member* other) {
      const size_t evaluated = other->sequence_.size();
      // A far longer prompt that is not the first may get no rows for a long time.
      return other->uncached() >= worth_waiting &&
             common_prefix(tokens, other->answer_.tokens()) >= evaluated + worth_waiting &&
             (other == *first_prompt || other->uncached() <= 2 * (tokens.size() - evaluated));
    });
  };
  size_t promised = 0;
  size_t places = sequences_;
  for (auto next = members_.begin(); next != members_.end() && places != 0; ++next, --places) {
    Member& member = **next;
    if (!member.running_) {
      if (is_being_evaluated(member)) {
        continue;
      }
      reuse_prefix(member);
    }
    if (!find_pages(member, promised)) {
      if (!chosen.empty()) {
        totals_.preemptions += member.running_ ? 1 : 0;
        suspend(member);
        break;
      }
      // It takes all that there is.
      cache_.clear();
      start(member);
      return {&member};
    }
    start(member);
    chosen.push_back(&member);
  }
  return chosen;
}

void Scheduler::reuse_prefix(Member& member) {
  const std::span<const TokenId> tokens = member.answer_.tokens();
  cache_.restore(member.sequence_, tokens.first(tokens.size() - 1));
  for (const Member* other : members_) {
    if (const size_t known = other->sequence_.reusable(tokens); known > member.sequence_.size()) {
      const std::span<const int32_t> pages = other->sequence_.pages().first(pages_for(known));
      member.sequence_.share(tokens.first(known), {pages.begin(), pages.end()});
    }
  }
}

// For all of its tokens, although a pass may take only some: a prompt that has begun is not undone
// by a later one. `promised` counts the pages that are found and not yet taken.
bool Scheduler::find_pages(Member& member, size_t& promised) {
  const size_t rows = member.uncached() + (member.is_decoding() ? max_draft_tokens : 0);
  const size_t count = std::min(rows, session_.context() - member.sequence_.size());
  for (auto latest = members_.rbegin();; ++latest) {
    const size_t needed = member.sequence_.pages_to_add(count);
    if (make_room(promised + needed)) {
      promised += needed;
      return true;
    }
    latest = std::find_if(latest, members_.rend(),
                          [&](const Member* other) { return other->running_ || other == &member; });
    if (*latest == &member) {
      return false;
    }
    ++totals_.preemptions;
    suspend(**latest);
  }
}

bool Scheduler::make_room(size_t pages) {
  const size_t limit = totals_.page_limit + foreign_pages_;
  if (kv_.active_pages() + pages > limit) {
    return false;
  }
  while (kv_.pages_in_use() + pages > limit || !kv_.try_to_have_free(pages)) {
    if (!cache_.evict()) {
      return false;
    }
    ++totals_.evictions;
  }
  return true;
}

void Scheduler::start(Member& member) {
  member.running_ = true;
  if (!member.cached_tokens_) {
    member.cached_tokens_ = member.sequence_.size();
    totals_.prompt_tokens += member.answer_.tokens().size();
    totals_.cached_tokens += member.sequence_.size();
  }
}

void Scheduler::suspend(Member& member) {
  if (std::exchange(member.running_, false)) {
    cache_.remember(member.sequence_);
  }
  member.sequence_.truncate(0);
}

size_t Scheduler::rows_for(std::span<Member* const> chosen) const {
  const size_t most = session_.evaluator().prefill_chunk();
  const size_t decoding = std::ranges::count_if(chosen, &Member::is_decoding);
  if (pace_ == Pace::Throughput || decoding == 0) {
    return most;
  }
  // With fewer rows, reading the weights would take longer than multiplying by them.
  constexpr size_t least = 32;
  constexpr double longest_pause_seconds = 0.1;
  const double affordable = seconds_per_row_ == 0 ? 0 : longest_pause_seconds / seconds_per_row_;
  return static_cast<size_t>(
      std::min<double>(std::max<double>(affordable, decoding + least), most));
}

bool Scheduler::run(std::span<Member* const> chosen) {
  struct Before {
    size_t evaluated;
    size_t generated;
    bool decoding;
  };
  std::vector<Answer*> answers;
  std::vector<Before> before;
  for (Member* member : chosen) {
    answers.push_back(&member->answer_);
    before.push_back(
        {member->sequence_.size(), member->answer_.result().tokens.size(), member->is_decoding()});
  }
  const auto blame = [&](const Answer& answer) {
    chosen[std::ranges::find(answers, &answer) - answers.begin()]->error_ =
        std::current_exception();
  };
  const bool completed = run_pass(session_, answers, {rows_for(chosen), blame});

  size_t rows = 0;
  bool had_prompt = false;
  for (size_t index = 0; index < chosen.size(); ++index) {
    const Member& member = *chosen[index];
    const size_t evaluated = member.sequence_.size() - before[index].evaluated;
    rows += evaluated;
    totals_.generated_tokens += member.answer_.result().tokens.size() - before[index].generated;
    had_prompt = had_prompt || (evaluated != 0 && !before[index].decoding);
  }
  if (had_prompt) {
    seconds_per_row_ = session_.evaluator().pass_seconds() / rows;
  }
  return completed;
}

}  // namespace idaten::llm
