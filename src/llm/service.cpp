#include "llm/service.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "base/arithmetic.h"
#include "base/error.h"
#include "ir/operators/decoding.h"
#include "llm/page_budget.h"

namespace idaten::llm {
namespace {

template <typename List>
void append_from(size_t first, const List& source, List& target) {
  target.insert(target.end(), source.begin() + std::min(first, source.size()), source.end());
}

// A member, and how much of its answer has been posted.
struct Entry {
  Entry(Evaluator& evaluator, const text::Tokenizer& tokenizer, const Task& task)
      : member(evaluator, tokenizer, task.prompt, task.options) {}

  bool has_news() const {
    return !ended &&
           (member.answer().finished() || member.answer().result().tokens.size() > tokens);
  }

  void add_news(Progress& progress) {
    const Generation& all = member.answer().result();
    Generation& gained = progress.gained;
    append_from(std::exchange(bytes, all.text.size()), all.text, gained.text);
    append_from(tokens, all.tokens, gained.tokens);
    append_from(tokens, all.logprobs, gained.logprobs);
    append_from(tokens, all.alternatives, gained.alternatives);
    tokens = all.tokens.size();
    gained.finish_reason = all.finish_reason;
    gained.stop_string = all.stop_string;
    gained.prefill_seconds = all.prefill_seconds;
    gained.decode_seconds = all.decode_seconds;
    gained.drafted_tokens = all.drafted_tokens;
    gained.accepted_tokens = all.accepted_tokens;
    gained.cached_tokens = member.cached_tokens();
    progress.finished = ended = member.answer().finished();
  }

  Member member;
  size_t bytes = 0;
  size_t tokens = 0;
  bool ended = false;
};

}  // namespace

// What a job's owner and the service's thread share.
struct Job::Mailbox {
  // On the service's thread. Returns whether every answer has ended.
  bool post();
  bool has_mail() const {
    return error || (whole ? std::ranges::any_of(news, &Progress::finished) : !news.empty());
  }

  // The service's alone, once the job is submitted.
  std::deque<Entry> entries;
  size_t admitted = 0;  // To the scheduler.

  std::atomic<bool> abandoned = false;
  size_t unfinished = 0;  // The owner's alone.

  std::mutex mutex;
  std::condition_variable arrived;
  std::vector<Progress> news;
  std::exception_ptr error;
  bool whole = false;
};

bool Job::Mailbox::post() {
  std::unique_lock lock(mutex);
  for (size_t index = 0; index < entries.size(); ++index) {
    if (entries[index].has_news()) {
      const auto unread = std::ranges::find(news, index, &Progress::index);
      entries[index].add_news(unread != news.end() ? *unread : news.emplace_back(Progress{index}));
      error = error ? error : entries[index].member.error();
    }
  }
  const bool wakes = has_mail();
  lock.unlock();
  if (wakes) {
    arrived.notify_one();
  }
  return std::ranges::all_of(entries, &Entry::ended);
}

class Service::State {
 public:
  State(Session& session, const text::Tokenizer& tokenizer, std::atomic<bool>& cancel,
        const SchedulerLimits& limits)
      : evaluator_(session.evaluator()),
        tokenizer_(tokenizer),
        cancel_(cancel),
        limits_(limits),
        scheduler_(session, limits, Scheduler::Pace::Interactive),
        statistics_(scheduler_.statistics()) {
    // Cached prefixes fill any limit in time, and the system would then kill the process.
    const PageCounts& pages = scheduler_.page_limits();
    const size_t positions = pages[PageKind::Full] * ir::page_positions;
    evaluator_.model().team.require_memory(bytes_of(evaluator_.kv(), pages),
                                           formatted("a KV cache of {} tokens", positions));
    evaluator_.limit_context(positions);
    thread_ = std::thread([this] { serve(); });
  }

  ~State() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    cancel_ = true;
    work_.notify_one();
    thread_.join();
  }

  size_t context() const { return evaluator_.context(); }

  std::shared_ptr<Job::Mailbox> submit(std::span<const Task> tasks) {
    auto job = std::make_shared<Job::Mailbox>();
    for (const Task& task : tasks) {
      job->entries.emplace_back(evaluator_, tokenizer_, task);
    }
    job->unfinished = tasks.size();
    const std::lock_guard lock(mutex_);
    const size_t present = statistics_.running + statistics_.waiting;
    if (present >= limits_.sequences && present - limits_.sequences >= limits_.queue) {
      return nullptr;
    }
    arrivals_.push_back(job);
    statistics_.waiting += tasks.size();
    work_.notify_one();
    return job;
  }

  SchedulerStatistics statistics() const {
    const std::lock_guard lock(mutex_);
    return statistics_;
  }

 private:
  using Jobs = std::list<std::shared_ptr<Job::Mailbox>>;

  void serve() {
    while (wait_for_work()) {
      try {
        turn();
      } catch (const std::exception&) {
        // What concerns one answer has been put down to it, so this is a lack of memory.
        end_jobs(std::current_exception());
      }
    }
    end_jobs(nullptr);
  }

  bool wait_for_work() {
    std::unique_lock lock(mutex_);
    work_.wait(lock, [&] { return stopping_ || !arrivals_.empty() || !jobs_.empty(); });
    return !stopping_;
  }

  void turn() {
    take_arrivals();
    for (const auto& job : jobs_) {
      if (job->abandoned) {
        cancel(*job);
      } else {
        admit(*job);
      }
    }
    if (scheduler_.size() != 0) {
      scheduler_.step();
    }
    // First, so that whoever hears of an answer's end finds its place free and its tokens counted.
    publish_statistics();
    jobs_.remove_if([](const auto& job) { return job->post(); });
  }

  void take_arrivals() {
    const std::lock_guard lock(mutex_);
    jobs_.splice(jobs_.end(), arrivals_);
  }

  // A job has at most half of the places, so that one with many answers keeps no other waiting.
  void admit(Job::Mailbox& job) {
    const size_t ended = std::ranges::count_if(job.entries, &Entry::ended);
    while (job.admitted < job.entries.size() &&
           job.admitted - ended < divide_up(limits_.sequences, 2)) {
      scheduler_.add(job.entries[job.admitted++].member);
    }
  }

  void cancel(Job::Mailbox& job) {
    job.admitted = job.entries.size();
    for (Entry& entry : job.entries) {
      scheduler_.cancel(entry.member);
    }
  }

  void end_jobs(const std::exception_ptr& error) {
    scheduler_.clear();
    for (const auto& job : jobs_) {
      const std::lock_guard lock(job->mutex);
      job->error = error;
      job->arrived.notify_one();
    }
    jobs_.clear();
    publish_statistics();
  }

  void publish_statistics() {
    const SchedulerStatistics current = scheduler_.statistics();
    const std::lock_guard lock(mutex_);
    statistics_ = current;
    for (const Jobs* jobs : {&jobs_, &arrivals_}) {
      for (const auto& job : *jobs) {
        statistics_.waiting += job->entries.size() - job->admitted;
      }
    }
  }

  Evaluator& evaluator_;
  const text::Tokenizer& tokenizer_;
  std::atomic<bool>& cancel_;
  const SchedulerLimits limits_;
  Scheduler scheduler_;  // These two are the thread's alone.
  Jobs jobs_;

  mutable std::mutex mutex_;
  std::condition_variable work_;
  Jobs arrivals_;
  SchedulerStatistics statistics_;
  bool stopping_ = false;
  std::thread thread_;
};

Service::Service(Session& session, const text::Tokenizer& tokenizer, std::atomic<bool>& cancel,
                 const SchedulerLimits& limits)
    : state_(std::make_unique<State>(session, tokenizer, cancel, limits)) {}

Service::~Service() = default;

size_t Service::context() const {
  return state_->context();
}

std::unique_ptr<Job> Service::submit(std::span<const Task> tasks) {
  std::shared_ptr<Job::Mailbox> mailbox = state_->submit(tasks);
  return mailbox ? std::unique_ptr<Job>(new Job(std::move(mailbox))) : nullptr;
}

SchedulerStatistics Service::statistics() const {
  return state_->statistics();
}

Job::~Job() {
  mailbox_->abandoned = true;
}

std::vector<Progress> Job::wait(std::chrono::milliseconds patience, bool whole) {
  std::unique_lock lock(mailbox_->mutex);
  mailbox_->whole = whole;
  mailbox_->arrived.wait_for(lock, patience, [&] { return mailbox_->has_mail(); });
  if (mailbox_->error) {
    std::rethrow_exception(mailbox_->error);
  }
  mailbox_->unfinished -= std::ranges::count_if(mailbox_->news, &Progress::finished);
  return std::exchange(mailbox_->news, {});
}

bool Job::finished() const {
  return mailbox_->unfinished == 0;
}

}  // namespace idaten::llm
