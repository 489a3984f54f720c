#include "text/prompt/conversation.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "base/digest.h"
#include "base/error.h"
#include "text/prompt/tool_text.h"
#include "text/prompt/turn.h"
#include "text/reply/tool_set.h"

namespace idaten::text {
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr size_t max_messages = 100'000;

// Shows where a continued message ends in the prompt. It also keeps white space from being trimmed.
constexpr std::string_view end_mark = "@the-reply-goes-on-here@";

std::string_view text_at(const OrderedJson& object, std::string_view key, std::string_view path) {
  const OrderedJson& value = field(object, key);
  if (!value.is_null() && !value.is_string()) {
    fail(ErrorCode::InvalidArgument, "{}.{}: must be a string", path, key);
  }
  return value.is_null() ? std::string_view() : value.get_ref<const std::string&>();
}

// A function of the id alone, so that a longer conversation repeats the prompt of a shorter one.
std::string short_id(std::string_view id) {
  constexpr size_t length = 9;
  constexpr std::string_view symbols =
      "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
  if (id.size() == length && id.find_first_not_of(symbols) == id.npos) {
    return std::string(id);
  }
  std::string spelled;
  for (uint64_t hash = Digest().add(id).value(); spelled.size() < length; hash /= symbols.size()) {
    spelled += symbols[hash % symbols.size()];
  }
  return spelled;
}

Turn read_turn(const OrderedJson& message, const std::string& path, bool short_ids) {
  const auto id_at = [&](const OrderedJson& object, std::string_view key, std::string_view where) {
    const std::string_view id = text_at(object, key, where);
    return short_ids ? short_id(id) : std::string(id);
  };
  const std::string_view role = text_at(message, "role", path);
  if (role != "system" && role != "developer" && role != "user" && role != "assistant" &&
      role != "tool") {
    fail(ErrorCode::InvalidArgument, "{}.role: must be system, developer, user, assistant or tool",
         path);
  }
  Turn turn = {.role = std::string(role == "developer" ? "system" : role),
               .name = std::string(text_at(message, "name", path))};
  if (role != "assistant") {
    append_literal(turn.content, text_at(message, "content", path));
    turn.call_id = role == "tool" ? id_at(message, "tool_call_id", path) : "";
    return turn;
  }
  turn.content = as_generated(text_at(message, "content", path));
  turn.reasoning = as_generated(text_at(message, "reasoning_content", path));
  for (const OrderedJson& call : field(message, "tool_calls")) {
    const std::string where = formatted("{}.tool_calls[{}]", path, turn.calls.size());
    const OrderedJson& name = field(field(call, "function"), "name");
    const OrderedJson& arguments = field(field(call, "function"), "arguments");
    if (!name.is_string() || !arguments.is_object()) {
      fail(ErrorCode::InvalidArgument, "{}.function: needs a name, and an object of arguments",
           where);
    }
    turn.calls.push_back({{"id", id_at(call, "id", where)},
                          {"type", "function"},
                          {"function", {{"name", name}, {"arguments", arguments}}}});
  }
  return turn;
}

// The system messages at the start become one.
Turns read_turns(const OrderedJson& messages, bool short_ids) {
  if (!messages.is_array() || messages.empty() || messages.size() > max_messages) {
    fail(ErrorCode::InvalidArgument, "messages: must be an array of 1 to {} messages",
         max_messages);
  }
  Turns turns;
  for (size_t index = 0; index < messages.size(); ++index) {
    Turn turn = read_turn(messages[index], formatted("messages[{}]", index), short_ids);
    if (turns.size() == 1 && turns[0].role == "system" && turn.role == "system") {
      append(turns[0].content, "\n\n", turn.content);
    } else {
      turns.push_back(std::move(turn));
    }
  }
  return turns;
}

// Each call gets a message of its own, followed by its result.
Turns with_single_calls(Turns turns) {
  Turns out;
  for (size_t index = 0; index < turns.size();) {
    Turn& turn = turns[index++];
    if (turn.calls.size() < 2) {
      out.push_back(std::move(turn));
      continue;
    }
    std::multimap<std::string, Turn> results;
    for (; index < turns.size() && turns[index].role == "tool"; ++index) {
      const std::string id = turns[index].call_id;
      results.emplace(id, std::move(turns[index]));
    }
    for (OrderedJson& call : turn.calls) {
      const auto id = call["id"].get<std::string>();
      out.push_back(
          {"assistant", std::exchange(turn.content, {}), std::exchange(turn.reasoning, {})});
      out.back().calls.push_back(std::move(call));
      if (const auto found = results.lower_bound(id);
          found != results.end() && found->first == id) {
        out.push_back(std::move(results.extract(found).mapped()));
      }
    }
    for (auto& [id, result] : results) {
      out.push_back(std::move(result));
    }
  }
  return out;
}

// A result that follows no call, as in a history whose start was cut off, becomes the user's.
void adopt_lone_results(Turns& turns) {
  bool follows_calls = false;
  for (Turn& turn : turns) {
    if (turn.role != "tool") {
      follows_calls = !turn.calls.empty();
    } else if (!follows_calls) {
      turn.role = "user";
    }
  }
}

// Joins neighbours of one role, and fills gaps with empty messages.
Turns with_alternating_roles(Turns turns) {
  Turns out;
  for (Turn& turn : turns) {
    const std::string previous = out.empty() ? "system" : out.back().role;
    if (turn.role == previous &&
        (previous == "user" || (previous == "assistant" && out.back().calls.empty()))) {
      append(out.back().content, "\n\n", turn.content);
      append(out.back().reasoning, "\n\n", turn.reasoning);
      out.back().calls = std::move(turn.calls);
      continue;
    }
    if (turn.role == "assistant" && previous == "system") {
      out.push_back({"user"});
    } else if (turn.role == "user" && !out.empty() &&
               (previous == "tool" || !out.back().calls.empty())) {
      out.push_back({"assistant"});
    }
    out.push_back(std::move(turn));
  }
  return out;
}

// Moves the first system message into one of the user's if the template would refuse or drop it.
// Mistral's writes it into the last query, but only if nothing follows that.
void place_system_message(Turns& turns, const TemplateTraits& traits) {
  const bool is_shown = turns.size() == 1 ? traits.lone_system
                                          : traits.system && (traits.system_without_query ||
                                                              turns.back().role == "user");
  if (turns.front().role != "system" || is_shown) {
    return;
  }
  Turn* host = nullptr;
  for (Turn& turn : turns) {
    host = turn.role == "user" && (host == nullptr || traits.system) ? &turn : host;
  }
  if (host == nullptr) {
    turns.front().role = "user";
    return;
  }
  append(turns.front().content, "\n\n", host->content);
  host->content = std::move(turns.front().content);
  turns.erase(turns.begin());
}

Turns adapted(Turns turns, const OrderedJson& tools, const TemplateTraits& traits) {
  for (Turn& turn : turns) {
    if (traits.only_reasoning_before_calls && !turn.calls.empty()) {
      append(turn.reasoning, "\n\n", std::exchange(turn.content, {}));
    }
  }
  if (!traits.writes_calls) {
    turns = with_tools_as_text(std::move(turns), tools, traits);
  } else {
    if (!traits.lone_results) {
      adopt_lone_results(turns);
    }
    if (!traits.several_calls) {
      turns = with_single_calls(std::move(turns));
    }
  }
  for (Turn& turn : std::span(turns).subspan(1)) {
    turn.role = turn.role == "system" && !traits.late_system ? "user" : turn.role;
  }
  if (!traits.repeated_roles) {
    turns = with_alternating_roles(std::move(turns));
  }
  for (Turn& turn : turns) {
    if (!traits.empty_answers && turn.role == "assistant" && turn.content.text.empty() &&
        turn.calls.empty()) {
      turn.content.text = " ";
    }
  }
  place_system_message(turns, traits);
  return turns;
}

void cut_at_end_mark(RenderedPrompt& prompt) {
  const size_t end = prompt.text.rfind(end_mark);
  if (end == std::string::npos) {
    fail(ErrorCode::InvalidArgument,
         "messages: the chat template leaves out the last message, so it cannot be continued");
  }
  prompt.text.resize(end);
  std::erase_if(prompt.literal, [&](ByteRange range) { return range.begin >= end; });
  if (!prompt.literal.empty()) {
    prompt.literal.back().end = std::min(prompt.literal.back().end, end);
  }
}

}  // namespace

RenderedPrompt as_generated(std::string_view text) {
  const std::initializer_list<std::string_view> tags = {think_tags.open, think_tags.close,
                                                        "<tool_call>", "</tool_call>"};
  RenderedPrompt marked;
  for (size_t at = 0; (at = text.find('<', at)) != text.npos; ++at) {
    for (const std::string_view tag : tags) {
      if (text.substr(at).starts_with(tag)) {
        append_literal(marked, text.substr(marked.text.size(), at - marked.text.size()));
        marked.text += tag;
      }
    }
  }
  append_literal(marked, text.substr(marked.text.size()));
  return marked;
}

RenderedPrompt render_conversation(const ChatTemplate& chat_template, const TemplateTraits& traits,
                                   const Conversation& conversation) {
  Turns turns = read_turns(conversation.messages, traits.calls->short_ids);
  if (conversation.continue_final_message) {
    if (turns.back().role != "assistant" || !turns.back().calls.empty()) {
      fail(ErrorCode::InvalidArgument,
           "messages: only an assistant's message without tool calls can be continued");
    }
    append_literal(turns.back().content, end_mark);
  }
  const OrderedJson tools =
      conversation.tools ? shown_tools(*conversation.tools, traits) : OrderedJson();

  OrderedJson messages = OrderedJson::array();
  std::vector<MessageText> texts;
  for (Turn& turn : adapted(std::move(turns), tools, traits)) {
    // A template tests for some keys by their presence, so those that are empty are left out.
    OrderedJson message = {{"role", turn.role}, {"content", nullptr}};
    texts.push_back({messages.size(), "content", std::move(turn.content)});
    if (!turn.reasoning.text.empty()) {
      texts.push_back({messages.size(), traits.reasoning_key, std::move(turn.reasoning)});
    }
    if (!turn.tools.text.empty()) {
      texts.push_back({messages.size(), "tools", std::move(turn.tools)});
    }
    if (!turn.calls.empty()) {
      message["tool_calls"] = std::move(turn.calls);
    }
    if (turn.role == "tool") {
      message["tool_call_id"] = std::move(turn.call_id);
    }
    if (!turn.name.empty()) {
      message["name"] = std::move(turn.name);
    }
    messages.push_back(std::move(message));
  }
  OrderedJson variables = conversation.variables;
  if (traits.tools == ToolPlace::XmlTools && !tools.is_null()) {
    variables["xml_tools"] = tools;
  }
  RenderedPrompt prompt =
      chat_template.render({.messages = &messages,
                            .tools = traits.tools == ToolPlace::Tools ? &tools : nullptr,
                            .variables = &variables,
                            .add_generation_prompt = !conversation.continue_final_message,
                            .texts = texts});
  if (conversation.continue_final_message) {
    cut_at_end_mark(prompt);
  }
  return prompt;
}

}  // namespace idaten::text
