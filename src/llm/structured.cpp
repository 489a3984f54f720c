#include "llm/structured.h"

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

}  // namespace

void structure_text(const Prompter& prompter, std::string_view schema, GenerationOptions& options) {
  using namespace text::grammar;
  options.grammar =
      prompter.compiler().compile(sequence({whitespace(), json(parse_schema(schema))}));
  options.reply_format = {.json_content = true};
}

Prompt structure_chat(const Prompter& prompter, std::span<const text::Message> messages,
                      std::string_view schema, GenerationOptions& options) {
  Chat chat = {.schema = parse_schema(schema)};
  for (const auto& [role, content] : messages) {
    chat.messages.push_back({{"role", role}, {"content", content}});
  }
  try {
    PreparedChat prepared = prompter.prepare(chat);
    options.grammar = std::move(prepared.grammar);
    options.spelled_tokens = std::move(prepared.spelled_tokens);
    options.reply_format = std::move(prepared.format);
    return std::move(prepared.prompt);
  } catch (const Error& error) {
    // That is the server's name for the schema.
    constexpr std::string_view field = "response_format: ";
    const std::string_view message = error.what();
    fail(error.code(), "{}", message.substr(message.starts_with(field) ? field.size() : 0));
  }
}

}  // namespace idaten::llm
