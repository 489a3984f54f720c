#include "text/prompt/tool_text.h"

#include <utility>

#include "base/error.h"
#include "text/reply/tool_set.h"

namespace idaten::text {
namespace {

using OrderedJson = nlohmann::ordered_json;

// In each of these templates, `messages` is the list to write.
constexpr std::string_view described_tools = R"(You have access to the following tools:
<tools>
{% for tool in messages %}
{{ tool | tojson }}
{% endfor %}
</tools>

To call a tool, reply in exactly this format, once for each call:
<tool_call>
{"name": "the tool's name", "arguments": {"parameter": "value"}}
</tool_call>
If no tool fits the question, or once you have a tool's result, answer the user in plain words.)";
// Templates cut an assistant's content at </think>, so arguments spell that another way.
constexpr std::string_view hermes_calls = R"({% for call in messages %}
{{ '' if loop.first else '\n' }}<tool_call>
{{ call.function | tojson | replace('</think>', '<\\/think>') }}
</tool_call>{% endfor %})";
constexpr std::string_view functions = "{{ messages | map(attribute='function') | list | tojson }}";

RenderedPrompt written(std::string_view source, const OrderedJson& list) {
  return ChatTemplate(source, "", "").render({.messages = &list});
}

RenderedPrompt written_calls(const OrderedJson& calls, const CallSyntax& syntax) {
  static const ChatTemplate hermes(hermes_calls, "", "");
  static const ChatTemplate phi("<|tool_call|>" + std::string(functions) + "<|/tool_call|>", "",
                                "");
  return (&syntax == &phi_syntax() ? phi : hermes).render({.messages = &calls});
}

Turns with_results_as_queries(Turns turns) {
  Turns out;
  bool follows_result = false;
  for (Turn& turn : turns) {
    const bool is_result = turn.role == "tool";
    if (!is_result) {
      out.push_back(std::move(turn));
    } else {
      if (!follows_result) {
        out.push_back({"user"});
      }
      append(out.back().content, "\n", {formatted("{}\n", result_open), {}});
      append(out.back().content, "", turn.content);
      out.back().content.text += formatted("\n{}", result_close);
    }
    follows_result = is_result;
  }
  return out;
}

Turn& system_turn(Turns& turns, const std::string& default_text) {
  if (turns.front().role != "system") {
    turns.insert(turns.begin(), {"system", {default_text, {}}});
  }
  return turns.front();
}

}  // namespace

// Templates print every key, and `strict` is no concern of the model's.
OrderedJson shown_tools(const OrderedJson& tools, const TemplateTraits& traits) {
  OrderedJson shown = OrderedJson::array();
  for (const OrderedJson& tool : tools) {
    OrderedJson function = OrderedJson::object();
    for (const auto& [key, value] : field(tool, "function").items()) {
      if ((key == "name" || key == "description" || key == "parameters") && !value.is_null()) {
        function[key] = value;
      }
    }
    if (traits.needs_descriptions) {
      function.emplace("description", "");
    }
    shown.push_back({{"type", "function"}, {"function", std::move(function)}});
  }
  return shown;
}

Turns with_tools_as_text(Turns turns, const OrderedJson& tools, const TemplateTraits& traits) {
  for (Turn& turn : turns) {
    if (!turn.calls.empty()) {
      append(turn.content, "\n", written_calls(turn.calls, *traits.calls));
      turn.calls.clear();
    }
  }
  if (traits.tools == ToolPlace::Nowhere) {
    turns = with_results_as_queries(std::move(turns));
    if (!tools.is_null()) {
      append(system_turn(turns, "").content, "\n\n", written(described_tools, tools));
    }
  } else if (traits.tools == ToolPlace::SystemMessage && !tools.is_null()) {
    system_turn(turns, "You are a helpful assistant with tools.").tools = written(functions, tools);
  }
  return turns;
}

}  // namespace idaten::text
