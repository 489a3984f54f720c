// Speculation as a user asks for it: "auto", "off", or the name of a draft model.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "llm/model.h"
#include "text/tokenizer/tokenizer.h"

namespace idaten::llm {

class DraftChoice {
 public:
  using Locate = std::function<std::filesystem::path(const std::string& name)>;

  // Empty is "auto".
  explicit DraftChoice(std::string text = "") : text_(std::move(text)) {}

  // For GenerationOptions::draft_tokens.
  std::optional<size_t> tokens() const;
  // For SessionOptions::draft_model; null unless a model is named. It gets the main model's
  // options, but stays as it is if it is quantised already. Throws, before reading any weights, if
  // its tokens are not those of `tokenizer`.
  std::shared_ptr<const Model> load(const Locate& locate, ModelOptions options,
                                    const text::Tokenizer& tokenizer, platform::WorkerPool& pool,
                                    runtime::WeightsCache* cache) const;

 private:
  std::string text_;
};

}  // namespace idaten::llm
