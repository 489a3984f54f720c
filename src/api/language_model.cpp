#include "api/language_model.h"

#include "base/error.h"
#include "llm/model_drafter.h"
#include "models/family.h"

namespace idaten::api {
namespace {

std::filesystem::path locate(std::string_view name, const ModelSettings& settings) {
  return containers::resolve_model(
      name, {.progress = settings.progress, .check_config = models::check_model_type});
}

llm::ModelFile open(std::string_view name, const ModelSettings& settings) {
  llm::ModelOptions options;
  if (!settings.quant.empty()) {
    options.quant = llm::parse_type_mix(settings.quant);
  }
  if (!settings.kv.empty()) {
    options.kv = llm::parse_kv_format(settings.kv);
  }
  return llm::ModelFile(locate(name, settings), options);
}

std::shared_ptr<const llm::Model> load_draft(const ModelSettings& settings,
                                             const text::Tokenizer& tokenizer) {
  if (settings.draft.empty() || settings.draft == "auto" || settings.draft == "off") {
    return nullptr;
  }
  return with_subject("draft", [&] {
    return llm::load_draft_model(locate(settings.draft, settings), tokenizer,
                                 *for_one_caller(settings.pool), settings.cache);
  });
}

}  // namespace

LanguageModel::LanguageModel(std::string_view name, const ModelSettings& settings)
    : LanguageModel(open(name, settings), settings) {}

LanguageModel::LanguageModel(const llm::ModelFile& file, const ModelSettings& settings)
    : pool_(settings.pool),
      prompter_(file),
      speculates_(settings.draft != "off"),
      draft_model_(load_draft(settings, tokenizer())),
      model_(file, *for_one_caller(pool_), settings.cache) {}

llm::GenerationOptions LanguageModel::generation_options() const {
  return {.draft_tokens = speculates_ ? std::nullopt : std::optional<size_t>(0)};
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
