#include "llm/embedding/embedding_queue.h"

#include <vector>

namespace idaten::llm {

bool EmbeddingQueue::run(std::span<const EmbeddingTask> tasks,
                         const std::function<bool()>& is_wanted) {
  while (!tasks.empty() && is_wanted()) {
    Ticket ticket = {tasks.first(embedder_.next_batch(tasks))};
    std::unique_lock lock(mutex_);
    waiting_.push_back(&ticket);
    while (!ticket.is_done) {
      if (is_running_) {
        batch_ended_.wait(lock);
      } else {
        run_next_batch(lock);
      }
    }
    if (ticket.error) {
      std::rethrow_exception(ticket.error);
    }
    tasks = tasks.subspan(ticket.tasks.size());
  }
  return tasks.empty();
}

// It throws nothing, since other threads' tickets are in its hands.
void EmbeddingQueue::run_next_batch(std::unique_lock<std::mutex>& lock) {
  is_running_ = true;
  size_t taken = 1;
  std::exception_ptr error;
  try {
    std::vector batch(waiting_.front()->tasks.begin(), waiting_.front()->tasks.end());
    for (; taken < waiting_.size(); ++taken) {
      const size_t size = batch.size();
      batch.insert(batch.end(), waiting_[taken]->tasks.begin(), waiting_[taken]->tasks.end());
      if (embedder_.next_batch(batch) < batch.size()) {
        batch.resize(size);
        break;
      }
    }
    ++statistics_.batches;
    for (const EmbeddingTask& task : batch) {
      statistics_.tokens += task.text->tokens.size();
    }
    lock.unlock();
    embedder_.run(batch);
  } catch (...) {
    error = std::current_exception();
  }
  if (!lock.owns_lock()) {
    lock.lock();
  }
  for (; taken > 0; --taken, waiting_.pop_front()) {
    waiting_.front()->error = error;
    waiting_.front()->is_done = true;
  }
  is_running_ = false;
  batch_ended_.notify_all();
}

EmbeddingQueue::Statistics EmbeddingQueue::statistics() const {
  const std::lock_guard lock(mutex_);
  return statistics_;
}

}  // namespace idaten::llm
