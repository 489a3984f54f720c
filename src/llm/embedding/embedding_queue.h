// An embedder that any number of threads give work to, and whose passes they share.
#pragma once

#include <condition_variable>
#include <deque>
#include <exception>
#include <functional>
#include <mutex>

#include "llm/embedding/embedder.h"

namespace idaten::llm {

// It has no thread: a waiting caller runs the next pass, for everyone whose texts fit in it. A
// caller queues one batch at a time, so a large request does not hold up the small ones behind it.
class EmbeddingQueue {
 public:
  struct Statistics {
    size_t tokens = 0;
    size_t batches = 0;
  };

  // The embedder must outlive it, and nothing else may use the embedder.
  explicit EmbeddingQueue(Embedder& embedder) : embedder_(embedder) {}

  // Asks `is_wanted` before each batch. Returns whether all the tasks are done.
  bool run(std::span<const EmbeddingTask> tasks, const std::function<bool()>& is_wanted);
  Statistics statistics() const;

 private:
  struct Ticket {
    std::span<const EmbeddingTask> tasks;
    bool is_done = false;
    std::exception_ptr error;
  };

  void run_next_batch(std::unique_lock<std::mutex>& lock);

  Embedder& embedder_;
  mutable std::mutex mutex_;
  std::condition_variable batch_ended_;
  std::deque<Ticket*> waiting_;
  bool is_running_ = false;
  Statistics statistics_;
};

}  // namespace idaten::llm
