// A model's way with text: its tokenizer and its chat template.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "llm/model.h"
#include "text/chat/chat_template.h"
#include "text/grammar/compiler.h"
#include "text/tokenizer/tokenizer.h"

namespace idaten::llm {

using text::TokenId;

inline constexpr std::string_view chat_template_key = "tokenizer.chat_template";

// From a GGUF file or a Hugging Face folder, with or without weights.
text::Tokenizer load_tokenizer(const std::filesystem::path& path);
// An empty one counts as none.
std::optional<std::string> load_chat_template(const ModelFile& file);

struct Prompt {
  std::vector<TokenId> tokens;
  bool is_chat = false;  // Whether what follows is an answer, or more of the same text.
};

struct Chat;
struct PreparedChat;
class ChatPreparer;

// Any number of threads may use one.
class Prompter {
 public:
  explicit Prompter(const ModelFile& file);

  const text::Tokenizer& tokenizer() const { return tokenizer_; }
  const text::GrammarCompiler& compiler() const { return compiler_; }
  bool has_chat_template() const { return preparer_ != nullptr; }

  // BOS, if the model wants one before a text.
  std::vector<TokenId> start_of_text() const;
  // About how many tokens a text has, if that is over twice the context. Its cost is bounded by the
  // context, so it is for refusing a text before tokenizing it.
  std::optional<size_t> estimate_overflow(std::string_view text, size_t context) const;
  // The spellings of special tokens in `text` are those tokens.
  Prompt raw(std::string_view text) const;
  // The spellings of special tokens in messages stay text. Throws if there is no template.
  // `variables` are the template's, or null. The result is in llm/chat.h.
  PreparedChat chat(std::span<const text::Message> messages,
                    const nlohmann::ordered_json& variables) const;
  // The same with tools, past reasoning and schemas. No error names the model's path.
  PreparedChat prepare(const Chat& chat) const;

 private:
  const ChatPreparer& preparer() const;

  std::string model_path_;
  text::Tokenizer tokenizer_;
  text::GrammarCompiler compiler_;
  std::shared_ptr<const ChatPreparer> preparer_;
};

}  // namespace idaten::llm
