// What a chat template can express, found by rendering small conversations with it.
#pragma once

#include <string_view>

#include "text/chat/chat_template.h"
#include "text/reply/call_syntax.h"
#include "text/reply/reasoning_syntax.h"

namespace idaten::text {

// Where a template looks for the tools.
enum class ToolPlace {
  Nowhere,
  Tools,          // The variable `tools`.
  XmlTools,       // The variable `xml_tools`, as SmolLM3's.
  SystemMessage,  // Its member `tools`, which is JSON text, as Phi-4-mini's.
};

struct TemplateTraits {
  explicit TemplateTraits(const ChatTemplate& chat_template);

  bool system = false;                // A system message at the start.
  bool system_without_query = false;  // Even if the last message is not the user's.
  bool lone_system = false;           // Even if it is the only message.
  bool late_system = false;           // One further on, in its place.
  bool repeated_roles = false;        // Two of the user's messages in a row.
  bool empty_answers = false;         // An assistant's message without text or calls.

  // Nowhere unless it also shows their results, and the format of calls is known.
  ToolPlace tools = ToolPlace::Nowhere;
  const CallSyntax* calls = &hermes_syntax();
  bool needs_descriptions = false;  // Of tools.
  bool writes_calls = false;        // If not, they have to be part of the content.
  bool several_calls = false;       // In one message.
  bool lone_results = false;        // A tool's message that follows no call.
  std::string_view reasoning_key = "reasoning_content";
  // In a message with calls, it shows the reasoning, but refuses or misplaces the content.
  bool only_reasoning_before_calls = false;

 private:
  void find_written_calls(const ChatTemplate& chat_template);
  void find_shown_tools(const ChatTemplate& chat_template);
};

const ReasoningSyntax& reasoning_syntax_of(std::string_view template_source);

}  // namespace idaten::text
