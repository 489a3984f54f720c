#include "text/tokenizer/split_pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstdint>
#include <new>
#include <optional>
#include <string>

#include "base/error.h"
#include "text/byte_range.h"
#include "text/unicode.h"

namespace idaten::text {
namespace {

template <typename Object>
using Owned = std::unique_ptr<Object, void (*)(Object*)>;

std::string describe(int status) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(status, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

// An escape with its braces, a pair of characters that means something together, or one byte.
std::string_view first_element(std::string_view pattern) {
  if (pattern.starts_with("\\p{") || pattern.starts_with("\\P{") || pattern.starts_with("\\x{")) {
    return pattern.substr(0, std::min(pattern.find('}'), pattern.size() - 1) + 1);
  }
  for (const std::string_view element : {"&&", "}+", "{,", "(?m"}) {
    if (pattern.starts_with(element)) {
      return element;
    }
  }
  return pattern.substr(0, pattern.starts_with('\\') ? 2 : 1);
}

bool dialects_differ(std::string_view element, bool in_class) {
  if (element.size() == 2 && element[0] == '\\') {
    const std::string_view shared = in_class ? "dDfnrstx" : "dDfnrsStx";
    return std::isalpha(static_cast<uint8_t>(element[1])) != 0 &&
           shared.find(element[1]) == std::string_view::npos;
  }
  return in_class ? element == "[" || element == "&&"
                  : element == "}+" || element == "{," || element == "(?m";
}

std::string to_pcre2(std::string_view pattern) {
  // PCRE2's own \s includes U+180E, which is no longer white space.
  constexpr std::string_view white_space = R"(\t-\r\x{85}\p{Z})";
  std::string out;
  bool in_class = false;
  for (std::string_view rest = pattern; !rest.empty();) {
    const std::string_view element = first_element(rest);
    rest.remove_prefix(element.size());
    if (dialects_differ(element, in_class)) {
      fail(ErrorCode::Unsupported, "{:?} in the pre-tokenizer pattern {:?} is not supported",
           element, pattern);
    }
    if (element == "\\s" && in_class) {
      out += white_space;
    } else if (element == "\\s" || element == "\\S") {
      out += formatted("[{}{}]", element == "\\S" ? "^" : "", white_space);
    } else {
      out += element;
    }
    in_class = in_class ? element != "]" : element == "[";
  }
  return out;
}

// The mutable state of a search, which threads cannot share.
class Search {
 public:
  explicit Search(const pcre2_code* code) : code_(code) {
    if (!data_ || !context_) {
      throw std::bad_alloc();
    }
  }

  std::optional<ByteRange> next(std::string_view text, size_t from) {
    // Room to backtrack over a word of any length several times, but not exponentially often.
    const uint64_t steps = 100'000 + uint64_t{32} * text.size();
    pcre2_set_match_limit(context_.get(), std::min<uint64_t>(steps, UINT32_MAX));
    int status = match(text, from, 0);
    if (status == PCRE2_ERROR_JIT_STACKLIMIT) {
      // Only repeated groups use that stack. The interpreter keeps its own on the heap.
      status = match(text, from, PCRE2_NO_JIT);
    }
    if (status == PCRE2_ERROR_NOMATCH) {
      return std::nullopt;
    }
    if (status < 0) {
      fail(ErrorCode::InvalidArgument, "the pre-tokenizer pattern fails on this text: {}",
           describe(status));
    }
    const PCRE2_SIZE* ends = pcre2_get_ovector_pointer(data_.get());
    return ByteRange{ends[0], ends[1]};
  }

 private:
  int match(std::string_view text, size_t from, uint32_t options) {
    // Validating the rest of the text at every word would take quadratic time.
    return pcre2_match(code_, reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), from,
                       options | PCRE2_NO_UTF_CHECK, data_.get(), context_.get());
  }

  const pcre2_code* code_;
  Owned<pcre2_match_data> data_{pcre2_match_data_create(1, nullptr), pcre2_match_data_free};
  Owned<pcre2_match_context> context_{pcre2_match_context_create(nullptr),
                                      pcre2_match_context_free};
};

}  // namespace

SplitPattern::SplitPattern(std::string_view pattern) : code_(nullptr, pcre2_code_free) {
  const std::string source = to_pcre2(pattern);
  int status = 0;
  PCRE2_SIZE offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(source.data()), source.size(),
                            PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &status, &offset, nullptr));
  if (!code_) {
    fail(ErrorCode::Unsupported, "the pre-tokenizer pattern {:?} cannot be compiled: {}", pattern,
         describe(status));
  }
  // Where executable memory is forbidden this fails, and matching falls back to the interpreter.
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);
}

std::vector<std::string_view> SplitPattern::split(std::span<const std::string_view> pieces) const {
  Search search(code_.get());
  std::vector<std::string_view> parts;
  for (const std::string_view piece : pieces) {
    size_t done = 0;
    const auto cut = [&](size_t position) {
      if (position > done) {
        parts.push_back(piece.substr(done, position - done));
        done = position;
      }
    };
    for (size_t from = 0; from < piece.size();) {
      const auto match = search.next(piece, from);
      if (!match) {
        break;
      }
      cut(match->begin);
      cut(match->end);
      from = match->end > from ? match->end : from + first_character(piece.substr(from)).size;
    }
    cut(piece.size());
  }
  return parts;
}

}  // namespace idaten::text
