#include "llm/embedding/embedder.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "base/error.h"

namespace idaten::llm {

std::vector<EmbeddingTask> embedding_tasks(std::span<const PreparedText> texts,
                                           std::span<float> results) {
  std::vector<EmbeddingTask> tasks;
  tasks.reserve(texts.size());
  for (const PreparedText& text : texts) {
    const size_t width = results.size() / texts.size();
    tasks.push_back({&text, results.subspan(tasks.size() * width, width)});
  }
  return tasks;
}

std::vector<size_t> rank_by_score(std::span<const float> scores) {
  std::vector<size_t> order(scores.size());
  std::iota(order.begin(), order.end(), size_t{0});
  std::ranges::stable_sort(order, std::greater(), [&](size_t index) { return scores[index]; });
  return order;
}

Embedder::Embedder(const EmbeddingModel& model, platform::WorkerPool& pool,
                   const SessionOptions& options)
    : model_(model),
      batch_tokens_(options.prefill_chunk),
      states_(TokenStates::of(model, pool, options)) {}

size_t Embedder::next_batch(std::span<const EmbeddingTask> tasks) const {
  size_t count = 1;
  for (size_t tokens = tasks.front().text->tokens.size();
       count < std::min(tasks.size(), states_->most_texts()); ++count) {
    tokens += tasks[count].text->tokens.size();
    if (tokens > batch_tokens_) {
      break;
    }
  }
  return count;
}

void Embedder::run(std::span<const EmbeddingTask> tasks) {
  while (!tasks.empty()) {
    const size_t count = next_batch(tasks);
    run_batch(tasks.first(count));
    tasks = tasks.subspan(count);
  }
}

void Embedder::run_batch(std::span<const EmbeddingTask> tasks) {
  const size_t width = model_.width();
  std::vector<const PreparedText*> texts(tasks.size());
  std::ranges::transform(tasks, texts.begin(), &EmbeddingTask::text);
  std::vector<double> sums(tasks.size() * width);
  states_->compute(texts, [&](size_t index, std::span<const float> state) {
    double* own = &sums[index * width];
    std::transform(state.begin(), state.end(), own, own, std::plus<double>());
  });
  for (size_t index = 0; index < tasks.size(); ++index) {
    finish(std::span(sums).subspan(index * width, tasks[index].result.size()), tasks[index]);
  }
}

void Embedder::finish(std::span<const double> sums, const EmbeddingTask& task) const {
  const models::EmbeddingConfig& config = model_.config;
  const double length = std::sqrt(std::inner_product(sums.begin(), sums.end(), sums.begin(), 0.0));
  if (!std::isfinite(length)) {
    fail(ErrorCode::InvalidFile, "the result is not finite, which means that the model is damaged");
  }
  const size_t pooled = config.pooling == models::Pooling::Mean ? task.text->tokens.size() : 1;
  const double divisor = config.normalises && length > 0 ? length : static_cast<double>(pooled);
  std::ranges::transform(sums, task.result.begin(), [&](double sum) {
    return static_cast<float>(config.has_sigmoid ? 1 / (1 + std::exp(-sum)) : sum / divisor);
  });
}

}  // namespace idaten::llm
