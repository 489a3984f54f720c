// Continuous batching: answers come and go between passes, and share one budget of pages.
#pragma once

#include <exception>
#include <list>
#include <memory>
#include <vector>

#include "llm/answer.h"
#include "llm/prefix_cache.h"

namespace idaten::llm {

struct Task {
  Prompt prompt;
  GenerationOptions options;
};

// None changes a result.
struct SchedulerLimits {
  size_t sequences = 32;  // In one pass.
  size_t queue = 256;     // Answers that a Service lets wait beyond those.
  size_t positions = 0;   // Of the KV cache, cached prefixes included; 0 for what memory allows.
  uint64_t bytes = 0;     // What memory allows for all kinds of page; 0 for half of what is free.
};

struct PageStatistics {
  size_t limit = 0;
  size_t active = 0;  // Held by answers.
  size_t cached = 0;  // Held only for later prompts.
};

struct SchedulerStatistics {
  size_t running = 0;
  size_t waiting = 0;
  ir::ByPageKind<PageStatistics> pages;
  // Totals.
  size_t prompt_tokens = 0;
  size_t cached_tokens = 0;  // Of those.
  size_t generated_tokens = 0;
  size_t preemptions = 0;
  size_t evictions = 0;  // Of cached pages and checkpoints.
  size_t passes = 0;
};

// An answer in a scheduler's care. Until it is added, and once it has ended, it holds no page, so
// any thread may make it and destroy it.
class Member {
 public:
  // Throws as Answer does.
  Member(Evaluator& evaluator, const text::Tokenizer& tokenizer, const Prompt& prompt,
         const GenerationOptions& options)
      : sequence_(evaluator.kv(), options.cache_scope),
        answer_(evaluator, sequence_, tokenizer, prompt, options) {}

  const Answer& answer() const { return answer_; }
  // How much of the prompt was cached when it first ran.
  size_t cached_tokens() const { return cached_tokens_.value_or(0); }
  // What has ended it, or null.
  const std::exception_ptr& error() const { return error_; }

 private:
  friend class Scheduler;

  size_t uncached() const { return answer_.tokens().size() - sequence_.size(); }
  bool is_decoding() const { return uncached() == 1 && !answer_.result().tokens.empty(); }

  Sequence sequence_;
  Answer answer_;
  bool running_ = false;
  std::optional<size_t> cached_tokens_;
  std::exception_ptr error_;
};

// Answers get pages in the order of their arrival. When the pages run out, the latest answers give
// theirs up and wait; the earliest always runs. The session must outlive it.
class Scheduler {
 public:
  // Whether someone reads the answers as they grow, so that prompts must not hold them up.
  enum class Pace { Throughput, Interactive };

  Scheduler(Session& session, const SchedulerLimits& limits, Pace pace);

  // The member must stay until it has ended, or the scheduler is gone.
  void add(Member& member) { members_.push_back(&member); }
  // Ends it, unless it has ended. What it has evaluated stays cached.
  void cancel(Member& member);
  // Lets go of every member and its pages, without allocating.
  void clear();
  size_t size() const { return members_.size(); }

  // Runs one pass, for which there must be a member, and lets go of those that it ends. An error
  // ends only the members that it concerns. Returns false if the session was cancelled.
  bool step();
  SchedulerStatistics statistics() const;
  const PageCounts& page_limits() const { return limits_; }

 private:
  std::vector<Member*> choose();
  size_t reuse_prefix(Member& member);
  bool waits_for_prefix(const Member& member, std::span<Member* const> chosen,
                        PageCounts& promised);
  PageCounts pages_to_add(const Member& member, size_t draft = 0) const;
  bool find_pages(Member& member, PageCounts& promised);
  void find_pages_for_draft(const Member& member);
  bool promise(const PageCounts& pages, PageCounts& promised);
  void start(Member& member);
  void suspend(Member& member);
  size_t rows_for(std::span<Member* const> chosen) const;
  bool run(std::span<Member* const> chosen);

  Session& session_;
  KvPools& kv_;
  size_t sequences_;
  Pace pace_;
  PageCounts limits_;
  PageCounts foreign_pages_;  // The session's own, which count against no limit.
  PrefixCache cache_;
  std::list<Member*> members_;
  double seconds_per_row_ = 0;  // In passes with prompts.
  SchedulerStatistics totals_;
};

}  // namespace idaten::llm
