// What a chat template can express, found by rendering small conversations with it.
#pragma once

#include "text/chat/chat_template.h"
#include "text/reply/call_syntax.h"

namespace idaten::text {

struct TemplateTraits {
  explicit TemplateTraits(const ChatTemplate& chat_template);

  bool system = false;                // A system message at the start.
  bool system_without_query = false;  // Even if the last message is not the user's.
  bool late_system = false;           // One further on, in its place.
  bool repeated_roles = false;        // Two of the user's messages in a row.
  // If it shows the tools and their results, and writes calls in a way that can be parsed.
  const CallSyntax* calls = nullptr;
  bool several_calls = false;  // In one message.
};

}  // namespace idaten::text
