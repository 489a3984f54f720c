#include "text/tokenizer/tokenizer.h"

#include <fmt/ranges.h>
#include <gtest/gtest.h>

#include <array>
#include <future>
#include <random>

#include "support/errors.h"
#include "text/tokenizer/merges.h"
#include "text/tokenizer/toy_vocabulary.h"
#include "text/unicode.h"

namespace idaten::text {
namespace {

using testing::fails_with;
using testing::pieces;
using testing::ToyVocabulary;

std::string repeated(std::string_view unit, size_t count) {
  std::string text;
  for (size_t index = 0; index < count; ++index) {
    text += unit;
  }
  return text;
}

std::string round_trip(const Tokenizer& tokenizer, std::string_view text) {
  std::string printed;
  for (const TokenId id : tokenizer.encode(text)) {
    printed += tokenizer.bytes(id);
  }
  return printed;
}

TEST(Tokenizer, MergesByRankAndThenFromTheLeft) {
  auto toy = ToyVocabulary::byte_level();
  toy.merge("b", "c");
  toy.merge("a", "b");
  toy.merge("a", "a");
  EXPECT_EQ(pieces(toy, "abc"), "a bc");
  EXPECT_EQ(pieces(toy, "aaaaa"), "aa aa a");
  EXPECT_EQ(pieces(toy, ""), "");
}

TEST(Tokenizer, NoMergeCrossesFromWordToWord) {
  auto toy = ToyVocabulary::byte_level();
  toy.merge("a", "Ġ");
  toy.merge("a", "1");
  toy.merge("Ġ", "a");
  EXPECT_EQ(pieces(toy, "a a1\n"), "a Ġa 1 Ċ");
}

TEST(Tokenizer, IgnoreMergesTakesAWholeWord) {
  auto toy = ToyVocabulary::byte_level();
  toy.token("abc");
  EXPECT_EQ(pieces(toy, "abc"), "a b c");
  toy.ignore_merges = true;
  EXPECT_EQ(pieces(toy, "abc"), "abc");
}

TEST(Tokenizer, SentencePieceFallsBackToBytesAndPrefixesEveryStretch) {
  auto toy = ToyVocabulary::sentencepiece();
  toy.merge("▁", "a");
  EXPECT_EQ(pieces(toy, "a é<s>a"), "▁a ▁ <0xC3> <0xA9> <s> ▁a");
  EXPECT_EQ(round_trip(Tokenizer(toy), "a é"), " a é");
  EXPECT_TRUE(toy.adds_leading_space());
}

// The definition: join the best pair of neighbours, leftmost first, until none spells a token.
std::string pieces_by_score(const Vocabulary& vocabulary, std::span<const float> scores,
                            std::vector<std::string> parts) {
  while (true) {
    std::optional<std::pair<float, size_t>> best;
    for (size_t at = 0; at + 1 < parts.size(); ++at) {
      const auto id = std::ranges::find(vocabulary.spellings, parts[at] + parts[at + 1]) -
                      vocabulary.spellings.begin();
      if (vocabulary.contains(id) && (!best || scores[id] > best->first)) {
        best = {scores[id], at};
      }
    }
    if (!best) {
      return fmt::format("{}", fmt::join(parts, " "));
    }
    parts[best->second] += parts[best->second + 1];
    parts.erase(parts.begin() + static_cast<ptrdiff_t>(best->second) + 1);
  }
}

TEST(Tokenizer, TheEndOfALongWordCanChangeItsStart) {
  // Each character merges with the next, and later pairs merge first.
  std::vector<std::string> characters(601);
  for (size_t index = 0; index < characters.size(); ++index) {
    append_character(0x4e00 + index, characters[index]);
  }
  ToyVocabulary toy;
  toy.alphabet = Alphabet::SentencePiece;
  std::string expected;
  for (size_t right = characters.size() - 1; right > 0; --right) {
    toy.merge(characters[right - 1], characters[right]);
    if (right % 2 == 0) {
      expected.insert(0, " " + characters[right - 1] + characters[right]);
    }
  }
  EXPECT_EQ(pieces(toy, fmt::format("{}", fmt::join(characters, ""))), characters[0] + expected);
}

TEST(Tokenizer, ScoresGiveWhatTheirDefinitionGives) {
  std::mt19937 random(1);
  const auto characters = [&](size_t count) {
    std::vector<std::string> list(count);
    std::ranges::generate(list, [&] { return std::array{"a", "b", "▁"}[random() % 3]; });
    return list;
  };
  for (int trial = 0; trial < 200; ++trial) {
    ToyVocabulary toy;
    toy.alphabet = Alphabet::SentencePiece;
    toy.spellings = {"a", "b", "▁"};
    toy.kinds.assign(3, TokenKind::Normal);
    for (int index = 0; index < trial % 20; ++index) {
      toy.token(fmt::format("{}", fmt::join(characters(2 + random() % 3), "")));
    }
    std::vector<float> scores(toy.size());
    std::ranges::generate(scores, [&] { return static_cast<float>(random() % 4); });
    toy.merges = merges_from_scores(toy, scores);
    // Some words take several windows.
    const std::vector<std::string> parts = characters(trial % 21 == 19 ? 400 : 40);
    ASSERT_EQ(pieces(toy, fmt::format("{}", fmt::join(parts, ""))),
              pieces_by_score(toy, scores, parts));
  }
}

TEST(Tokenizer, AddedTokensFollowTheirOptions) {
  auto toy = ToyVocabulary::byte_level();
  toy.add("<l>", TokenKind::Control, {.strip_left = true});
  toy.add("<r>", TokenKind::Control, {.strip_right = true});
  toy.add("<r>>", TokenKind::Control);
  toy.add("ab", TokenKind::UserDefined, {.single_word = true});
  EXPECT_EQ(pieces(toy, "a \n<l> <r>\u3000 a"), "a <l> Ġ <r> a");
  EXPECT_EQ(pieces(toy, "<r>> "), "<r>> Ġ");
  EXPECT_EQ(pieces(toy, "ab,abc"), "ab , a b c");
}

TEST(Tokenizer, AControlTokenThatOverlapsALiteralRangeStaysText) {
  auto toy = ToyVocabulary::byte_level();
  toy.add("<e>", TokenKind::Control);
  toy.add("<t>", TokenKind::UserDefined);
  EXPECT_EQ(pieces(toy, "<e><e><t><e>", {{3, 9}}), "<e> < e > <t> <e>");
  EXPECT_EQ(pieces(toy, "<e><e>", {{2, 3}}), "< e > <e>");
  EXPECT_EQ(pieces(toy, "<e><e>", {{1, 1}, {5, 99}}), "<e> < e >");
  EXPECT_THAT([&] { pieces(toy, "abcd", {{2, 3}, {0, 1}}); },
              fails_with(ErrorCode::InvalidArgument, "out of order"));
}

TEST(Tokenizer, LiteralRangesMoveWithTheTextThatIsRewritten) {
  auto toy = ToyVocabulary::byte_level();
  toy.normalization.nfc = true;
  toy.add("<e>", TokenKind::Control, {.normalized = true});
  const std::string accents = repeated("e\u0301", 3);  // Nine bytes that become six.
  EXPECT_EQ(pieces(toy, accents + "<e><e><e>", {{12, 15}}), "Ã © Ã © Ã © <e> < e > <e>");
  EXPECT_EQ(pieces(toy, "\xff<e><e><e>", {{4, 7}}), "ï ¿ ½ <e> < e > <e>");

  auto marking = ToyVocabulary::sentencepiece();
  marking.added_tokens[1].normalized = true;
  EXPECT_EQ(pieces(marking, "<s> <s> <s>", {{4, 7}}), "<s> ▁ < s > <s>");
}

TEST(Tokenizer, MergesCannotForgeAControlToken) {
  auto toy = ToyVocabulary::sentencepiece();
  toy.merge("<", "s");
  toy.merge("<s", ">");
  EXPECT_EQ(pieces(toy, "<s>", {{0, 3}}), "▁ <s >");
}

TEST(Tokenizer, SpellsOutAMarkerThatOverlapsALiteralRange) {
  auto toy = ToyVocabulary::byte_level();
  toy.normalization.nfc = true;
  toy.merge("O", "K");
  toy.kinds[4] = TokenKind::Unused;
  const Markup markup = {.texts = {"[OK]"}};
  EXPECT_EQ(pieces(toy, "[OK][OK]OK[OK]", {{4, 10}}, markup), "[ OK ] [ O K ] OK [ OK ]");
  EXPECT_EQ(pieces(toy, "[OK][OK]", {{3, 4}}, markup), "[ O K ] [ OK ]");
  // The kelvin sign is normalised to a K, and the byte 4 has no token.
  EXPECT_EQ(pieces(toy, "[O\u212a]", {{0, 6}}, markup), "[ O K ]");
  EXPECT_EQ(pieces(toy, "[\x04OK]", {{0, 5}}, markup), "[ O K ]");
}

TEST(Tokenizer, SpellsAMarkerInBytesIfItsCharactersAreItsUsualTokens) {
  auto toy = ToyVocabulary::sentencepiece();
  toy.normalization = {};
  toy.ensure_space = EnsureSpace::Always;
  EXPECT_EQ(pieces(toy, "<a>b<a>", {{0, 4}}, {.texts = {"<a>"}}), "▁ <0x3C> <0x61> <0x3E> b < a >");
}

TEST(Tokenizer, LiteralRangesChangeNothingElse) {
  auto toy = ToyVocabulary::byte_level();
  toy.normalization.nfc = true;
  toy.merge("e", "e");
  toy.merge("Ġ", "ee");
  const Tokenizer tokenizer(toy);
  const std::array units = {"e", " ", "\u0301", "\u0323", "\u1112", "\u1161", "\xe9\x9f", "\x8b"};
  std::mt19937 random(2);
  for (int trial = 0; trial < 500; ++trial) {
    std::string text;
    while (text.size() < 24) {
      text += units[random() % units.size()];
    }
    std::array<size_t, 4> at{};
    std::ranges::generate(at, [&] { return random() % text.size(); });
    std::ranges::sort(at);
    const std::array<ByteRange, 2> literal = {{{at[0], at[1]}, {at[2], at[3]}}};
    ASSERT_EQ(tokenizer.encode(text, literal), tokenizer.encode(text)) << text;
  }
}

TEST(Tokenizer, PrintsTextButNotControlTokensOrStrayIds) {
  auto toy = ToyVocabulary::byte_level();
  const TokenId control = toy.add("<e>", TokenKind::Control);
  const TokenId word = toy.add(" é ", TokenKind::UserDefined);
  const Tokenizer tokenizer(toy);
  for (TokenId byte = 0; byte < 256; ++byte) {
    EXPECT_EQ(tokenizer.bytes(byte), std::string(1, static_cast<char>(byte)));
  }
  EXPECT_EQ(tokenizer.bytes(word), " é ");
  EXPECT_EQ(tokenizer.spelling(control), "<e>");
  for (const TokenId id : {control, -1, word + 1}) {
    EXPECT_EQ(tokenizer.bytes(id), "");
  }
}

// Quadratic work on any of these would take many minutes.
TEST(Tokenizer, AMegabyteWithoutABreakIsQuick) {
  auto toy = ToyVocabulary::byte_level();
  toy.normalization.nfc = true;
  toy.merge("a", "a");
  toy.merge("aa", "aa");
  toy.add("\t", TokenKind::UserDefined, {.strip_left = true, .strip_right = true});
  const Tokenizer tokenizer(toy);
  constexpr size_t size = 1 << 20;
  EXPECT_EQ(tokenizer.encode(repeated("a", size)).size(), size / 4);
  for (const std::string_view unit : {" ", "\t", "a1", "\u0307\u0323"}) {
    EXPECT_EQ(tokenizer.encode(repeated(unit, size / unit.size())).size(), size);
  }
}

TEST(Tokenizer, APatternMayOutgrowTheStackButNotRunForEver) {
  auto toy = ToyVocabulary::byte_level();
  toy.merge("a", "b");
  toy.split_patterns = {"(a|b)+"};
  EXPECT_EQ(Tokenizer(toy).encode(repeated("ab", 20'000)).size(), 20'000);
  toy.split_patterns = {"(a+)+$"};
  EXPECT_THAT([&] { pieces(toy, repeated("a", 80) + "b"); },
              fails_with(ErrorCode::InvalidArgument, "match limit"));
}

TEST(Tokenizer, RefusesAPatternThatItWouldMisread) {
  auto toy = ToyVocabulary::byte_level();
  for (const char* pattern : {"[a-z&&b]", "[a[b]]", "a{1,3}+", R"(\h)", "(a", "a\\", R"(\p{L)"}) {
    toy.split_patterns = {pattern};
    EXPECT_THAT([&] { pieces(toy, ""); }, fails_with(ErrorCode::Unsupported, "pattern")) << pattern;
  }
}

TEST(Tokenizer, RefusesAnIdOutOfRange) {
  auto toy = ToyVocabulary::byte_level();
  toy.merges.push_back({1, 2, 256});
  EXPECT_THAT([&] { pieces(toy, ""); }, fails_with(ErrorCode::InvalidArgument, "has id 256"));
}

TEST(Tokenizer, ThreadsShareOne) {
  const Tokenizer tokenizer(ToyVocabulary::byte_level());
  const std::string first = repeated("one 2 ", 5000);
  const std::string second = repeated("三,four\n", 5000);
  auto other = std::async(std::launch::async, [&] { return round_trip(tokenizer, first); });
  EXPECT_EQ(round_trip(tokenizer, second), second);
  EXPECT_EQ(other.get(), first);
}

}  // namespace
}  // namespace idaten::text
