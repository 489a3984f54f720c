#include "text/reply/call_syntax.h"

#include <algorithm>

namespace idaten::text {
namespace {

constexpr TagSyntax qwen_tags = {" <parameter=", ">", "\n", "\n</parameter>"};
constexpr TagSyntax minicpm_tags = {R"( <param~name=")", R"(">)", "", "</param>", true};

const CallSyntax& syntax_named(std::string_view name) {
  return *std::ranges::find(call_syntaxes(), name, &CallSyntax::name);
}

}  // namespace

bool CallSyntax::uses(std::string_view spelling) const {
  const auto holds = [&](std::string_view text) { return text.find(spelling) != text.npos; };
  const auto any_holds = [&](const Patterns* part) { return std::ranges::any_of(*part, holds); };
  const auto parts = {&begin, &before_name, &after_name, &after_arguments, &between, &end};
  if (tags != nullptr && (holds(tags->open) || holds(tags->close) ||
                          (tags->has_cdata && (holds(cdata_open) || holds(cdata_close))))) {
    return true;
  }
  return holds(marker) || std::ranges::any_of(parts, any_holds) ||
         (notation == grammar::Notation::Gemma && spelling == grammar::gemma_quote);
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
       .tags = &qwen_tags,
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
      {.name = "Gemma 4",
       .marker = "<|tool_call>",
       .before_name = {"call:"},
       .after_name = {""},
       .notation = grammar::Notation::Gemma,
       .between = {"<tool_call|> <|tool_call>"},
       .end = {"<tool_call|>"}},
      {.name = "MiniCPM 5",
       .marker = R"(<function name=")",
       .after_name = {R"(">)"},
       .tags = &minicpm_tags,
       .after_arguments = {" </function>"},
       .between = {R"( <function~name=")"}},
      {.name = "Phi-4-mini",
       .marker = "<|tool_call|>",
       .begin = {" [", ""},
       .before_name = {R"( {"name": ")"},
       .after_name = {R"(", "arguments": )"},
       .after_arguments = {"}"},
       .between = {",", " <|/tool_call|> <|tool_call|>"},
       .end = {" ] <|/tool_call|>", " <|/tool_call|>"}},
      // The channel comes before the recipient or after it. A call is the end of its reply.
      {.name = "Harmony",
       .marker = "to=functions.",
       .after_name = {"~<|constrain|>json<|message|>", "~json<|message|>", "<|message|>",
                      "<|channel|>commentary~<|constrain|>json<|message|>",
                      "<|channel|>commentary~json<|message|>", "<|channel|>commentary<|message|>"},
       .between = {}},
  };
  return table;
}

const CallSyntax& hermes_syntax() {
  return syntax_named("Hermes");
}

const CallSyntax& phi_syntax() {
  return syntax_named("Phi-4-mini");
}

const CallSyntax& harmony_syntax() {
  return syntax_named("Harmony");
}

}  // namespace idaten::text
