// A scheduler on a thread of its own, which any number of threads give work to.
#pragma once

#include <chrono>
#include <memory>
#include <span>
#include <vector>

#include "llm/scheduler.h"

namespace idaten::llm {

// What one of a job's answers has gained since its last progress.
struct Progress {
  size_t index = 0;  // Of its task.
  // The text, tokens, log-probabilities and alternatives are the new ones; the rest are totals.
  Generation gained;
  bool finished = false;  // The finish reason counts from then on.
};

class Job;

// The session and the tokenizer must outlive it, and nothing else may use the session.
class Service {
 public:
  // `cancel` is the session's flag, by which the destructor cuts a pass short.
  Service(Session& session, const text::Tokenizer& tokenizer, std::atomic<bool>& cancel,
          const SchedulerLimits& limits);
  // Its jobs must be gone.
  ~Service();

  // The most tokens of a prompt and its answer: the session's context, or all the pages.
  size_t context() const;
  // Throws at once, with nothing begun, if a prompt or an option is bad. Null if the queue is full.
  std::unique_ptr<Job> submit(std::span<const Task> tasks);
  SchedulerStatistics statistics() const;

 private:
  class State;
  std::unique_ptr<State> state_;
};

// Some answers under way. Destroying it cancels them before the next pass.
class Job {
 public:
  ~Job();
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  // At most one for each answer; empty if nothing has happened in that time. With `whole`, it
  // returns early only for an answer that has finished. Throws the error that has ended an answer.
  std::vector<Progress> wait(std::chrono::milliseconds patience, bool whole = false);
  // Whether wait() has returned the end of every answer.
  bool finished() const;

 private:
  friend class Service;
  struct Mailbox;

  explicit Job(std::shared_ptr<Mailbox> mailbox) : mailbox_(std::move(mailbox)) {}

  std::shared_ptr<Mailbox> mailbox_;
};

}  // namespace idaten::llm
