#include "llm/scheduler.h"

#include <algorithm>

#include "base/error.h"
#include "llm/page_budget.h"
#include "llm/pass.h"

namespace idaten::llm {
namespace {

// Waiting a pass, or taking a checkpoint, for fewer tokens than this costs more than evaluating
// them twice.
constexpr size_t worth_sharing = 16;

// Cached prefixes fill any limit in time, so this leaves memory for the machine's other work.
PageCounts limits_within_memory(const Evaluator& evaluator, const SchedulerLimits& limits) {
  const uint64_t memory = evaluator.model().team.free_bytes();
  return page_limits(
      evaluator.kv(),
      {limits.sequences, limits.positions, evaluator.context(), evaluator.prefill_chunk()},
      limits.bytes != 0 ? limits.bytes : memory / 2);
}

}  // namespace

Scheduler::Scheduler(Session& session, const SchedulerLimits& limits, Pace pace)
    : session_(session),
      kv_(session.evaluator().kv()),
      sequences_(limits.sequences),
      pace_(pace),
      limits_(limits_within_memory(session.evaluator(), limits)),
      cache_(kv_) {
  for (const PageKind kind : ir::page_kinds) {
    foreign_pages_[kind] = kv_[kind].pages_in_use();
  }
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
  // Only an answer that has a pass to itself checks a draft.
  if (chosen.size() == 1 && chosen[0]->is_decoding()) {
    find_pages_for_draft(*chosen[0]);
  }
  const bool completed = run(chosen);
  for (Member* member : chosen) {
    if (member->answer_.finished() || member->error_) {
      cancel(*member);
    } else {
      cache_.remember_checkpoints(member->sequence_);
    }
  }
  return completed;
}

SchedulerStatistics Scheduler::statistics() const {
  SchedulerStatistics statistics = totals_;
  statistics.running = std::ranges::count_if(members_, &Member::running_);
  statistics.waiting = members_.size() - statistics.running;
  for (const PageKind kind : ir::page_kinds) {
    const KvPool& pool = kv_[kind];
    statistics.pages[kind] = {limits_[kind], pool.active_pages() - foreign_pages_[kind],
                              pool.pages_in_use() - pool.active_pages()};
  }
  return statistics;
}

std::vector<Member*> Scheduler::choose() {
  std::vector<Member*> chosen;
  PageCounts promised;
  size_t places = sequences_;
  for (auto next = members_.begin(); next != members_.end() && places != 0; ++next, --places) {
    Member& member = **next;
    // It starts again in LongRoPE's other regime, and what it has serves other short prompts.
    if (member.sequence_.is_long() != kv_.is_long(member.answer_.tokens().size())) {
      suspend(member);
    }
    if (!member.running_) {
      const size_t known = reuse_prefix(member);
      if (waits_for_prefix(member, chosen, promised)) {
        member.sequence_.truncate(0);
        continue;
      }
      // Where two prompts have parted, a third is likely to.
      if (known >= member.sequence_.size() + worth_sharing) {
        member.answer_.mark(known);
      }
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

// Returns how many of its tokens have been seen before, whether or not all can be reused.
size_t Scheduler::reuse_prefix(Member& member) {
  const std::span<const TokenId> tokens = member.answer_.tokens();
  const size_t known = cache_.restore(member.sequence_, tokens);
  // A running answer is about to overwrite its recurrent state. Its checkpoints are in the cache.
  if (kv_.is_recurrent()) {
    return known;
  }
  for (const Member* other : members_) {
    const Sequence& source = other->sequence_;
    if (source.scope() != member.sequence_.scope()) {
      continue;
    }
    if (const size_t size = source.state().reach(source.reusable(tokens));
        size > member.sequence_.size()) {
      std::vector<int32_t> pages(source.pages().end());
      source.pages().list(pages);
      member.sequence_.share(tokens, size, pages, source.state());
    }
  }
  return known;
}

// Whether a chosen prompt is about to evaluate the same beginning, and leave it fit to be shared.
bool Scheduler::waits_for_prefix(const Member& member, std::span<Member* const> chosen,
                                 PageCounts& promised) {
  const std::span<const TokenId> tokens = member.answer_.tokens();
  const auto first_prompt = std::ranges::find_if_not(chosen, &Member::is_decoding);
  for (Member* other : std::span(first_prompt, chosen.end())) {
    const std::span<const TokenId> theirs = other->answer_.tokens();
    const size_t evaluated = other->sequence_.size();
    const size_t common =
        common_prefix(tokens.first(tokens.size() - 1), theirs.first(theirs.size() - 1));
    if (common < std::max(evaluated, member.sequence_.size() + worth_sharing) ||
        other->sequence_.is_long() != member.sequence_.is_long() ||
        other->sequence_.scope() != member.sequence_.scope()) {
      continue;
    }
    // A far longer prompt that is not the first may get no rows for a long time.
    if (other != *first_prompt && other->uncached() > 2 * (tokens.size() - evaluated)) {
      continue;
    }
    PageCounts checkpoint;
    const bool is_marked = std::ranges::binary_search(other->answer_.marks(), common);
    checkpoint[PageKind::Recurrent] = kv_.is_recurrent() && !is_marked ? 1 : 0;
    if (promise(checkpoint, promised)) {
      other->answer_.mark(common);
      return true;
    }
  }
  return false;
}

// For all of its tokens, although a pass may take only some: a prompt that has begun is not undone
// by a later one.
PageCounts Scheduler::pages_to_add(const Member& member, size_t draft) const {
  return member.sequence_.pages_to_add(member.uncached() + draft, {draft, member.answer_.marks()},
                                       session_.evaluator().prefill_chunk());
}

bool Scheduler::find_pages(Member& member, PageCounts& promised) {
  for (auto latest = members_.rbegin();; ++latest) {
    if (promise(pages_to_add(member), promised)) {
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

void Scheduler::find_pages_for_draft(const Member& member) {
  const size_t length = member.answer_.tokens().size();
  const size_t draft = std::min(kv_.room_for_draft(length), session_.context() - length);
  if (PageCounts promised; !promise(pages_to_add(member, draft), promised)) {
    cache_.clear();
  }
}

// `promised` counts the pages that are found and not yet taken. These join them if there is room.
bool Scheduler::promise(const PageCounts& pages, PageCounts& promised) {
  const auto exceeds_limit = [&](PageKind kind, size_t held) {
    return held + promised[kind] + pages[kind] > limits_[kind] + foreign_pages_[kind];
  };
  if (std::ranges::any_of(ir::page_kinds, [&](PageKind kind) {
        return exceeds_limit(kind, kv_[kind].active_pages());
      })) {
    return false;
  }
  for (const PageKind kind : ir::page_kinds) {
    while (exceeds_limit(kind, kv_[kind].pages_in_use()) ||
           !kv_[kind].try_to_have_free(promised[kind] + pages[kind])) {
      if (!cache_.evict(kind)) {
        return false;
      }
      ++totals_.evictions;
    }
  }
  for (const PageKind kind : ir::page_kinds) {
    promised[kind] += pages[kind];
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
    // A pass that fails may lose tokens.
    const size_t evaluated =
        std::max(member.sequence_.size(), before[index].evaluated) - before[index].evaluated;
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
