// One caller's use of an embedding model: it packs texts into passes, and pools their states.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "llm/embedding/token_states.h"

namespace idaten::llm {

struct EmbeddingTask {
  const PreparedText* text;
  // If this is shorter than the model's width, the embedding is cut before it is normalised.
  std::span<float> result;
};

// `results` has a row for each text.
std::vector<EmbeddingTask> embedding_tasks(std::span<const PreparedText> texts,
                                           std::span<float> results);

// The indices of the scores, from the highest down. Equal ones keep their order.
std::vector<size_t> rank_by_score(std::span<const float> scores);

// A result's bits depend on its text alone. The model and the pool must outlive it.
class Embedder {
 public:
  // A pass has at most the options' prefill chunk of tokens, unless one text of an encoder is
  // longer.
  Embedder(const EmbeddingModel& model, platform::WorkerPool& pool, const SessionOptions& options);

  // How many of these tasks, from the first on, run together: at least one. Any thread may ask.
  size_t next_batch(std::span<const EmbeddingTask> tasks) const;
  void run(std::span<const EmbeddingTask> tasks);

 private:
  void run_batch(std::span<const EmbeddingTask> tasks);
  void finish(std::span<const double> sums, const EmbeddingTask& task) const;

  const EmbeddingModel& model_;
  size_t batch_tokens_;
  std::unique_ptr<TokenStates> states_;
};

}  // namespace idaten::llm
