// A chat as every dialect reads it, and its way to a prompt.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "apis/field.h"
#include "llm/scheduler.h"
#include "llm/tool_choice.h"
#include "text/reply/reply_format.h"

namespace idaten::server {

struct PastCall {
  std::string id;
  std::string name;
  Field arguments;  // An object, or a string of JSON.
};

struct Turn {
  Field source;
  std::string role;  // system, user, assistant or tool.
  std::string content;
  std::string name;
  std::string reasoning;
  std::vector<PastCall> calls;
  std::string call_id;  // That a tool answers.
};

struct Tool {
  Field source;  // With a name, and perhaps `description` and `strict`.
  Field parameters;
  std::string name;  // With its namespace.
};

// The name under which the model knows a tool. `group` is its namespace, or empty.
std::string qualified_name(std::string_view group, const Field& name);

struct Conversation {
  Field source;  // Of the turns.
  std::vector<Turn> turns;
  bool continues = false;  // The reply is the rest of the last turn.

  std::vector<Tool> tools;
  llm::ToolChoice tool_choice = llm::ToolChoice::Auto;
  std::string tool_name;  // For ToolChoice::Named.
  bool parallel_calls = true;

  Field schema;  // Of the reply's content.

  // The template's switches, and further variables, which override them.
  std::optional<bool> thinking;
  std::string effort;
  Field variables;

  // The last turn if it is the assistant's, and otherwise a new one of the assistant's.
  Turn& assistant_turn(const Field& origin);
};

// Sets the task's prompt, and the options that the chat decides. `screen` sees the prompt's text
// before it is tokenized, and may throw.
text::ReplyFormat prepare(const llm::Prompter& prompter, const Conversation& conversation,
                          llm::Task& task,
                          const std::function<void(std::string_view)>& screen = {});

}  // namespace idaten::server
