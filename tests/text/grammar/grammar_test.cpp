#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <random>

#include "support/errors.h"
#include "text/grammar/compiler.h"
#include "text/grammar/free_text.h"
#include "text/grammar/matcher.h"
#include "text/tokenizer/toy_vocabulary.h"

namespace idaten::text::grammar {
namespace {

using testing::fails_with;

Rule schema(std::string_view text, SchemaMode mode = SchemaMode::Strict) {
  return json(nlohmann::ordered_json::parse(text), mode);
}

class GrammarTest : public ::testing::Test {
 protected:
  // The bytes, and tokens that cross every boundary in JSON and in UTF-8.
  Tokenizer make_tokenizer() {
    testing::ToyVocabulary toy = testing::ToyVocabulary::byte_level();
    const auto add = [&](const std::string& bytes) {
      std::string spelling;
      append_spelled(toy.alphabet, bytes, spelling);
      toy.token(spelling);
    };
    const std::vector<std::string> pieces = {"a", "b",  "ab", " ",  "\"", "\":",  ",",    "{",
                                             "}", "[",  "]",  "1",  "0",  ".",    "\\",   "\\n",
                                             "é", "語", "\n", "</", "t>", "null", "\xC3", "\xA9"};
    for (int count = 0; count < 500; ++count) {
      std::string bytes;
      for (size_t size = 2 + random() % 3; size > 0; --size) {
        bytes += pieces[random() % pieces.size()];
      }
      add(bytes);
    }
    for (size_t size = 2; size < 24; ++size) {
      add(std::string(size, 'a'));
    }
    toy.add("ab", TokenKind::UserDefined);
    toy.add("é", TokenKind::UserDefined);  // A second token with the same bytes.
    control = toy.add("[CALL]", TokenKind::Control);
    end = toy.add("<end>", TokenKind::UserDefined);
    toy.end_tokens = {end};
    return Tokenizer(toy);
  }

  bool matches(const Rule& rule, std::string_view text) const {
    Matcher matcher(compiler.compile(rule));
    for (const uint8_t byte : text) {
      if (!matcher.allows(byte)) {
        return false;
      }
      matcher.advance(byte);
    }
    return matcher.allows(end);
  }

  // Along random answers, compares each mask with a new automaton that reads byte by byte.
  void check_masks(const Rule& rule, bool drop_space = false) {
    const auto grammar = compiler.compile(rule);
    for (int answer = 0; answer < 4; ++answer) {
      Matcher matcher(grammar, drop_space);
      std::string text;
      for (int step = 0; step < 25 && !matcher.is_exhausted(); ++step) {
        Automaton oracle(grammar->network, grammar->end);
        const size_t dropped = drop_space && text.starts_with(' ') ? 1 : 0;
        const Automaton::State state =
            oracle.after(oracle.start(grammar->start), text.substr(dropped));
        std::vector<TokenId> allowed;
        for (TokenId token = 0; token < control; ++token) {
          std::string_view bytes = tokenizer.bytes(token);
          bytes.remove_prefix(drop_space && text.empty() && bytes.starts_with(' ') ? 1 : 0);
          const bool expected = oracle.after(state, bytes) != Automaton::dead;
          ASSERT_EQ(matcher.mask().contains(token), expected) << text << " | " << bytes;
          ASSERT_EQ(matcher.allows(token), expected) << text << " | " << bytes;
          if (expected) {
            allowed.push_back(token);
          }
        }
        EXPECT_FALSE(matcher.mask().contains(control));
        EXPECT_EQ(matcher.mask().contains(end), matcher.is_complete());
        ASSERT_FALSE(allowed.empty()) << text;
        const TokenId token = allowed[random() % allowed.size()];
        matcher.advance(token);
        text += tokenizer.bytes(token);
      }
    }
  }

  std::mt19937 random{1};
  TokenId control = 0;
  TokenId end = 0;
  const Tokenizer tokenizer = make_tokenizer();
  const GrammarCompiler compiler{tokenizer};
};

TEST_F(GrammarTest, MasksHoldTheTokensWhoseBytesCanBeRead) {
  for (const char* text : {
           "true",
           R"({"type": "string", "minLength": 9})",
           R"({"type": "string", "maxLength": 3})",
           R"({"type": "string", "minLength": 18, "maxLength": 21})",
           R"({"type": "string", "pattern": "ab", "maxLength": 12})",
           R"({"type": "string", "pattern": "^[ab ]+é$"})",
           R"({"type": "string", "pattern": "^[^1]*$"})",
           R"({"anyOf": [{"type": "string", "maxLength": 2}, {"const": "aaaaaaaa"}]})",
           R"({"type": "array", "items": {"type": "number", "maximum": 10.1}, "minItems": 3})",
           R"({"properties": {"ab": {"$ref": "#"}}, "additionalProperties": {"type": "null"}})",
       }) {
    SCOPED_TRACE(text);
    check_masks(schema(text));
  }
  check_masks(sequence({text_until("</t>"), whitespace(), json_object()}));
  check_masks(sequence({literal("ab"), free_text()}), true);
  check_masks(schema(R"({"type": "string"})"), true);
}

TEST_F(GrammarTest, CombinesRules) {
  const Rule rule = sequence({optional(literal("-")), repeat(choice({literal("a"), literal("bc")})),
                              repeat(optional(literal("d")))});
  for (const char* text : {"", "-", "abca", "-bcdd"}) {
    EXPECT_TRUE(matches(rule, text)) << text;
  }
  for (const char* text : {"--", "ab", "da", "a-"}) {
    EXPECT_FALSE(matches(rule, text)) << text;
  }
  EXPECT_TRUE(matches(whitespace(), " \r\n\t"));
  EXPECT_FALSE(matches(whitespace(), std::string(21, ' ')));
}

TEST_F(GrammarTest, FindsTheFirstDelimiterAsASearchDoes) {
  const std::string delimiter = "abaab";
  for (int trial = 0; trial < 300; ++trial) {
    std::string text;
    for (size_t size = random() % 10; size > 0; --size) {
      text += "aab"[random() % 3];
    }
    text += trial % 2 == 0 ? delimiter : "";
    const size_t found = text.find(delimiter);
    EXPECT_EQ(matches(text_until(delimiter), text),
              found != std::string::npos && found + delimiter.size() == text.size())
        << text;
  }
}

TEST_F(GrammarTest, MatchesAControlTokenByIdOrIfItIsSpelled) {
  EXPECT_FALSE(Matcher(compiler.compile(literal("[CALL]"))).allows(control));
  EXPECT_FALSE(matches(token(control), "[CALL]"));
  const std::vector spelled = {control};
  for (const auto& grammar :
       {compiler.compile(token(control)), compiler.compile(literal("[CALL]"), spelled)}) {
    Matcher matcher(grammar);
    EXPECT_TRUE(matcher.mask().contains(control));
    EXPECT_FALSE(matcher.allows(end));
    matcher.advance(control);
    EXPECT_TRUE(matcher.is_exhausted());
  }
  Matcher either(compiler.compile(
      choice({sequence({token(control), literal("a")}), literal("[CALL]b")}), spelled));
  either.advance(control);
  EXPECT_TRUE(either.allows('a') && either.allows('b'));
  EXPECT_THAT([&] { either.advance('c'); }, fails_with(ErrorCode::InvalidArgument, "token 99"));
  EXPECT_THAT([&] { compiler.compile(token(end + 1)); },
              fails_with(ErrorCode::InvalidArgument, "vocabulary"));
}

// With a stack for each parse, there would be 2 to the power of the depth. The depth is also such
// that the automaton is cleared on the way, several times.
TEST_F(GrammarTest, FollowsAlternativesThatNestDeeply) {
  const Rule rule = schema(R"({"anyOf": [{"type": "null"},
      {"type": "array", "prefixItems": [{"$ref": "#"}, {"const": 1}], "items": false},
      {"type": "array", "prefixItems": [{"$ref": "#"}, {"const": 2}], "items": false}]})");
  std::string text = std::string(6000, '[').append("null");
  for (int depth = 0; depth < 6000; ++depth) {
    text += depth % 3 == 0 ? ",1]" : ",2]";
  }
  EXPECT_TRUE(matches(rule, text));
  EXPECT_FALSE(matches(rule, text + "]"));
  EXPECT_FALSE(matches(rule, text.substr(0, text.size() - 1)));
}

TEST_F(GrammarTest, GivesUpOnAGrammarThatIsTooAmbiguous) {
  // A string may start at any quote, and each counts its own characters.
  const Rule rule = sequence({free_text(), schema(R"({"type": "string", "maxLength": 99999})")});
  std::string text;
  for (int count = 0; count < 20'000; ++count) {
    text += "\\\"";
  }
  EXPECT_THAT([&] { matches(rule, text); }, fails_with(ErrorCode::InvalidArgument, "ambiguous"));
}

}  // namespace
}  // namespace idaten::text::grammar
