// A language model as C and Python load it: by name, with its settings as text.
#pragma once

#include <atomic>
#include <memory>
#include <string>

#include "api/pools.h"
#include "containers/hub.h"
#include "llm/draft_choice.h"
#include "llm/generation.h"

namespace idaten::api {

struct ModelSettings {
  Pool pool;
  runtime::WeightsCache* cache = nullptr;
  // As the command line spells them; empty for the default.
  std::string quant;
  std::string kv;
  std::string draft;
  decltype(containers::HubOptions::progress) progress;
};

// Downloads the model if need be. Throws if it is of another kind.
llm::ModelFile open_model(std::string_view name, const ModelSettings& settings,
                          models::ModelKind kind);

// Immutable, so any number of threads may share it.
class LanguageModel {
 public:
  LanguageModel(std::string_view name, const ModelSettings& settings);

  const models::Config& config() const { return model_.config; }
  const llm::Prompter& prompter() const { return prompter_; }
  const text::Tokenizer& tokenizer() const { return prompter_.tokenizer(); }
  size_t threads() const { return pool_->workers(); }
  // The defaults, with the model's choice of speculation.
  llm::GenerationOptions generation_options() const;
  // Throws unless the model has this token.
  std::string_view token_bytes(int64_t token) const;

 private:
  friend struct Conversation;

  LanguageModel(const llm::ModelFile& file, const ModelSettings& settings);
  std::shared_ptr<const llm::Model> load_draft(const ModelSettings& settings) const;

  Pool pool_;
  llm::Prompter prompter_;
  llm::DraftChoice draft_;
  std::shared_ptr<const llm::Model> draft_model_;
  llm::Model model_;
};

// A session, with all that must outlive it.
struct Conversation {
  // A context of 0 is the model's.
  Conversation(std::shared_ptr<const LanguageModel> source, size_t context);

  std::shared_ptr<const LanguageModel> model;
  Pool pool;
  std::atomic<bool> cancelled = false;
  llm::Session session;
};

}  // namespace idaten::api
