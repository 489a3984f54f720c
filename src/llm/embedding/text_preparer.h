// Texts as an embedding model takes them: after a prompt, between special tokens, within its limit.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "llm/embedding/embedding_model.h"

namespace idaten::llm {

struct TextOptions {
  // What goes before each text, or before the query: this text, or the model's prompt of this name.
  // With neither, it is the model's default prompt.
  std::optional<std::string> prompt;
  std::optional<std::string> prompt_name;
  std::optional<std::string> query;  // For a reranker, whose texts are the documents.
  bool truncate = false;             // Whether to cut what is too long, instead of refusing it.
};

struct PreparedText {
  std::vector<text::TokenId> tokens;
  size_t second_part = SIZE_MAX;  // Where the document starts, after a query.
  size_t cut_tokens = 0;
};

// The model must outlive it.
class TextPreparer {
 public:
  // Throws for a prompt's name that the model does not have.
  TextPreparer(const EmbeddingModel& model, const TextOptions& options);

  // Both throw ContextOverflow for too many tokens, unless the options allow cutting them.
  PreparedText text(std::string_view text) const;
  // These get no prompt, and only the special tokens that they lack.
  PreparedText tokens(std::vector<text::TokenId> tokens) const;

 private:
  PreparedText frame(std::vector<text::TokenId> last) const;

  const EmbeddingModel& model_;
  const text::Vocabulary& vocabulary_;
  bool truncates_;
  std::string prompt_;
  std::optional<std::vector<text::TokenId>> query_;
};

}  // namespace idaten::llm
