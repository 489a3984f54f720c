#include "text/reply/call_syntax.h"

#include <algorithm>

namespace idaten::text {

bool CallSyntax::uses(std::string_view spelling) const {
  const auto holds = [&](std::string_view text) { return text.find(spelling) != text.npos; };
  const auto any_holds = [&](const Patterns* part) { return std::ranges::any_of(*part, holds); };
  const auto parts = {&begin, &before_name, &after_name, &after_arguments, &between, &end};
  return holds(marker) || std::ranges::any_of(parts, any_holds);
}

std::span<const CallSyntax> call_syntaxes() {
  static const std::vector<CallSyntax> table = {
      // SmolLM2 puts a list of calls between one pair of tags.
      {.name = "Hermes",
       .marker = "<tool_call>",
       .begin = {" [", ""},
       .before_name = {R"( {"name": ")"},
       .after_name = {R"(", "arguments": )"},
       .after_arguments = {"}"},
       .between = {" </tool_call> <tool_call>", ","},
       .end = {" </tool_call>", " ] </tool_call>"}},
      {.name = "Qwen3-Coder",
       .marker = "<tool_call>",
       .before_name = {" <function="},
       .after_name = {">"},
       .arguments = ArgumentSyntax::Tags,
       .after_arguments = {" </function>"},
       .between = {" </tool_call> <tool_call>"},
       .end = {" </tool_call>"}},
      {.name = "Mistral",
       .marker = "[TOOL_CALLS]",
       .begin = {" ["},
       .before_name = {R"( {"name": ")"},
       .after_name = {R"(", "arguments": )"},
       .after_arguments = {"}", R"(, "id": "#########"})"},
       .between = {","},
       .end = {" ]"},
       .short_ids = true},
      {.name = "Mistral Small",
       .marker = "[TOOL_CALLS]",
       .after_name = {"[ARGS]", "[CALL_ID]#########[ARGS]"},
       .between = {"[TOOL_CALLS]"},
       .short_ids = true},
      {.name = "Llama 3",
       .marker = "<|python_tag|>",
       .before_name = {R"( {"name": ")", R"( {"type": "function", "name": ")"},
       .after_name = {R"(", "parameters": )"},
       .after_arguments = {"}"},
       .between = {";", ""},
       .bare_openings = {R"( {"name":)", R"( {"type": "function",)"}},
  };
  return table;
}

const CallSyntax& hermes_syntax() {
  return call_syntaxes().front();
}

}  // namespace idaten::text
