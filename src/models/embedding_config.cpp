#include "models/embedding_config.h"

#include <algorithm>
#include <array>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "containers/checks.h"

namespace idaten::models {
namespace {

constexpr const char* normalise_key = "embedding.idaten.normalize";
constexpr const char* sigmoid_key = "embedding.idaten.sigmoid";
constexpr const char* most_tokens_key = "embedding.idaten.max_tokens";
constexpr const char* prompt_names_key = "embedding.idaten.prompt_names";
constexpr const char* prompts_key = "embedding.idaten.prompts";
constexpr const char* default_prompt_key = "embedding.idaten.default_prompt_name";

void read_prompt_keys(const containers::Metadata& metadata, EmbeddingConfig& config) {
  if (const auto* names = metadata.list<std::string>(prompt_names_key)) {
    const auto* prompts = metadata.list<std::string>(prompts_key);
    if (prompts == nullptr || prompts->size() != names->size()) {
      fail(ErrorCode::InvalidFile, "{} does not have a prompt for each of {}", prompts_key,
           prompt_names_key);
    }
    for (size_t index = 0; index < names->size(); ++index) {
      config.prompts[(*names)[index]] = (*prompts)[index];
    }
  }
  config.default_prompt = metadata.text(default_prompt_key);
  if (config.default_prompt && !config.prompts.contains(*config.default_prompt)) {
    fail(ErrorCode::InvalidFile, "default_prompt_name is {}, but there is no prompt of that name",
         containers::printable(*config.default_prompt));
  }
}

}  // namespace

void require_kind(ModelKind actual, ModelKind wanted) {
  struct Words {
    std::string_view name;
    std::string_view action;
    std::string_view users;
  };
  constexpr auto words = std::to_array<Words>({
      {"a language model", "generate text", "`idaten run`, /v1/chat/completions or idaten.LLM"},
      {"an embedding model", "give embeddings",
       "`idaten embed`, /v1/embeddings or idaten.Embedder"},
      {"a reranker", "rerank", "`idaten embed --rerank`, /v1/rerank or idaten.Reranker"},
  });
  if (actual != wanted) {
    const Words& own = words[static_cast<size_t>(actual)];
    fail(ErrorCode::InvalidArgument, "this is {}, which cannot {}; use it with {}", own.name,
         words[static_cast<size_t>(wanted)].action, own.users);
  }
}

std::string pooling_key(const containers::Metadata& metadata) {
  return metadata.text("general.architecture").value_or("") + ".pooling_type";
}

std::optional<EmbeddingConfig> read_embedding_config(const containers::Metadata& metadata) {
  const uint64_t pooling = metadata.count(pooling_key(metadata)).value_or(0);
  if (pooling == 0) {
    return std::nullopt;
  }
  if (pooling > static_cast<uint64_t>(Pooling::Rank)) {
    fail(ErrorCode::Unsupported, "{} is {}; only 0 to 4 are supported",
         containers::printable(pooling_key(metadata)), pooling);
  }
  EmbeddingConfig config = {static_cast<Pooling>(pooling)};
  config.normalises = metadata.flag(normalise_key).value_or(config.pooling != Pooling::Rank);
  config.has_sigmoid = metadata.flag(sigmoid_key).value_or(false);
  config.most_tokens = static_cast<size_t>(
      std::min<uint64_t>(metadata.count(most_tokens_key).value_or(0), INT32_MAX));
  read_prompt_keys(metadata, config);
  return config;
}

void write_embedding_config(const EmbeddingConfig& config, containers::Metadata& metadata) {
  metadata.set(pooling_key(metadata), static_cast<uint32_t>(config.pooling));
  metadata.set(normalise_key, config.normalises);
  metadata.set(sigmoid_key, config.has_sigmoid);
  metadata.set(most_tokens_key, static_cast<uint32_t>(config.most_tokens));
  std::vector<std::string> names;
  std::vector<std::string> prompts;
  for (const auto& [name, prompt] : config.prompts) {
    names.push_back(name);
    prompts.push_back(prompt);
  }
  // The `gguf` package cannot copy an empty list.
  if (!names.empty()) {
    metadata.set(prompt_names_key, std::move(names));
    metadata.set(prompts_key, std::move(prompts));
  }
  if (config.default_prompt) {
    metadata.set(default_prompt_key, *config.default_prompt);
  }
}

}  // namespace idaten::models
