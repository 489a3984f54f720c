// Sets up an answer for callers that have only plain texts: its JSON Schema and its reasoning.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "llm/answer.h"

namespace idaten::llm {

// With a schema, both set `options` so that the answer's text is a valid value and nothing else.
// They throw InvalidArgument if the schema is not JSON or cannot be enforced.

// For the continuation of any raw prompt.
void structure_text(const Prompter& prompter, std::string_view schema, GenerationOptions& options);

struct ReplySettings {
  std::optional<std::string> schema;
  std::optional<std::string> reasoning_effort;  // As the server takes it, from "none" to "max".
};

// For the reply to a conversation, whose prompt it returns. Reasoning is kept out of the text.
Prompt structure_chat(const Prompter& prompter, std::span<const text::Message> messages,
                      const ReplySettings& settings, GenerationOptions& options);

}  // namespace idaten::llm
