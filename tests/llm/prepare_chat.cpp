// Answers each line of JSON on standard input with a prepared chat or the error, as JSON. The
// vocabulary has a token for each byte, and the request's added tokens.

#include <iostream>
#include <random>
#include <string>

#include "llm/chat.h"
#include "llm/chat_preparer.h"
#include "text/grammar/matcher.h"
#include "text/reply/call_syntax.h"
#include "text/reply/reply_parser.h"
#include "text/tokenizer/toy_vocabulary.h"

namespace {

using namespace idaten;
using Json = nlohmann::ordered_json;

text::Tokenizer make_tokenizer(const Json& request) {
  auto vocabulary = testing::ToyVocabulary::byte_level();
  vocabulary.bos = vocabulary.add("<s>", text::TokenKind::Control);
  vocabulary.eos = vocabulary.add("</s>", text::TokenKind::Control);
  vocabulary.add_end_token(*vocabulary.eos);
  for (const Json& spelling : request.at("control")) {
    vocabulary.add(spelling, text::TokenKind::Control);
  }
  for (const Json& spelling : request.at("added")) {
    vocabulary.add(spelling, text::TokenKind::UserDefined);
  }
  return text::Tokenizer(vocabulary);
}

llm::Chat read_chat(const Json& request) {
  const std::string choice = request.value("tool_choice", "auto");
  return {.messages = request.at("messages"),
          .tools = request.value("tools", Json()),
          .variables = request.value("variables", Json()),
          .tool_choice = choice == "auto"       ? llm::ToolChoice::Auto
                         : choice == "none"     ? llm::ToolChoice::None
                         : choice == "required" ? llm::ToolChoice::Required
                                                : llm::ToolChoice::Named,
          .tool_name = choice,
          .parallel_calls = request.value("parallel", true),
          .schema = request.value("schema", Json()),
          .continue_final_message = request.value("prefill", false),
          .cache_scope = request.value("scope", uint64_t{0})};
}

Json parse(const text::ReplyFormat& format, const std::string& reply) {
  text::ReplyParser parser(format);
  Json events = Json::array();
  for (const auto& batch : {parser.push(reply), parser.finish()}) {
    for (const text::ReplyEvent& event : batch) {
      events.push_back({event.kind, event.text});
    }
  }
  return events;
}

bool is_allowed(const llm::PreparedChat& prepared, std::span<const text::TokenId> tokens) {
  if (!prepared.grammar) {
    return true;
  }
  text::grammar::Matcher matcher(prepared.grammar);
  for (const text::TokenId token : tokens) {
    if (!matcher.allows(token)) {
      return false;
    }
    matcher.advance(token);
  }
  return matcher.is_complete();
}

// Draws allowed tokens of ASCII or markup, and now and then tries a whole tag. Null if
// the reply does not end in time.
Json random_reply(const text::Tokenizer& tokenizer, const llm::PreparedChat& prepared,
                  std::mt19937& random) {
  const text::CallSyntax& syntax = *prepared.format.calls;
  const auto opening = tokenizer.encode(syntax.marker);
  const auto closing = tokenizer.encode(syntax.tags != nullptr ? syntax.tags->close : ":");
  text::grammar::Matcher matcher(prepared.grammar);
  std::string reply;
  const auto take = [&](text::TokenId token) {
    const bool allowed = matcher.allows(token);
    if (allowed) {
      matcher.advance(token);
      reply += token < 256 ? tokenizer.bytes(token) : tokenizer.spelling(token);
    }
    return allowed;
  };
  for (int draws = 0; draws < 300'000; ++draws) {
    const auto token = static_cast<text::TokenId>(random() % tokenizer.size());
    if (token == tokenizer.vocabulary().eos) {
      if (matcher.is_complete()) {
        return reply;
      }
    } else if (token < 128 || token >= 256) {
      take(token);
    } else if (token < 132) {
      std::ranges::find_if_not(token == 128 ? opening : closing, take);
    }
  }
  return nullptr;
}

Json answer(const Json& request) {
  const text::Tokenizer tokenizer = make_tokenizer(request);
  const llm::ChatPreparer preparer(tokenizer, text::GrammarCompiler(tokenizer),
                                   request.at("template"));
  const auto earlier = preparer.prepare(read_chat(request.value("earlier", request))).grammar;
  const llm::PreparedChat prepared = preparer.prepare(read_chat(request));
  std::string prompt;
  Json added = Json::array();
  for (const text::TokenId token : prepared.prompt.tokens) {
    const bool is_byte = token < 256;
    prompt += is_byte ? tokenizer.bytes(token) : tokenizer.spelling(token);
    if (!is_byte) {
      added.push_back(tokenizer.spelling(token));
    }
  }
  Json texts = request.value("replies", Json::array());
  std::mt19937 random(8);
  for (int count = request.value("random_replies", 0); count > 0; --count) {
    if (const Json reply = random_reply(tokenizer, prepared, random); !reply.is_null()) {
      texts.push_back(reply);
    }
  }
  Json replies = Json::array();
  for (const std::string reply : texts) {
    replies.push_back({{"text", reply},
                       {"events", parse(prepared.format, reply)},
                       {"allowed", is_allowed(prepared, tokenizer.encode(reply))}});
  }
  return {{"prompt", prompt},
          {"added", added},
          {"syntax", prepared.format.calls != nullptr ? prepared.format.calls->name : ""},
          {"same_grammar", prepared.grammar == earlier},
          {"replies", replies}};
}

}  // namespace

int main() {
  for (std::string line; std::getline(std::cin, line);) {
    Json result;
    try {
      result = answer(Json::parse(line));
    } catch (const Error& error) {
      result = {{"error", error.what()}};
    }
    std::cout << result.dump(-1, ' ', true, Json::error_handler_t::replace) << '\n' << std::flush;
  }
}
