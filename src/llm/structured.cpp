#include "llm/structured.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "json/ordered_json.h"
#include "llm/chat.h"

namespace idaten::llm {
namespace {

nlohmann::ordered_json parse_schema(std::string_view text) {
  nlohmann::ordered_json schema = parse_ordered_json(text, "the schema");
  if (!schema.is_object() && !schema.is_boolean()) {
    fail(ErrorCode::InvalidArgument, "the schema must be an object or a boolean, not {}",
         schema.type_name());
  }
  return schema;
}

nlohmann::ordered_json effort_variables(const std::optional<std::string>& effort) {
  if (!effort) {
    return nullptr;
  }
  constexpr auto known =
      std::to_array<std::string_view>({"none", "minimal", "low", "medium", "high", "xhigh", "max"});
  if (std::ranges::count(known, *effort) == 0) {
    fail(ErrorCode::InvalidArgument,
         "the reasoning effort is {:?}; it must be none, minimal, low, medium, high, xhigh or max",
         *effort);
  }
  const bool thinks = *effort != "none";
  return {{"enable_thinking", thinks}, {"thinking", thinks}, {"reasoning_effort", *effort}};
}

PreparedChat prepare_with_schema(const Prompter& prompter, std::span<const text::Message> messages,
                                 const nlohmann::ordered_json& variables, std::string_view schema) {
  Chat chat = {.variables = variables, .schema = parse_schema(schema)};
  for (const auto& [role, content] : messages) {
    chat.messages.push_back({{"role", role}, {"content", content}});
  }
  try {
    return prompter.prepare(chat);
  } catch (const Error& error) {
    // That is the server's name for the schema.
    constexpr std::string_view field = "response_format: ";
    const std::string_view message = error.what();
    fail(error.code(), "{}", message.substr(message.starts_with(field) ? field.size() : 0));
  }
}

}  // namespace

void structure_text(const Prompter& prompter, std::string_view schema, GenerationOptions& options) {
  using namespace text::grammar;
  options.grammar =
      prompter.compiler().compile(sequence({whitespace(), json(parse_schema(schema))}));
  options.reply_format = {.json_content = true};
}

Prompt structure_chat(const Prompter& prompter, std::span<const text::Message> messages,
                      const ReplySettings& settings, GenerationOptions& options) {
  const nlohmann::ordered_json variables = effort_variables(settings.reasoning_effort);
  PreparedChat prepared = settings.schema
                              ? prepare_with_schema(prompter, messages, variables, *settings.schema)
                              : prompter.chat(messages, variables);
  options.grammar = std::move(prepared.grammar);
  options.spelled_tokens = std::move(prepared.spelled_tokens);
  options.reply_format.reset();
  if (settings.schema || prepared.format.may_reason()) {
    options.reply_format = std::move(prepared.format);
  }
  return std::move(prepared.prompt);
}

}  // namespace idaten::llm
