// A model that turns a text into a vector, or a query and a document into a score.
#pragma once

#include "llm/model.h"
#include "models/embedding_config.h"
#include "text/tokenizer/tokenizer.h"

namespace idaten::llm {

// Immutable, so any number of embedders may share it.
struct EmbeddingModel {
  // `file` has an embedding config. A `context` other than 0 replaces the limit that it declares.
  EmbeddingModel(const ModelFile& file, size_t context, platform::WorkerPool& pool,
                 runtime::WeightsCache* cache = nullptr);

  // The numbers in a result: 1 for a score.
  size_t width() const;
  // Throws unless an embedding can be cut to this many.
  void check_dimensions(size_t dimensions) const;

  const models::EmbeddingConfig config;
  const text::Tokenizer tokenizer;
  const size_t most_tokens;  // Of a text, with its prompt and its special tokens.
  const Model network;
};

}  // namespace idaten::llm
