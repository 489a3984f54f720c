#include "text/prompt/template_traits.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <initializer_list>

#include "base/error.h"
#include "text/reply/reply_parser.h"
#include "text/reply/tool_set.h"

namespace idaten::text {
namespace {

using OrderedJson = nlohmann::ordered_json;
using Words = std::initializer_list<std::string_view>;

constexpr std::string_view tools_text = R"([{"type": "function", "function": {
  "name": "probe", "description": "@tool", "parameters": {"type": "object", "required": ["key"],
    "properties": {"key": {"type": "string", "description": "A key"}}}}}])";

constexpr std::string_view rules = R"({"role": "system", "content": "@system"})";
constexpr std::string_view rules_with_tools =
    R"({"role": "system", "content": "@system", "tools": "@tool"})";
constexpr std::string_view reminder = R"({"role": "system", "content": "@reminder"})";
constexpr std::string_view query = R"({"role": "user", "content": "@query"})";
constexpr std::string_view follow_up = R"({"role": "user", "content": "@follow-up"})";
constexpr std::string_view answer = R"({"role": "assistant", "content": "@answer"})";
constexpr std::string_view silence = R"({"role": "assistant", "content": ""})";
constexpr std::string_view call = R"({"role": "assistant", "content": "", "tool_calls": [
  {"id": "call00001", "type": "function",
   "function": {"name": "probe", "arguments": {"key": "@first"}}}]})";
constexpr std::string_view two_calls = R"({"role": "assistant", "content": "", "tool_calls": [
  {"id": "call00001", "type": "function",
   "function": {"name": "probe", "arguments": {"key": "@first"}}},
  {"id": "call00002", "type": "function",
   "function": {"name": "probe", "arguments": {"key": "@second"}}}]})";
constexpr std::string_view reasoned_call = R"({"role": "assistant", "content": "",
  "reasoning_content": "@reasoning", "thinking": "@thinking", "tool_calls": [
  {"id": "call00001", "type": "function",
   "function": {"name": "probe", "arguments": {"key": "@first"}}}]})";
constexpr std::string_view result =
    R"({"role": "tool", "tool_call_id": "call00001", "content": "@result"})";

// Empty if the template refuses.
std::string try_render(const ChatTemplate& chat_template, Words texts,
                       const OrderedJson* tools = nullptr, const OrderedJson* variables = nullptr) {
  OrderedJson messages = OrderedJson::array();
  for (const std::string_view text : texts) {
    messages.push_back(OrderedJson::parse(text));
  }
  try {
    return chat_template.render({.messages = &messages, .tools = tools, .variables = variables})
        .text;
  } catch (const Error&) {
    return "";
  }
}

bool has_in_order(std::string_view text, Words words) {
  size_t position = 0;
  return std::ranges::all_of(words, [&](std::string_view word) {
    position = text.find(word, position);
    return position != text.npos;
  });
}

// Whether the parser gets the probe's call back from what follows the query.
bool is_written_in(const CallSyntax& syntax, std::string_view text, const OrderedJson& tools) {
  const size_t start = syntax.bare_openings.empty() ? text.find(syntax.marker) : text.find('{');
  if (start == text.npos) {
    return false;
  }
  ReplyParser parser({.calls = &syntax,
                      .tools = std::make_shared<ToolSet>(tools),
                      .thoughts = &syntax == &harmony_syntax() ? &harmony::analysis : &think_tags});
  const std::vector<ReplyEvent> events = parser.push(text.substr(start));
  return events.size() >= 2 && events[0].kind == ReplyEvent::Kind::CallStart &&
         field(OrderedJson::parse(events[1].text, nullptr, false), "key") == "@first";
}

}  // namespace

TemplateTraits::TemplateTraits(const ChatTemplate& chat_template) {
  const auto shows = [&](Words messages, Words words) {
    return has_in_order(try_render(chat_template, messages), words);
  };
  system = shows({rules, query}, {"@system"});
  system_without_query = shows({rules, query, answer}, {"@system"});
  lone_system = shows({rules}, {"@system"});
  late_system = shows({rules, query, answer, reminder, follow_up},
                      {"@system", "@answer", "@reminder", "@follow-up"});
  repeated_roles = shows({query, follow_up}, {"@query", "@follow-up"});
  empty_answers = shows({query, silence, follow_up}, {"@query", "@follow-up"});
  find_written_calls(chat_template);
  if (!writes_calls) {
    find_shown_tools(chat_template);
  }
}

void TemplateTraits::find_written_calls(const ChatTemplate& chat_template) {
  OrderedJson probes = OrderedJson::parse(tools_text);
  const auto render = [&](Words messages) { return try_render(chat_template, messages, &probes); };
  const std::string loop = render({query, call, result});
  if (!has_in_order(loop, {"@tool"}) || !has_in_order(loop, {"@query", "@first", "@result"})) {
    return;
  }
  const auto found = std::ranges::find_if(call_syntaxes(), [&](const CallSyntax& syntax) {
    return is_written_in(syntax, std::string_view(loop).substr(loop.find("@query")), probes);
  });
  if (found == call_syntaxes().end()) {
    return;
  }
  tools = ToolPlace::Tools;
  calls = &*found;
  writes_calls = true;
  several_calls = has_in_order(render({query, two_calls, result}), {"@first", "@second"});
  lone_system = lone_system && has_in_order(render({rules}), {"@system"});
  // Where roles must alternate, it would take the place of the user's turn.
  lone_results = repeated_roles && has_in_order(render({query, answer, result}), {"@result"});

  const std::string reasoned = render({query, reasoned_call, result});
  const bool shows_reasoning = has_in_order(reasoned, {"@reasoning"});
  if (shows_reasoning || has_in_order(reasoned, {"@thinking"})) {
    reasoning_key = shows_reasoning ? "reasoning_content" : "thinking";
    OrderedJson announced = OrderedJson::parse(reasoned_call);
    announced["content"] = "@content";
    only_reasoning_before_calls =
        !has_in_order(render({query, announced.dump(), result}), {"@content", "@first"});
  }
  probes[0]["function"].erase("description");
  needs_descriptions = render({query}).empty();
}

// Such a template leaves the calls to the assistant's content.
void TemplateTraits::find_shown_tools(const ChatTemplate& chat_template) {
  const OrderedJson probes = OrderedJson::parse(tools_text);
  const OrderedJson variables = {{"xml_tools", probes}};
  const auto teaches_hermes = [&](const OrderedJson* given, const OrderedJson* extra) {
    const std::string loop = try_render(chat_template, {query, answer, result}, given, extra);
    return has_in_order(loop, {"@tool", "<tool_call>", R"("arguments")", "@answer", "@result"});
  };
  if (teaches_hermes(&probes, nullptr)) {
    tools = ToolPlace::Tools;
  } else if (teaches_hermes(nullptr, &variables)) {
    tools = ToolPlace::XmlTools;
  } else if (has_in_order(try_render(chat_template, {rules_with_tools, query, answer, result}),
                          {"<|tool|>@tool<|/tool|>", "@answer", "@result"})) {
    tools = ToolPlace::SystemMessage;
    calls = &phi_syntax();
  }
}

const ReasoningSyntax& reasoning_syntax_of(std::string_view template_source) {
  if (has_in_order(template_source, {harmony::channel, harmony::message})) {
    return harmony::analysis;
  }
  for (const ReasoningSyntax* syntax : {&gemma_thoughts, &mistral_thoughts}) {
    if (has_in_order(template_source, {syntax->open})) {
      return *syntax;
    }
  }
  return think_tags;
}

}  // namespace idaten::text
