// A regular expression that cuts text into the words that byte-pair encoding works on.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace idaten::text {

// The patterns that tokenizer.json implies without spelling them.
namespace patterns {
inline constexpr std::string_view byte_level =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";
inline constexpr std::string_view digit = R"(\p{N})";
inline constexpr std::string_view digits = R"(\p{N}+)";
inline constexpr std::string_view metaspace = "▁[^▁]*";
}  // namespace patterns

class SplitPattern {
 public:
  // `pattern` is in Oniguruma's syntax, as in tokenizer.json. Throws Unsupported for a construct
  // that PCRE2 would read differently or not at all.
  explicit SplitPattern(std::string_view pattern);

  // Cuts each piece, which is valid UTF-8, at both ends of every match. No result is empty.
  std::vector<std::string_view> split(std::span<const std::string_view> pieces) const;

 private:
  std::unique_ptr<pcre2_real_code_8, void (*)(pcre2_real_code_8*)> code_;
};

}  // namespace idaten::text
