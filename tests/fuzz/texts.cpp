// The targets for chat templates, schemas, and the replies of a model.
#include <algorithm>
#include <array>

#include "base/digest.h"
#include "fuzz/mutators.h"
#include "fuzz/targets.h"
#include "json/ordered_json.h"
#include "llm/chat.h"
#include "llm/chat_preparer.h"
#include "text/grammar/matcher.h"
#include "text/reply/call_syntax.h"
#include "text/reply/reply_parser.h"
#include "text/reply/tool_set.h"
#include "text/tokenizer/toy_vocabulary.h"

namespace idaten::fuzz {
namespace {

using nlohmann::ordered_json;

const text::Tokenizer& byte_tokenizer() {
  static const text::Tokenizer tokenizer = [] {
    auto vocabulary = testing::ToyVocabulary::byte_level();
    vocabulary.eos = vocabulary.add("<|im_end|>", text::TokenKind::Control);
    vocabulary.add_end_token(*vocabulary.eos);
    vocabulary.add("<think>", text::TokenKind::UserDefined);
    return text::Tokenizer(vocabulary);
  }();
  return tokenizer;
}

const text::GrammarCompiler& byte_compiler() {
  static const text::GrammarCompiler compiler(byte_tokenizer());
  return compiler;
}

const ordered_json& some_tools() {
  static const ordered_json tools = ordered_json::parse(R"([{"type": "function", "function": {
      "name": "f", "description": "Does it", "parameters": {"type": "object", "properties": {
        "a": {"type": "string"}, "b": {"type": "integer"}, "c": {"type": ["array", "null"]}}}}}])");
  return tools;
}

// With neighbours of one kind joined.
std::vector<text::ReplyEvent> parse_reply(const text::ReplyFormat& format, std::string_view reply,
                                          size_t piece) {
  text::ReplyParser parser(format);
  std::vector<text::ReplyEvent> joined;
  const auto add = [&](const std::vector<text::ReplyEvent>& events) {
    for (const text::ReplyEvent& event : events) {
      if (!joined.empty() && joined.back().kind == event.kind &&
          joined.back().index == event.index) {
        joined.back().text += event.text;
      } else {
        joined.push_back(event);
      }
    }
  };
  for (size_t first = 0; first < reply.size(); first += piece) {
    add(parser.push(reply.substr(first, piece)));
  }
  add(parser.finish());
  return joined;
}

}  // namespace

void jinja(std::string_view input) {
  static const ordered_json messages = ordered_json::parse(R"([
      {"role": "system", "content": "Be brief."}, {"role": "user", "content": " Café, <|im_end|>"},
      {"role": "assistant", "content": "", "reasoning_content": "Hm.", "tool_calls": [
        {"id": "call00001", "function": {"name": "f", "arguments": {"a": "x", "b": -2, "c": [0.5]}}}]},
      {"role": "tool", "content": "Done", "tool_call_id": "call00001"}])");
  const llm::ChatPreparer preparer(byte_tokenizer(), byte_compiler(), std::string(input));
  preparer.prepare(std::array{text::Message{"user", "Hello"}}, nullptr);
  preparer.prepare({.messages = messages, .tools = some_tools()});
}

void schema(std::string_view input) {
  const text::grammar::Rule rule = text::grammar::json(parse_ordered_json(input, "the schema"));
  text::grammar::Matcher matcher(byte_compiler().compile(rule));
  Dice dice(static_cast<unsigned>(Digest().add(input).value()));
  std::string answer;
  while (answer.size() < 100 && !matcher.is_complete()) {
    // Closing brackets and quotes come first now and then, so that answers end.
    const auto first =
        dice.one_in(2) ? dice.below(256) : byte_tokenizer().encode("\"]},")[dice.below(4)];
    std::optional<text::TokenId> token;
    for (size_t offset = 0; offset < 256 && !token; ++offset) {
      const auto candidate = static_cast<text::TokenId>((first + offset) % 256);
      token = matcher.allows(candidate) ? std::optional(candidate) : std::nullopt;
    }
    expect(token.has_value(), "an answer that has begun can go on");
    expect(matcher.mask().contains(*token), "the mask has what is allowed");
    matcher.advance(*token);
    answer += byte_tokenizer().bytes(*token);
  }
  // The library refuses an exponent that is too large for it, which JSON allows.
  expect(!matcher.is_complete() || ordered_json::accept(answer) ||
             answer.find_first_of("eE") != std::string::npos,
         "a whole answer is JSON: " + answer);
}

// The first two bytes choose the format.
void replies(std::string_view input) {
  if (input.size() < 2) {
    return;
  }
  static const auto tools = std::make_shared<const text::ToolSet>(some_tools());
  const auto syntax = static_cast<uint8_t>(input[0]);
  const auto flags = static_cast<uint8_t>(input[1]);
  constexpr std::array thoughts = {&text::think_tags, &text::mistral_thoughts,
                                   &text::gemma_thoughts};
  const text::CallSyntax* calls = &text::call_syntaxes()[syntax % text::call_syntaxes().size()];
  const text::ReplyFormat format = {.reasoning = static_cast<text::Reasoning>(flags % 3),
                                    .calls = calls,
                                    .tools = tools,
                                    .json_content = (flags & 64) != 0,
                                    .continues = (flags & 128) != 0,
                                    .thoughts = calls == &text::harmony_syntax()
                                                    ? &text::harmony::analysis
                                                    : thoughts[flags / 3 % 3]};
  const std::string_view reply = input.substr(2);
  expect(parse_reply(format, reply, input.size()) == parse_reply(format, reply, 1 + syntax / 64),
         "a reply is parsed alike whole and in pieces");
}

}  // namespace idaten::fuzz
