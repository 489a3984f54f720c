#include "text/tokenizer/tokenizer_json.h"

#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include "support/errors.h"
#include "support/scratch_folder.h"
#include "text/tokenizer/toy_vocabulary.h"

namespace idaten::text {
namespace {

using Json = nlohmann::json;
using ::testing::ElementsAre;
using testing::fails_with;
using testing::pieces;

constexpr std::string_view example = R"({
  "added_tokens": [{"id": 6, "content": "<s>", "special": true},
                   {"id": 7, "content": "</s>", "special": true},
                   {"id": 8, "content": "<t>", "special": false}],
  "normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}]},
  "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
  "decoder": {"type": "ByteLevel"},
  "model": {"type": "BPE", "dropout": null, "merges": ["a b", ["Ġ", "ab"]],
            "vocab": {"a": 0, "b": 1, "Ġ": 2, "ab": 3, "Ġab": 4, "c": 5}}})";

constexpr std::string_view adds_bos = R"({"post_processor": {
  "type": "TemplateProcessing",
  "single": [{"SpecialToken": {"id": "<s>"}}, {"Sequence": {"id": "A"}}],
  "special_tokens": {"<s>": {"ids": [6]}}}})";

class TokenizerFolder : public ::testing::Test {
 protected:
  void write(std::string_view name, std::string_view contents) const {
    folder_.write(name, contents);
  }

  Vocabulary read() const { return read_tokenizer_folder(folder_.path()); }

  Vocabulary read_patched(std::string_view patch = "{}") const {
    Json file = Json::parse(example);
    file.merge_patch(Json::parse(patch));
    write("tokenizer.json", file.dump());
    return read();
  }

 private:
  testing::ScratchFolder folder_;
};

TEST_F(TokenizerFolder, ReadsTokensAndBothFormsOfMerges) {
  const Vocabulary vocabulary = read_patched();
  EXPECT_THAT(Tokenizer(vocabulary).encode("abc ab<s><t>"), ElementsAre(3, 5, 4, 6, 8));
  EXPECT_EQ(vocabulary.kinds[6], TokenKind::Control);
  EXPECT_EQ(vocabulary.kinds[8], TokenKind::UserDefined);
  EXPECT_FALSE(vocabulary.bos || vocabulary.eos || vocabulary.add_bos);
}

TEST_F(TokenizerFolder, AByteOrderMarkAndWindowsLineEndsChangeNothing) {
  std::string contents = "\xef\xbb\xbf";
  for (const char byte : example) {
    contents += byte == '\n' ? "\r\n" : std::string(1, byte);
  }
  write("tokenizer.json", contents);
  write("config.json", "\xef\xbb\xbf{\r\n\"eos_token_id\": 7}\r\n");
  EXPECT_EQ(pieces(read(), "abc ab<s>"), "ab c Ġab <s>");
  EXPECT_EQ(read().eos, 7);
}

TEST_F(TokenizerFolder, EveryFileContributesEndTokens) {
  write("tokenizer_config.json", R"({"bos_token": null, "eos_token": "</s>"})");
  write("special_tokens_map.json", R"({"bos_token": {"content": "<s>"}})");
  write("generation_config.json", R"({"eos_token_id": [8, 7]})");
  write("config.json", R"({"bos_token_id": 1, "eos_token_id": [5, 50256]})");
  const Vocabulary vocabulary = read_patched();
  EXPECT_EQ(vocabulary.bos, 6);
  EXPECT_EQ(vocabulary.eos, 7);
  EXPECT_THAT(vocabulary.end_tokens, ElementsAre(7, 8, 5));
}

TEST_F(TokenizerFolder, ThePostProcessorAddsBosUnlessTheConfigurationObjects) {
  EXPECT_EQ(read_patched(adds_bos).bos, 6);
  EXPECT_TRUE(read().add_bos);
  write("tokenizer_config.json", R"({"add_bos_token": false})");
  EXPECT_FALSE(read().add_bos);
}

using Cases = std::initializer_list<std::pair<const char*, const char*>>;

TEST_F(TokenizerFolder, RefusesByNameWhatIsNotImplemented) {
  for (const auto& test : Cases{
           {R"({"model": {"type": "Unigram", "vocab": [["a", -1.5]], "merges": null}})", "Unigram"},
           {R"({"model": {"dropout": 0.1}})", "dropout"},
           {R"({"model": {"end_of_word_suffix": "</w>"}})", "end_of_word_suffix"},
           {R"({"normalizer": {"normalizers": [{"type": "NFKC"}]}})", "NFKC"},
           {R"({"normalizer": {"type": "Prepend", "prepend": "x"}})", "Prepend"},
           {R"({"pre_tokenizer": {"type": "Whitespace"}})", "Whitespace"},
           {R"({"pre_tokenizer": {"type": "Split", "behavior": "Removed"}})", "Removed"},
           {R"({"pre_tokenizer": null})", "neither ByteLevel"},
           {R"({"post_processor": {"type": "RobertaProcessing"}})", "RobertaProcessing"},
           {R"({"decoder": {"type": "CTC"}})", "CTC"},
       }) {
    EXPECT_THAT([&] { read_patched(test.first); }, fails_with(ErrorCode::Unsupported, test.second));
  }
}

TEST_F(TokenizerFolder, NamesTheFaultInADamagedFile) {
  EXPECT_THAT([&] { read(); }, fails_with(ErrorCode::NotFound, "tokenizer.json"));
  for (
      const auto& test : Cases{
          {R"({"model": null})", "not a tokenizer"},
          {R"({"model": {"merges": ["a c"]}})", R"("a" and "c")"},
          {R"({"model": {"merges": ["a\nb"]}})", R"("a\nb")"},
          {R"({"model": {"vocab": {"c": 0}}})", "both have id 0"},
          {R"({"model": {"vocab": {"c": 4000000000}}})", R"(token "c")"},
          {R"({"model": {"ignore_merges": "yes"}})", "ignore_merges"},
          {R"({"post_processor": {"type": "BertProcessing", "cls": ["a", 1e30], "sep": ["a", 0]}})",
           R"("cls" is not in the vocabulary)"},
      }) {
    EXPECT_THAT([&] { read_patched(test.first); }, fails_with(ErrorCode::InvalidFile, test.second));
  }
  write("tokenizer.json", example.substr(0, 100));
  EXPECT_THAT([&] { read(); }, fails_with(ErrorCode::InvalidFile, "tokenizer.json: invalid JSON"));
  write("tokenizer.json", "{\r\n  \"a\": 1,\r\n}\r\n");
  EXPECT_THAT([&] { read(); }, fails_with(ErrorCode::InvalidFile, "invalid JSON in line 3"));
  write("tokenizer.json", std::string(100'000, '['));
  EXPECT_THAT([&] { read(); }, fails_with(ErrorCode::InvalidFile, "nested"));
}

TEST_F(TokenizerFolder, AWrongValueAnywhereIsHarmlessOrAOneLineError) {
  Json original = Json::parse(example);
  original.merge_patch(Json::parse(adds_bos));
  const Json leaves = original.flatten();
  int refused = 0;
  for (const auto& leaf : leaves.items()) {
    for (Json::json_pointer place(leaf.key()); !place.empty(); place.pop_back()) {
      for (const Json& wrong : Json::parse(R"([null, -1, 1e30, "\n", [], [[1]], {"x": 1}])")) {
        Json file = original;
        file[place] = wrong;
        write("tokenizer.json", file.dump());
        try {
          pieces(read(), "abc ab<s>");
        } catch (const Error& error) {
          EXPECT_THAT(error.what(), ::testing::Not(::testing::HasSubstr("\n")));
          ++refused;
        }
      }
    }
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace idaten::text
