#include "api/language_model.h"

#include "base/error.h"
#include "models/family.h"

namespace idaten::api {
namespace {

std::filesystem::path locate(std::string_view name, const ModelSettings& settings) {
  return containers::resolve_model(name, {.progress = settings.progress,
                                          .check_config = models::check_model_type,
                                          .is_encoder = models::is_encoder});
}

llm::ModelOptions model_options(const ModelSettings& settings) {
  llm::ModelOptions options;
  if (!settings.quant.empty()) {
    options.quant = llm::parse_type_mix(settings.quant);
  }
  if (!settings.kv.empty()) {
    options.kv = llm::parse_kv_format(settings.kv);
  }
  return options;
}

}  // namespace

llm::ModelFile open_model(std::string_view name, const ModelSettings& settings,
                          models::ModelKind kind) {
  // A bad setting shows before a download.
  llm::ModelOptions options = model_options(settings);
  options.kind = kind;
  return llm::ModelFile(locate(name, settings), options);
}

LanguageModel::LanguageModel(std::string_view name, const ModelSettings& settings)
    : LanguageModel(open_model(name, settings, models::ModelKind::Generator), settings) {}

LanguageModel::LanguageModel(const llm::ModelFile& file, const ModelSettings& settings)
    : pool_(settings.pool),
      prompter_(file),
      draft_(settings.draft),
      draft_model_(with_subject("draft", [&] { return load_draft(settings); })),
      model_(file, *for_one_caller(pool_), settings.cache) {}

std::shared_ptr<const llm::Model> LanguageModel::load_draft(const ModelSettings& settings) const {
  return draft_.load([&](const std::string& name) { return locate(name, settings); },
                     model_options(settings), tokenizer(), *for_one_caller(pool_), settings.cache);
}

llm::GenerationOptions LanguageModel::generation_options() const {
  return {.draft_tokens = draft_.tokens()};
}

std::string_view LanguageModel::token_bytes(int64_t token) const {
  if (token < 0 || std::cmp_greater_equal(token, config().vocabulary)) {
    fail(ErrorCode::InvalidArgument, "token {} is out of range: the model has {}", token,
         config().vocabulary);
  }
  return tokenizer().bytes(static_cast<llm::TokenId>(token));
}

Conversation::Conversation(std::shared_ptr<const LanguageModel> source, size_t context)
    : model(std::move(source)),
      pool(for_one_caller(model->pool_)),
      session(model->model_, *pool,
              {.context = context, .cancel = &cancelled, .draft_model = model->draft_model_}) {}

}  // namespace idaten::api
