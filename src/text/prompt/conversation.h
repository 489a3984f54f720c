// Restates a conversation in the terms that a model's template can express, losing none of it.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <string_view>

#include "text/chat/chat_template.h"
#include "text/prompt/template_traits.h"

namespace idaten::text {

// An assistant's text. Its tags for reasoning and calls are not literal, so that they become the
// tokens that were generated.
RenderedPrompt as_generated(std::string_view text);

struct Conversation {
  const nlohmann::ordered_json& messages;   // In OpenAI's shape, with arguments as objects.
  const nlohmann::ordered_json* tools;      // Valid as a ToolSet, or absent.
  const nlohmann::ordered_json& variables;  // An object, or null.
  bool continue_final_message;
};

// Throws InvalidArgument, with the path of a malformed message.
RenderedPrompt render_conversation(const ChatTemplate& chat_template, const TemplateTraits& traits,
                                   const Conversation& conversation);

}  // namespace idaten::text
