// How a model turns the states of a text's tokens into one vector or one score, as GGUF keys.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "containers/metadata.h"

namespace idaten::models {

enum class ModelKind { Generator, Embedder, Reranker };

// Throws InvalidArgument, with what the model is good for, unless the two are the same.
void require_kind(ModelKind actual, ModelKind wanted);

// With the numbers of GGUF's pooling_type. Rank is a classifier on the first token.
enum class Pooling : uint32_t { Mean = 1, First, Last, Rank };

// GGUF has a standard key only for the pooling. The other defaults are what llama.cpp does.
struct EmbeddingConfig {
  Pooling pooling = Pooling::Mean;
  bool normalises = true;    // An embedding, to a length of 1.
  bool has_sigmoid = false;  // On a score.
  size_t most_tokens = 0;    // Of a text; 0 for the model's whole context.
  // What may go before a text, by name. One of them may be the default.
  std::map<std::string, std::string> prompts;
  std::optional<std::string> default_prompt;

  size_t limit_within(size_t context) const {
    return most_tokens != 0 && most_tokens < context ? most_tokens : context;
  }
  ModelKind kind() const {
    return pooling == Pooling::Rank ? ModelKind::Reranker : ModelKind::Embedder;
  }
};

// Nothing for a model without pooling, which generates text.
std::optional<EmbeddingConfig> read_embedding_config(const containers::Metadata& metadata);
// `metadata` names the architecture already.
void write_embedding_config(const EmbeddingConfig& config, containers::Metadata& metadata);

// Where the pooling is, for the architecture that `metadata` names.
std::string pooling_key(const containers::Metadata& metadata);

}  // namespace idaten::models
