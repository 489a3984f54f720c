#include "text/grammar/pattern_parser.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <optional>
#include <utility>

#include "base/error.h"
#include "text/grammar/network.h"
#include "text/grammar/text_set.h"
#include "text/unicode.h"

namespace idaten::text::grammar {
namespace {

constexpr size_t max_group_depth = 64;

Ranges complement(Ranges ranges) {
  std::ranges::sort(ranges);
  Ranges rest;
  char32_t next = 0;
  for (const auto& [first, last] : ranges) {
    if (first > next) {
      rest.emplace_back(next, first - 1);
    }
    next = std::max<char32_t>(next, last + 1);
  }
  if (next <= last_code_point) {
    rest.emplace_back(next, last_code_point);
  }
  return rest;
}

Ranges only(char32_t code) {
  return {{code, code}};
}

class Parser {
 public:
  explicit Parser(std::string_view text) : rest_(text) {}

  Pattern parse() {
    Pattern pattern;
    const bool is_anchored = take("^");
    while (is_anchored && (rest_.starts_with("(?=") || rest_.starts_with("(?!"))) {
      const bool wanted = rest_[2] == '=';
      rest_.remove_prefix(3);
      pattern.look_aheads.emplace_back(
          Expression{Construct::Sequence, {{Construct::Start}, group(1)}}, wanted);
    }
    pattern.body = choice(0);
    require(rest_.empty(), "an unmatched )");
    require(pattern.look_aheads.empty() || pattern.body.parts.size() == 1,
            "a look-ahead in one of several alternatives");
    if (is_anchored) {
      std::vector<Expression>& first = pattern.body.parts.front().parts;
      first.insert(first.begin(), {Construct::Start});
    }
    return pattern;
  }

 private:
  static void require(bool condition, std::string_view fault) {
    if (!condition) {
      fail(ErrorCode::InvalidArgument, "it has {}", fault);
    }
  }

  bool take(std::string_view text) {
    const bool found = rest_.starts_with(text);
    rest_.remove_prefix(found ? text.size() : 0);
    return found;
  }

  char32_t next() {
    require(!rest_.empty(), "an unfinished class or escape");
    const Character character = first_character(rest_);
    rest_.remove_prefix(character.size);
    return character.code;
  }

  // Of at most `digits` digits. One that overflows is beyond every limit.
  std::optional<uint32_t> number(int base, size_t digits = std::string_view::npos) {
    const std::string_view text = rest_.substr(0, digits);
    uint32_t value = unbounded - 1;
    const char* end = std::from_chars(text.data(), text.data() + text.size(), value, base).ptr;
    rest_.remove_prefix(end - text.data());
    return end == text.data() ? std::nullopt : std::optional(value);
  }

  Expression choice(size_t depth) {
    Expression result{Construct::Choice};
    do {
      Expression& sequence = result.parts.emplace_back();
      while (!rest_.empty() && rest_[0] != '|' && rest_[0] != ')') {
        sequence.parts.push_back(quantified(atom(depth)));
      }
    } while (take("|"));
    return result;
  }

  Expression group(size_t depth) {
    require(depth <= max_group_depth, "groups nested too deeply");
    Expression result = choice(depth);
    require(take(")"), "an unmatched (");
    return result;
  }

  // A brace that starts no quantifier stands for itself.
  std::optional<std::pair<uint32_t, uint32_t>> quantifier() {
    if (take("*")) {
      return {{0, unbounded}};
    }
    if (take("+")) {
      return {{1, unbounded}};
    }
    if (take("?")) {
      return {{0, 1}};
    }
    const std::string_view before = rest_;
    if (take("{")) {
      const std::optional<uint32_t> least = number(10);
      const bool is_range = take(",");
      const std::optional<uint32_t> most = is_range ? number(10) : least;
      if ((least || most) && take("}")) {
        require(least && least <= most.value_or(unbounded), "a malformed count");
        return {{*least, most.value_or(unbounded)}};
      }
    }
    rest_ = before;
    return std::nullopt;
  }

  Expression quantified(Expression part) {
    const auto counts = quantifier();
    if (!counts) {
      return part;
    }
    take("?");  // Laziness does not change which texts match.
    Expression result{Construct::Repeat, {}, {}, counts->first, counts->second};
    result.parts.push_back(std::move(part));
    return result;
  }

  Expression atom(size_t depth) {
    require(!quantifier(), "a quantifier with nothing to repeat");
    if (take("(")) {
      for (const std::string_view look : {"?=", "?!", "?<=", "?<!"}) {
        require(!take(look), "a look-around that is not a look-ahead after a leading ^");
      }
      if (take("?<") || take("?P<")) {
        rest_.remove_prefix(std::min(rest_.find('>'), rest_.size()));
        require(take(">"), "an unfinished group name");
      } else {
        require(take("?:") || !take("?"), "flags or an unknown kind of group");
      }
      return group(depth + 1);
    }
    if (take("^") || take("\\A")) {
      return {Construct::Start};
    }
    if (take("$") || take("\\Z") || take("\\z")) {
      return {Construct::End};
    }
    if (take(".")) {
      return {
          Construct::Characters, {}, complement({{'\n', '\n'}, {'\r', '\r'}, {0x2028, 0x2029}})};
    }
    return {Construct::Characters, {}, take("[") ? character_class() : character()};
  }

  Ranges character_class() {
    const bool is_negated = take("^");
    const auto is_single = [](const Ranges& set) {
      return set.size() == 1 && set[0].first == set[0].second;
    };
    Ranges ranges;
    while (!take("]")) {
      require(!take("[:"), "a POSIX class");
      Ranges part = take("\\b") ? only('\b') : character();
      if (is_single(part) && !rest_.starts_with("-]") && take("-")) {
        const Ranges end = character();
        require(is_single(end) && end[0].first >= part[0].first, "a malformed range");
        part[0].second = end[0].first;
      }
      ranges.insert(ranges.end(), part.begin(), part.end());
    }
    return is_negated ? complement(ranges) : ranges;
  }

  Ranges character() {
    if (!take("\\")) {
      return only(next());
    }
    static const Ranges digits = {{'0', '9'}};
    static const Ranges word = {{'0', '9'}, {'A', 'Z'}, {'_', '_'}, {'a', 'z'}};
    static const Ranges spaces = {
        {'\t', '\r'},     {' ', ' '},       {0xA0, 0xA0},     {0x1680, 0x1680}, {0x2000, 0x200A},
        {0x2028, 0x2029}, {0x202F, 0x202F}, {0x205F, 0x205F}, {0x3000, 0x3000}, {0xFEFF, 0xFEFF}};
    const char32_t code = next();
    switch (code) {
      case 'd':
        return digits;
      case 'D':
        return complement(digits);
      case 'w':
        return word;
      case 'W':
        return complement(word);
      case 's':
        return spaces;
      case 'S':
        return complement(spaces);
      case 't':
        return only('\t');
      case 'n':
        return only('\n');
      case 'v':
        return only('\v');
      case 'f':
        return only('\f');
      case 'r':
        return only('\r');
      case '0':
        return only(number(8, 2).value_or(0));
      case 'x':
        return only(hexadecimal(2));
      case 'u':
        return only(unicode_escape());
      default:
        if (code < 128 && std::isalnum(static_cast<int>(code)) != 0) {
          fail(ErrorCode::InvalidArgument, "it has the escape \\{}", static_cast<char>(code));
        }
        return only(code);
    }
  }

  char32_t hexadecimal(size_t digits) {
    const size_t before = rest_.size();
    const std::optional<uint32_t> code = number(16, digits);
    require(before - rest_.size() == digits, "a malformed escape");
    return *code;
  }

  char32_t unicode_escape() {
    if (take("{")) {
      const uint32_t code = number(16).value_or(unbounded);
      require(code <= last_code_point && take("}"), "a malformed escape");
      return code;
    }
    const char32_t code = hexadecimal(4);
    if (code >> 10 == 0xD800 >> 10 && take("\\u")) {
      const char32_t second = hexadecimal(4);
      require(second >> 10 == 0xDC00 >> 10, "half a surrogate pair");
      return 0x10000 + ((code & 0x3FF) << 10 | (second & 0x3FF));
    }
    return code;
  }

  std::string_view rest_;
};

}  // namespace

Pattern parse_pattern(std::string_view text) {
  return Parser(text).parse();
}

}  // namespace idaten::text::grammar
