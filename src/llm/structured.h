// Holds an answer to a JSON Schema that is given as text.
#pragma once

#include <span>
#include <string_view>

#include "llm/answer.h"

namespace idaten::llm {

// Both set `options` so that the answer's text is a valid value and nothing else. They throw
// InvalidArgument if the schema is not JSON or cannot be enforced.

// For the continuation of any raw prompt.
void structure_text(const Prompter& prompter, std::string_view schema, GenerationOptions& options);
// For the reply to a conversation, whose prompt it returns. A reasoning model may think first.
Prompt structure_chat(const Prompter& prompter, std::span<const text::Message> messages,
                      std::string_view schema, GenerationOptions& options);

}  // namespace idaten::llm
