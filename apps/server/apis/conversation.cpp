#include "apis/conversation.h"

#include <charconv>
#include <unordered_map>

#include "base/error.h"
#include "http/exchange.h"
#include "json/ordered_json.h"
#include "llm/chat.h"
#include "text/reply/tool_set.h"

namespace idaten::server {
namespace {

using Json = nlohmann::ordered_json;

size_t count_values(const Json& value) {
  size_t count = value.is_object() ? 1 + value.size() : 1;
  if (value.is_structured()) {
    for (const Json& item : value) {
      count += count_values(item);
    }
  }
  return count;
}

Json arguments_of(const PastCall& call) {
  if (!call.arguments.is_text()) {
    return call.arguments.object() ? call.arguments.json() : Json::object();
  }
  const std::string& text = call.arguments.text();
  if (const Field parsed = Field::try_parse(text)) {
    return parsed.json();
  }
  Json arguments = Json::object();
  // A call that was cut off comes back like this, and a refusal would end the agent's whole run.
  if (text.find_first_not_of(" \t\r\n") != std::string::npos && text != "null") {
    arguments["invalid_json"] = text;
  }
  return arguments;
}

Json messages_of(const std::vector<Turn>& turns) {
  Json messages = Json::array();
  std::unordered_map<std::string_view, std::string_view> called;  // Names, by id.
  size_t values = 0;  // Those inside a string have escaped the limit on the body's.
  for (const Turn& turn : turns) {
    Json& message = messages.emplace_back();
    const auto set_if_any = [&](const char* key, std::string_view text) {
      if (!text.empty()) {
        message[key] = text;
      }
    };
    message["role"] = turn.role;
    message["content"] = turn.content;
    set_if_any("reasoning_content", turn.reasoning);
    set_if_any("tool_call_id", turn.call_id);
    set_if_any("name", turn.name.empty() && !turn.call_id.empty() ? called[turn.call_id]
                                                                  : std::string_view(turn.name));
    for (const PastCall& call : turn.calls) {
      called[call.id] = call.name;
      Json& entry = message["tool_calls"].emplace_back();
      entry["id"] = call.id;
      entry["type"] = "function";
      entry["function"]["name"] = call.name;
      entry["function"]["arguments"] = arguments_of(call);
      values += count_values(entry);
      if (values > JsonLimits().values) {
        turn.source.reject(formatted("the tool calls so far have more than {} keys and values",
                                     JsonLimits().values));
      }
    }
  }
  return messages;
}

Json tool_of(const Tool& tool) {
  Json entry;
  entry["type"] = "function";
  Json& function = entry["function"];
  function["name"] = tool.name;
  function["description"] = tool.source["description"].text_or();
  function["parameters"] = tool.parameters.object()
                               ? tool.parameters.json()
                               : Field::parse(R"({"type": "object", "properties": {}})").json();
  if (tool.source["strict"].flag().value_or(false)) {
    function["strict"] = true;
  }
  return entry;
}

Json variables_of(const Conversation& conversation) {
  Json variables = conversation.variables.object().json();
  const auto suggest = [&](const char* key, const Json& value) {
    if (!variables.contains(key)) {
      variables[key] = value;
    }
  };
  if (conversation.thinking) {
    // Families differ in the name.
    suggest("enable_thinking", *conversation.thinking);
    suggest("thinking", *conversation.thinking);
  }
  if (!conversation.effort.empty()) {
    suggest("reasoning_effort", conversation.effort);
  }
  return variables;
}

llm::Chat chat_of(const Conversation& conversation) {
  llm::Chat chat;
  chat.messages = messages_of(conversation.turns);
  for (const Tool& tool : conversation.tools) {
    chat.tools.push_back(tool_of(tool));
  }
  chat.variables = variables_of(conversation);
  chat.tool_choice = conversation.tool_choice;
  chat.tool_name = conversation.tool_name;
  chat.parallel_calls = conversation.parallel_calls;
  chat.schema = conversation.schema.json();
  chat.continue_final_message = conversation.continues;
  return chat;
}

// The item that a path such as "tools[3].function" goes through.
template <typename Item>
const Item* item_at(std::string_view path, std::string_view start, const std::vector<Item>& items) {
  size_t index = items.size();
  if (path.starts_with(start)) {
    std::from_chars(path.data() + start.size(), path.data() + path.size(), index);
  }
  return index < items.size() ? &items[index] : nullptr;
}

// The message may start with a path in the llm::Chat, which is not that in the client's request.
[[noreturn]] void blame(const Conversation& conversation, std::string_view message) {
  const size_t colon = message.find(": ");
  const std::string_view path = message.substr(0, colon);
  const std::string_view problem = message.substr(colon == message.npos ? 0 : colon + 2);
  if (const Turn* turn = item_at(path, "messages[", conversation.turns)) {
    turn->source.reject(problem);
  }
  if (const Tool* tool = item_at(path, "tools[", conversation.tools)) {
    (path.ends_with(".name")         ? tool->source["name"]
     : path.ends_with(".parameters") ? tool->parameters
                                     : tool->source)
        .reject(problem);
  }
  if (path == "response_format") {
    conversation.schema.reject(problem);
  }
  if (path == "variables") {
    conversation.variables.reject(problem);
  }
  if (path == "tools" || path == "tool_choice") {
    throw HttpError{400, std::string(message), std::string(path), "invalid_value"};
  }
  conversation.source.reject(path == "messages" ? problem : message);
}

}  // namespace

std::string qualified_name(std::string_view group, const Field& name) {
  std::string whole = formatted("{}{}{}", group, group.empty() ? "" : ".", name.text());
  // Here, since a name is copied to each result of a call, and a namespace to each of its tools.
  if (whole.size() > text::max_tool_name_bytes) {
    name.reject(formatted("is longer than {} bytes{}", text::max_tool_name_bytes,
                          group.empty() ? "" : " with its namespace"));
  }
  return whole;
}

Turn& Conversation::assistant_turn(const Field& origin) {
  if (turns.empty() || turns.back().role != "assistant") {
    turns.push_back({origin, "assistant"});
  }
  return turns.back();
}

text::ReplyFormat prepare(const llm::Prompter& prompter, const Conversation& conversation,
                          llm::Task& task, const std::function<void(std::string_view)>& screen) {
  // A system prompt may have come from another field.
  if (conversation.source.json().empty() || conversation.turns.empty()) {
    conversation.source.reject("must hold at least one message");
  }
  llm::Chat chat = chat_of(conversation);
  chat.cache_scope = task.options.cache_scope;
  chat.screen = screen;
  try {
    llm::PreparedChat prepared = prompter.prepare(chat);
    task.prompt = std::move(prepared.prompt);
    task.options.grammar = std::move(prepared.grammar);
    task.options.spelled_tokens = std::move(prepared.spelled_tokens);
    return prepared.format;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::InvalidArgument && error.code() != ErrorCode::Unsupported) {
      throw;
    }
    blame(conversation, error.what());
  }
}

}  // namespace idaten::server
