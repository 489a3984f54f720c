#include "text/tokenizer/text_stream.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "text/unicode.h"

namespace idaten::text {
namespace {

std::string unstreamed(std::string_view bytes, const std::vector<std::string>& stops = {}) {
  TextStream stream(stops);
  const std::string text = stream.push(bytes);
  return text + stream.finish();
}

TEST(TextStream, HoldsBackAPartialCharacter) {
  TextStream stream;
  EXPECT_EQ(stream.push("a\xf0\x9f"), "a");
  EXPECT_EQ(stream.push("\x8f"), "");
  EXPECT_EQ(stream.push("\x83\xe9"), "🏃");
  EXPECT_EQ(stream.finish(), "\ufffd");
}

// The answers are those of Python's bytes.decode(errors="replace").
TEST(TextStream, ReplacesInvalidSequences) {
  EXPECT_EQ(unstreamed("\xe9\x9fz\x80"), "\ufffdz\ufffd");
  EXPECT_EQ(unstreamed("\xc0\xaf"), "\ufffd\ufffd");
  EXPECT_EQ(unstreamed("\xed\xa0\x80"), "\ufffd\ufffd\ufffd");
  EXPECT_EQ(unstreamed("\xf4\x90\x80\x80"), "\ufffd\ufffd\ufffd\ufffd");
}

TEST(TextStream, DropsAStopStringAndAllAfterIt) {
  TextStream stream({"END", ""});
  EXPECT_EQ(stream.push("an E"), "an ");
  EXPECT_EQ(stream.push("NEN"), "EN");
  EXPECT_FALSE(stream.stopped());
  EXPECT_EQ(stream.push("D more"), "");
  EXPECT_TRUE(stream.stopped());
  EXPECT_EQ(stream.push("yet more\xe9"), "");
  EXPECT_EQ(stream.finish(), "");
}

TEST(TextStream, ReleasesAnUnfinishedStopStringAtTheEnd) {
  TextStream stream({"END"});
  EXPECT_EQ(stream.push("the EN"), "the ");
  EXPECT_EQ(stream.finish(), "EN");
  EXPECT_FALSE(stream.stopped());
}

TEST(TextStream, TheStopStringThatIsCompleteFirstCounts) {
  EXPECT_EQ(unstreamed("xabcd", {"abcd", "bc"}), "xa");
  EXPECT_EQ(unstreamed("xabcd", {"bc", "abc"}), "x");
}

std::string cut_at_stop(const std::string& text, const std::vector<std::string>& stops) {
  for (size_t end = 0; end <= text.size(); ++end) {
    size_t longest = 0;
    for (const std::string& stop : stops) {
      longest = text.substr(0, end).ends_with(stop) ? std::max(longest, stop.size()) : longest;
    }
    if (longest > 0) {
      return text.substr(0, end - longest);
    }
  }
  return text;
}

TEST(TextStream, StreamedTextEqualsAPlainSearchOfTheWhole) {
  std::mt19937 random(1);
  const std::array units = {"a", "a", "b", "é", "🏃", "\xf0\x9f", "\xa9"};
  const auto random_text = [&](size_t count, size_t kinds) {
    std::string text;
    for (size_t index = 0; index < count; ++index) {
      text += units[random() % kinds];
    }
    return text;
  };
  for (int trial = 0; trial < 3000; ++trial) {
    const std::vector stops = {random_text(2 + random() % 2, 5), random_text(3 + random() % 3, 3)};
    const std::string bytes = random_text(30, units.size());
    TextStream stream(stops);
    std::string streamed;
    for (size_t at = 0; at < bytes.size();) {
      const size_t size = random() % 4;
      const std::string chunk = stream.push(bytes.substr(at, size));
      ASSERT_TRUE(is_valid_utf8(chunk));
      streamed += chunk;
      at += size;
    }
    ASSERT_EQ(streamed + stream.finish(), cut_at_stop(unstreamed(bytes), stops));
  }
}

}  // namespace
}  // namespace idaten::text
