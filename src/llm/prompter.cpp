#include "llm/prompter.h"

#include "base/error.h"
#include "containers/gguf_reader.h"
#include "llm/chat.h"
#include "llm/chat_preparer.h"
#include "llm/gguf_vocabulary.h"
#include "text/tokenizer/tokenizer_json.h"

namespace idaten::llm {
namespace {

text::Tokenizer make_tokenizer(const std::filesystem::path& path,
                               const containers::Metadata& metadata) {
  if (std::filesystem::is_directory(path)) {
    if (!std::filesystem::exists(path / "tokenizer.json")) {
      containers::reject_gguf_folder(path, "tokenizer.json");
    }
    return text::Tokenizer(text::read_tokenizer_folder(path));
  }
  return with_subject(path.string(), [&] { return text::Tokenizer(read_vocabulary(metadata)); });
}

}  // namespace

text::Tokenizer load_tokenizer(const std::filesystem::path& path) {
  return make_tokenizer(path, std::filesystem::is_directory(path)
                                  ? containers::Metadata()
                                  : containers::read_gguf_metadata(path));
}

std::optional<std::string> load_chat_template(const ModelFile& file) {
  std::optional<std::string> source = std::filesystem::is_directory(file.path)
                                          ? text::read_chat_template(file.path)
                                          : file.checkpoint.metadata.text(chat_template_key);
  if (source && source->find_first_not_of(" \t\r\n") == std::string::npos) {
    source.reset();
  }
  return source;
}

Prompter::Prompter(const ModelFile& file)
    : model_path_(file.path.string()),
      tokenizer_(make_tokenizer(file.path, file.checkpoint.metadata)),
      compiler_(tokenizer_) {
  if (std::optional<std::string> source = load_chat_template(file)) {
    preparer_ = std::make_shared<const ChatPreparer>(tokenizer_, compiler_, std::move(*source));
  }
}

std::vector<TokenId> Prompter::start_of_text() const {
  const text::Vocabulary& vocabulary = tokenizer_.vocabulary();
  return vocabulary.add_bos && vocabulary.bos ? std::vector{*vocabulary.bos}
                                              : std::vector<TokenId>();
}

// Cutting the text into pieces adds a few tokens, which the margin covers.
std::optional<size_t> Prompter::estimate_overflow(std::string_view text, size_t context) const {
  constexpr size_t piece = 16 << 10;
  constexpr size_t usual_token_bytes = 8;  // At most.
  if (text.size() <= usual_token_bytes * context) {
    return std::nullopt;
  }
  uint64_t count = 0;
  for (size_t end = piece; end < text.size(); end += piece) {
    count += tokenizer_.encode(text.substr(end - piece, piece)).size();
    if (count > 2 * context) {
      return count * text.size() / end;
    }
  }
  return std::nullopt;
}

Prompt Prompter::raw(std::string_view text) const {
  Prompt prompt = {start_of_text()};
  const std::vector<TokenId> tokens = tokenizer_.encode(text);
  prompt.tokens.insert(prompt.tokens.end(), tokens.begin(), tokens.end());
  return prompt;
}

PreparedChat Prompter::chat(std::span<const text::Message> messages,
                            const nlohmann::ordered_json& variables) const {
  if (messages.empty()) {
    fail(ErrorCode::InvalidArgument, "the conversation has no messages");
  }
  const ChatPreparer& preparer = this->preparer();
  try {
    return preparer.prepare(messages, variables);
  } catch (const Error& error) {
    fail(error.code(), "{}: {}; `idaten run --raw` does without the chat template", model_path_,
         error.what());
  }
}

PreparedChat Prompter::prepare(const Chat& chat) const {
  return preparer().prepare(chat);
}

const ChatPreparer& Prompter::preparer() const {
  if (!preparer_) {
    fail(ErrorCode::Unsupported, "the model has no chat template; it can only continue a text");
  }
  return *preparer_;
}

}  // namespace idaten::llm
