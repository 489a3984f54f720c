// The targets that load a language model or its tokenizer, and use it.
#include <array>

#include "fuzz/targets.h"
#include "llm/embedding/embedder.h"
#include "llm/generation.h"
#include "llm/gguf_vocabulary.h"
#include "text/tokenizer/tokenizer_json.h"

namespace idaten::fuzz {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view sample = "The clock's  12 Tides\n\xE4\xB8\x96\xFF <|im_end|>[SEP]";

// Inputs are only headers, so that the search does not spend itself on the weights.
void add_zero_weights(const fs::path& file) {
  fs::resize_file(file, fs::file_size(file) + (size_t{8} << 20));
}

fs::path write_folder(std::span<const std::string_view> names,
                      std::span<const std::string_view> parts) {
  fs::remove_all(scratch().path() / "model");
  fs::create_directory(scratch().path() / "model");
  for (size_t index = 0; index < names.size(); ++index) {
    if (!parts[index].empty()) {
      scratch().write("model/" + std::string(names[index]), parts[index]);
    }
  }
  return scratch().path() / "model";
}

void use_model(const fs::path& path) {
  const llm::ModelFile file(path, {.kind = std::nullopt});
  if (file.embedding) {
    const llm::EmbeddingModel model(file, 0, pool());
    const bool ranks = model.config.pooling == models::Pooling::Rank;
    const llm::TextOptions options = {
        .query = ranks ? std::optional<std::string>("tide") : std::nullopt, .truncate = true};
    const std::array texts = {llm::TextPreparer(model, options).text(sample)};
    std::vector<float> result(model.width());
    llm::Embedder(model, pool(), {}).run(llm::embedding_tasks(texts, result));
    return;
  }
  const llm::Prompter prompter(file);
  const llm::Model model(file, pool());
  llm::Session session(model, pool(), {.context = std::min<size_t>(file.config.context, 256)});
  llm::GenerationOptions options;
  options.max_tokens = 2;
  options.sampling.seed = 1;
  llm::generate(session, prompter.tokenizer(), prompter.raw(sample.substr(0, 6)), options, {});
  prompter.tokenizer().encode(sample);
}

}  // namespace

void gguf(std::string_view input) {
  const fs::path file = scratch().write("model.gguf", input);
  if (input.size() % 16 != 15) {
    add_zero_weights(file);
  }
  use_model(file);
}

void safetensors(std::string_view input) {
  constexpr std::array<std::string_view, 7> names = {
      "config.json",          "one.safetensors",           "model.safetensors.index.json",
      "modules.json",         "sentence_bert_config.json", "config_sentence_transformers.json",
      "1_Pooling/config.json"};
  std::vector<std::string_view> parts = parts_of(input, names.size());
  const uint64_t length = parts[1].size();
  const std::string header =
      std::string(reinterpret_cast<const char*>(&length), sizeof(length)).append(parts[1]);
  // A whole input may be a file too, with whatever length it claims.
  parts[1] = parts[1].empty() && !input.empty() ? input : header;
  const fs::path folder = write_folder(names, parts);
  add_zero_weights(folder / names[1]);
  if (parts[2].empty()) {
    fs::rename(folder / names[1], folder / "model.safetensors");
  }
  const bool is_bert = parts[0].find("Bert") != std::string_view::npos;
  fs::copy(fixture(is_bert ? "embedder" : "generator") / "tokenizer.json", folder);
  use_model(folder);
}

void tokenizer(std::string_view input) {
  constexpr std::array<std::string_view, 5> names = {"tokenizer.json", "tokenizer_config.json",
                                                     "special_tokens_map.json",
                                                     "generation_config.json", "config.json"};
  const std::vector<std::string_view> parts = parts_of(input, names.size() + 1);
  const fs::path folder = write_folder(names, parts);
  text::read_chat_template(folder);
  const text::Tokenizer loaded(text::read_tokenizer_folder(folder));
  const std::string words = std::string(sample).append(parts[names.size()]);
  for (const text::TokenId token : loaded.encode(words)) {
    expect(static_cast<size_t>(token) < loaded.size(), "a token is in the vocabulary");
    loaded.bytes(token);
  }
  containers::Metadata metadata;
  llm::write_vocabulary(loaded.vocabulary(), loaded.size(), metadata);
  text::Tokenizer(llm::read_vocabulary(metadata)).encode(words);
}

}  // namespace idaten::fuzz
