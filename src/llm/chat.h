// A conversation with tools, in no API's dialect, and what generating its next turn takes.
#pragma once

#include <nlohmann/json.hpp>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "llm/prompter.h"
#include "llm/tool_choice.h"
#include "text/reply/reply_format.h"

namespace idaten::text {
struct CompiledGrammar;
}

namespace idaten::llm {

// An error about one of its parts starts with the part's path: "messages[2].content: ...",
// "tools[0].function.name: ...", "tool_choice: ...", "variables: ..." or "response_format: ...".
struct Chat {
  // Objects with a `role` and a `content`, which is a string or null. An assistant's may have
  // `reasoning_content` and `tool_calls`: [{id, function: {name, arguments}}], where the arguments
  // are an object. A tool's has a `tool_call_id`.
  nlohmann::ordered_json messages = nlohmann::ordered_json::array();
  // Null, or [{type: "function", function: {name, description, parameters, strict}}].
  nlohmann::ordered_json tools;
  // Null, or an object of further template variables, such as enable_thinking.
  nlohmann::ordered_json variables;

  ToolChoice tool_choice = ToolChoice::Auto;
  std::string tool_name;  // For ToolChoice::Named.
  bool parallel_calls = true;

  // Null, or the JSON schema of the content. {"type": "object"} asks for any object.
  nlohmann::ordered_json schema;
  // The last message is the assistant's, and the reply is the rest of it.
  bool continue_final_message = false;

  uint64_t cache_scope = 0;  // As in GenerationOptions. Compiled grammars are cached too.

  // If set, it sees the prompt's text before that is tokenized, and may refuse it by throwing.
  std::function<void(std::string_view)> screen;
};

struct PreparedChat {
  Prompt prompt;
  // For the GenerationOptions of the same names. There is no grammar if the reply is free.
  std::shared_ptr<const text::CompiledGrammar> grammar;
  std::vector<TokenId> spelled_tokens;
  text::ReplyFormat format;  // For a text::ReplyParser.
};

}  // namespace idaten::llm
