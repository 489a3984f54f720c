#include "llm/gguf_vocabulary.h"

#include <gtest/gtest.h>

#include <cmath>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <sstream>

#include "base/file.h"
#include "containers/gguf_reader.h"
#include "support/errors.h"
#include "text/tokenizer/toy_vocabulary.h"

namespace idaten::llm {
namespace {

using containers::Metadata;
using containers::MetadataValue;
using ::testing::ElementsAre;
using testing::fails_with;
using testing::pieces;
using testing::ToyVocabulary;
using text::TokenId;
using text::TokenKind;
using text::Vocabulary;
using Strings = std::vector<std::string>;

Metadata written(const Vocabulary& vocabulary, size_t padding = 0) {
  Metadata metadata;
  write_vocabulary(vocabulary, vocabulary.size() + padding, metadata);
  return metadata;
}

// As llama.cpp's converter would write it.
Metadata converted(const std::string& model) {
  Metadata metadata;
  metadata.set("tokenizer.ggml.model", model);
  metadata.set("tokenizer.ggml.pre", std::string("qwen2"));
  metadata.set("tokenizer.ggml.tokens",
               Strings{"<|endoftext|>", "<s>", "</s>", "<t>", "a", "b", "ab", "ba", "▁"});
  metadata.set("tokenizer.ggml.token_type", std::vector<int32_t>{3, 3, 3, 4, 1, 1, 1, 1, 1});
  if (model == "gpt2") {
    metadata.set("tokenizer.ggml.merges", Strings{"a b", "b a", "b b"});
  } else {
    metadata.set("tokenizer.ggml.scores", std::vector<float>{0, 0, 0, 0, 0, 0, -2, -1, 0});
  }
  return metadata;
}

TEST(GgufVocabulary, ReadsAByteLevelModel) {
  Metadata metadata = converted("gpt2");
  metadata.set("tokenizer.ggml.eos_token_id", uint32_t{2});
  metadata.set("tokenizer.ggml.eot_token_id", uint32_t{1});
  metadata.set("tokenizer.ggml.bos_token_id", UINT32_MAX);
  const Vocabulary vocabulary = read_vocabulary(metadata);
  EXPECT_EQ(pieces(vocabulary, "aba<s><t>"), "ab a <s> <t>");
  EXPECT_THAT(vocabulary.end_tokens, ElementsAre(2, 1, 0));
  EXPECT_TRUE(vocabulary.normalization.nfc);
  EXPECT_FALSE(vocabulary.bos || vocabulary.add_bos);
}

TEST(GgufVocabulary, ReadsASentencePieceModelWithItsDefaults) {
  const Vocabulary vocabulary = read_vocabulary(converted("llama"));
  EXPECT_EQ(pieces(vocabulary, "aba"), "▁ a ba");
  EXPECT_EQ(vocabulary.bos, 1);
  EXPECT_EQ(vocabulary.eos, 2);
  EXPECT_TRUE(vocabulary.add_bos);
}

TEST(GgufVocabulary, NamesWhatItCannotRead) {
  const auto expect_refusal = [](const char* name, MetadataValue value, ErrorCode code,
                                 const char* fragment, const char* model = "gpt2") {
    Metadata metadata = converted(model);
    metadata.set(std::string("tokenizer.ggml.") + name, std::move(value));
    EXPECT_THAT([&] { read_vocabulary(metadata); }, fails_with(code, fragment));
  };
  expect_refusal("model", std::string("none"), ErrorCode::Unsupported, "no tokenizer");
  expect_refusal("model", std::string("no_vocab"), ErrorCode::Unsupported, "no tokenizer");
  expect_refusal("model", std::string("t5"), ErrorCode::Unsupported, "t5");
  expect_refusal("pre", std::string("novel"), ErrorCode::Unsupported, "novel");
  expect_refusal("token_type", std::vector{1}, ErrorCode::InvalidFile, "1 entries for 9 tokens");
  expect_refusal("token_type", std::vector(9, 7), ErrorCode::InvalidFile, "unknown type 7");
  expect_refusal("merges", Strings{"ab"}, ErrorCode::InvalidFile, "not two tokens");
  expect_refusal("scores", std::vector(9, NAN), ErrorCode::InvalidFile, "not a number", "llama");
}

TEST(GgufVocabulary, WritesTheTypesAndPaddingThatOtherReadersInsistOn) {
  auto toy = ToyVocabulary::sentencepiece();
  toy.merge("a", "b");
  toy.merge("b", "c");
  const Metadata metadata = written(toy, 2);
  const auto& tokens = *metadata.list<std::string>("tokenizer.ggml.tokens");
  const auto& types = *metadata.list<int32_t>("tokenizer.ggml.token_type");
  const auto& scores = *metadata.list<float>("tokenizer.ggml.scores");
  EXPECT_THAT(std::vector(tokens.end() - 3, tokens.end()),
              ElementsAre("bc", "[PAD268]", "[PAD269]"));
  EXPECT_THAT(std::vector(types.begin(), types.begin() + 4), ElementsAre(2, 3, 3, 6));
  EXPECT_THAT(std::vector(types.end() - 3, types.end()), ElementsAre(1, 5, 5));
  EXPECT_EQ(scores.size(), tokens.size());
  EXPECT_GT(scores[toy.token("ab")], scores[toy.token("bc")]);
  EXPECT_EQ(metadata.entries().at("tokenizer.ggml.bos_token_id"), MetadataValue(uint32_t{1}));
  EXPECT_EQ(metadata.text("tokenizer.ggml.model"), "llama");
}

TEST(GgufVocabulary, NamesThePreTokenizerOrRefuses) {
  for (const std::string name : {"gpt-2", "smollm", "qwen2", "llama-bpe", "smaug-bpe", "tekken",
                                 "qwen35", "gpt-4o", "minicpm5"}) {
    Metadata metadata = converted("gpt2");
    metadata.set("tokenizer.ggml.pre", name);
    EXPECT_EQ(written(read_vocabulary(metadata)).text("tokenizer.ggml.pre"), name);
  }
  auto toy = ToyVocabulary::byte_level();
  Metadata metadata;
  EXPECT_THAT([&] { write_vocabulary(toy, 255, metadata); },
              fails_with(ErrorCode::InvalidArgument, "embeds only 255"));
  toy.split_patterns = {"a+"};
  EXPECT_THAT([&] { written(toy); }, fails_with(ErrorCode::Unsupported, "pre-tokenizer"));
}

TEST(GgufVocabulary, KeepsWhatTheStandardKeysCannotSay) {
  auto toy = ToyVocabulary::sentencepiece();
  toy.normalization = {.nfc = true};
  toy.ensure_space = text::EnsureSpace::First;
  toy.merge("a", "b");
  toy.merge("b", "c");
  toy.merge("a", "bc");  // Scores alone would also join "ab" and "c".
  toy.end_tokens = {2, toy.add("<r>", TokenKind::Control, {.strip_right = true}), 260, 261};
  const Vocabulary copy = read_vocabulary(written(toy, 3));
  EXPECT_EQ(pieces(copy, " abc<r> e\u0301"), "▁ ab c <r> <0xC3> <0xA9>");
  EXPECT_EQ(copy.end_tokens, toy.end_tokens);
  EXPECT_FALSE(copy.add_bos);
}

TEST(GgufVocabulary, RewritingInPlaceDoesNotWakeAnUnusedUnknownToken) {
  Metadata metadata = converted("gpt2");
  metadata.set("tokenizer.ggml.unknown_token_id", uint32_t{0});
  write_vocabulary(read_vocabulary(metadata), 9, metadata);
  EXPECT_EQ(pieces(read_vocabulary(metadata), "azb"), "ab");
}

// With these control tokens after the others.
Metadata with_control(Metadata metadata, const Strings& added) {
  Strings tokens = *metadata.list<std::string>("tokenizer.ggml.tokens");
  auto types = *metadata.list<int32_t>("tokenizer.ggml.token_type");
  tokens.insert(tokens.end(), added.begin(), added.end());
  types.resize(tokens.size(), 3);
  metadata.set("tokenizer.ggml.scores", std::vector<float>(tokens.size()));
  metadata.set("tokenizer.ggml.tokens", tokens);
  metadata.set("tokenizer.ggml.token_type", types);
  return metadata;
}

TEST(GgufVocabulary, EndsAtPhisEndButNotAtHarmonys) {
  const auto end_tokens = [](const Strings& added) {
    return read_vocabulary(with_control(converted("gpt2"), added)).end_tokens;
  };
  EXPECT_THAT(end_tokens({"<|end|>"}), ElementsAre(0, 9));
  EXPECT_THAT(end_tokens({"<|end|>", "<|return|>", "<|call|>"}), ElementsAre(0, 10, 11));
  EXPECT_THAT(end_tokens({"<|turn>", "<turn|>", "<|tool_response>"}), ElementsAre(0, 10, 11));
}

TEST(GgufVocabulary, ReadsAndWritesGemma4) {
  Metadata metadata = converted("gpt2");
  metadata.set("tokenizer.ggml.model", std::string("gemma4"));
  metadata.set("tokenizer.ggml.bos_token_id", uint32_t{1});
  metadata.set("tokenizer.ggml.add_bos_token", false);
  const Vocabulary vocabulary = read_vocabulary(metadata);
  EXPECT_EQ(pieces(vocabulary, "aba b"), "ab a ▁ b");
  EXPECT_TRUE(vocabulary.add_bos);
  EXPECT_EQ(written(vocabulary).text("tokenizer.ggml.model"), "llama");
  metadata.set("general.architecture", std::string("gemma4"));
  write_vocabulary(vocabulary, vocabulary.size(), metadata);
  EXPECT_EQ(metadata.text("tokenizer.ggml.model"), "gemma4");
}

TEST(GgufVocabulary, LetsPhi3sTokensSwallowWhiteSpace) {
  Metadata metadata = with_control(converted("llama"), {"<unk>", "<|user|>"});
  EXPECT_EQ(pieces(read_vocabulary(metadata), "<|user|> a"), "<|user|> ▁ ▁ a");
  metadata.set("general.architecture", std::string("phi3"));
  EXPECT_EQ(pieces(read_vocabulary(metadata), "<|user|> a<s> a"), "<|user|> ▁ a <s> ▁ ▁ a");
}

TEST(GgufVocabulary, DropsAddedTokensThatTheModelDoesNotEmbed) {
  auto toy = ToyVocabulary::sentencepiece();
  const TokenId image = toy.add("<image>", TokenKind::Control);
  Metadata metadata;
  write_vocabulary(toy, image, metadata);
  EXPECT_EQ(read_vocabulary(metadata).size(), toy.size() - 1);
}

TEST(GgufVocabulary, KeepsAnAddedRunOfSpacesNormal) {
  auto toy = ToyVocabulary::sentencepiece();
  toy.merge("▁", "▁");
  const TokenId run = toy.token("▁▁");
  toy.added_tokens.push_back({run});
  const Metadata metadata = written(toy);
  EXPECT_EQ(metadata.list<int32_t>("tokenizer.ggml.token_type")->at(run), 1);
  EXPECT_EQ(read_vocabulary(metadata).added_tokens.back().id, run);
}

// llama.cpp's published cases, which live beside the checkout: texts, and a line of ids for each.
class PublishedCases : public ::testing::TestWithParam<const char*> {};

TEST_P(PublishedCases, GiveThePublishedIdsAlsoAfterWriting) {
  const std::filesystem::path checkout = IDATEN_SOURCE_DIR;
  const std::string path = checkout / "../shared/data/vocab" / GetParam();
  if (!std::filesystem::exists(path)) {
    GTEST_SKIP() << "the optional test data is not at " << path;
  }
  const text::Tokenizer original(read_vocabulary(containers::read_gguf_metadata(path)));
  const text::Tokenizer copy(read_vocabulary(written(original.vocabulary(), 7)));

  constexpr std::string_view separator = "\n__ggml_vocab_test__\n";
  const std::string texts = read_text_file(path + ".inp", 1 << 20);
  std::ifstream answers(path + ".out");
  size_t start = 0;
  for (std::string line; std::getline(answers, line);) {
    const std::string input = texts.substr(start, texts.find(separator, start) - start);
    start += input.size() + separator.size();
    std::istringstream numbers(line);
    const std::vector<TokenId> expected(std::istream_iterator<TokenId>(numbers), {});
    const std::vector<text::ByteRange> all = {{0, input.size()}};
    EXPECT_EQ(original.encode(input, all), expected) << input;
    EXPECT_EQ(copy.encode(input, all), expected) << input;
  }
  EXPECT_EQ(start, texts.size());
}

INSTANTIATE_TEST_SUITE_P(GgufVocabulary, PublishedCases,
                         ::testing::Values("gpt-2.gguf", "llama-spm.gguf"));

}  // namespace
}  // namespace idaten::llm
