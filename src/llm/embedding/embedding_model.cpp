#include "llm/embedding/embedding_model.h"

#include "base/error.h"
#include "llm/evaluator.h"
#include "llm/prompter.h"

namespace idaten::llm {

EmbeddingModel::EmbeddingModel(const ModelFile& file, size_t context, platform::WorkerPool& pool,
                               runtime::WeightsCache* cache)
    : config(file.embedding.value()),
      tokenizer(load_tokenizer(file.path)),
      most_tokens(context == 0 ? config.limit_within(file.config.context)
                               : context_of(file.config, {.context = context})),
      network(file, pool, cache) {}

size_t EmbeddingModel::width() const {
  return config.pooling == models::Pooling::Rank ? 1 : network.config.hidden;
}

void EmbeddingModel::check_dimensions(size_t dimensions) const {
  if (dimensions == 0 || dimensions > width()) {
    fail(ErrorCode::InvalidArgument, "the dimensions must be from 1 to the model's {}, not {}",
         width(), dimensions);
  }
}

}  // namespace idaten::llm
