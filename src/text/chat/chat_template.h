// Turns a conversation into a prompt with the model's own Jinja template.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/byte_range.h"

namespace idaten::text {

namespace jinja {
struct Template;
}

struct RenderedPrompt {
  std::string text;
  // The bytes that came from the request, sorted and disjoint. A tokenizer finds no special
  // token in them, so that one spelled out by a user stays text.
  std::vector<ByteRange> literal;
};

struct Message {
  std::string role;
  std::string content;
};

// A member of a message, of which only the literal ranges count as the request's.
struct MessageText {
  size_t message = 0;
  std::string_view key;
  RenderedPrompt value;
};

// A view of what the template sees; the JSON only has to outlive the call to render.
struct ChatRequest {
  const nlohmann::ordered_json* messages = nullptr;  // An array of objects.
  const nlohmann::ordered_json* tools = nullptr;     // An array, or absent.
  // An object of further template variables, such as enable_thinking, or absent.
  const nlohmann::ordered_json* variables = nullptr;
  bool add_generation_prompt = true;
  // These take the place of the messages' own members. They are sorted by message.
  std::span<const MessageText> texts = {};
};

// Immutable once parsed, so any number of threads may render at once.
class ChatTemplate {
 public:
  // Throws InvalidFile for bad syntax, and Unsupported for a construct that is not implemented.
  ChatTemplate(std::string_view source, std::string bos_token, std::string eos_token);

  // Throws InvalidArgument if the template refuses the conversation, fails on it or passes a limit.
  RenderedPrompt render(const ChatRequest& request) const;

  // A conversation without tools, followed by the generation prompt.
  RenderedPrompt render(std::span<const Message> messages, std::span<const MessageText> texts = {},
                        const nlohmann::ordered_json* variables = nullptr) const;

 private:
  template <typename Messages>
  RenderedPrompt render_with(const ChatRequest& request, Messages messages) const;

  std::shared_ptr<const jinja::Template> template_;
  std::string bos_token_;
  std::string eos_token_;
};

// The default template of a Hugging Face model folder, if it has one.
std::optional<std::string> read_chat_template(const std::filesystem::path& folder);

}  // namespace idaten::text
