#include "text/chat/lexer.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>

#include "text/chat/located_error.h"
#include "text/chat/strings.h"

namespace idaten::text::jinja {
namespace {

// jinja2 reads every kind of line ending as \n, and drops one at the very end.
std::string normalize(std::string_view source) {
  if (source.starts_with("\xEF\xBB\xBF")) {
    source.remove_prefix(3);
  }
  std::string result;
  for (size_t i = 0; i < source.size(); ++i) {
    if (!source.substr(i).starts_with("\r\n")) {
      result += source[i] == '\r' ? '\n' : source[i];
    }
  }
  if (result.ends_with('\n')) {
    result.pop_back();
  }
  return result;
}

bool is_decimal(char c) {
  return c >= '0' && c <= '9';
}

class Lexer {
 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Token> run() {
    while (!rest().empty()) {
      read_data(find_tag());
      if (!rest().empty()) {
        read_tag();
      }
    }
    emit(TokenKind::End, "the end of the template");
    return std::move(tokens_);
  }

 private:
  std::string_view rest() const { return source_.substr(position_); }
  char at(size_t offset) const { return offset < source_.size() ? source_[offset] : '\0'; }
  char peek(size_t ahead = 0) const { return at(position_ + ahead); }

  void move_to(size_t offset) {
    line_ += static_cast<size_t>(std::ranges::count(rest().substr(0, offset - position_), '\n'));
    position_ = offset;
  }

  bool accept(std::string_view text) {
    const bool matches = rest().starts_with(text);
    if (matches) {
      move_to(position_ + text.size());
    }
    return matches;
  }

  size_t after_space(size_t offset) const {
    return offset + stripped(source_.substr(offset), Side::Left).begin;
  }

  void emit(TokenKind kind, std::string_view text) {
    tokens_.push_back({kind, std::string(text), line_});
  }

  [[noreturn]] void reject(std::string_view message) const {
    fail_at(line_, ErrorCode::InvalidFile, message);
  }

  size_t find_tag() const {
    size_t brace = source_.find('{', position_);
    while (brace != not_found && std::string_view("{%#").find(at(brace + 1)) == not_found) {
      brace = source_.find('{', brace + 1);
    }
    return std::min(brace, source_.size());
  }

  // Past the two characters that open the tag at `tag`, and their sign.
  size_t after_opening(size_t tag) const {
    return tag + (at(tag + 2) == '-' || at(tag + 2) == '+' ? 3 : 2);
  }

  // Where the closing of the tag at `tag` starts, if the tag holds just `word`.
  std::optional<size_t> closing_of(size_t tag, std::string_view word) const {
    const size_t start = after_space(after_opening(tag));
    if (at(tag + 1) != '%' || !source_.substr(start).starts_with(word)) {
      return std::nullopt;
    }
    const size_t closing = after_space(start + word.size());
    const size_t sign = at(closing) == '-' || at(closing) == '+' ? 1 : 0;
    return source_.substr(closing + sign).starts_with("%}") ? std::optional(closing) : std::nullopt;
  }

  // Emits the text up to the tag at `tag`, less the white space that the tag removes.
  void read_data(size_t tag) {
    std::string_view data = rest().substr(0, tag - position_);
    const size_t content_end = stripped(data, Side::Right).end;
    if (at(tag + 2) == '-') {
      data = data.substr(0, content_end);
    } else if (tag < source_.size() && at(tag + 1) != '{' && at(tag + 2) != '+') {
      const size_t line_start = data.rfind('\n') + 1;
      const bool starts_line = line_start > 0 || position_ == 0 || at(position_ - 1) == '\n';
      if (starts_line && content_end <= line_start) {
        data = data.substr(0, line_start);
      }
    }
    if (!data.empty()) {
      emit(TokenKind::Data, data);
    }
    move_to(tag);
  }

  // Consumes `closing` with its sign and the white space that it removes, if it comes next.
  bool accept_closing(std::string_view closing, bool trims_newline) {
    const char sign = peek();
    const size_t skip = sign == '-' || (sign == '+' && closing != "}}") ? 1 : 0;
    if (!rest().substr(skip).starts_with(closing)) {
      return false;
    }
    move_to(position_ + skip + closing.size());
    if (sign == '-') {
      move_to(after_space(position_));
    } else if (sign != '+' && trims_newline) {
      accept("\n");
    }
    return true;
  }

  void read_tag() {
    if (const std::optional<size_t> closing = closing_of(position_, "raw")) {
      move_to(*closing);
      accept_closing("%}", /*trims_newline=*/false);
      read_raw();
      return;
    }
    const std::string_view opening = rest().substr(0, 2);
    move_to(after_opening(position_));
    if (opening == "{#") {
      read_comment();
    } else {
      emit(TokenKind::Symbol, opening);
      read_code(opening == "{{" ? "}}" : "%}");
    }
  }

  void read_raw() {
    for (size_t tag = position_; (tag = source_.find("{%", tag)) != not_found; ++tag) {
      if (const std::optional<size_t> closing = closing_of(tag, "endraw")) {
        read_data(tag);
        move_to(*closing);
        accept_closing("%}", /*trims_newline=*/true);
        return;
      }
    }
    reject("a raw block is not closed");
  }

  void read_comment() {
    const size_t end = source_.find("#}", position_);
    if (end == not_found) {
      reject("a comment is not closed");
    }
    const bool has_sign = end > position_ && (at(end - 1) == '-' || at(end - 1) == '+');
    move_to(end - (has_sign ? 1 : 0));
    accept_closing("#}", /*trims_newline=*/true);
  }

  void read_code(std::string_view closing) {
    open_braces_ = 0;
    while (true) {
      move_to(after_space(position_));
      if (rest().empty()) {
        reject(formatted("expected '{}', found the end of the template", closing));
      }
      if (open_braces_ <= 0 && accept_closing(closing, /*trims_newline=*/closing == "%}")) {
        emit(TokenKind::Symbol, closing);
        return;
      }
      if (peek() == '\'' || peek() == '"') {
        read_string();
      } else if (is_decimal(peek())) {
        read_number();
      } else if (const size_t size = name_size(); size > 0) {
        emit(TokenKind::Name, rest().substr(0, size));
        move_to(position_ + size);
      } else {
        read_symbol();
      }
    }
  }

  size_t name_size() const {
    size_t size = 0;
    while (size < rest().size()) {
      const Character next = character_at(rest(), size);
      if (next.code != '_' && !is_letter(next.code) && !is_digit(next.code)) {
        break;
      }
      size += next.size;
    }
    return size;
  }

  void read_symbol() {
    static constexpr std::array pairs = {"**", "//", "==", "!=", "<=", ">="};
    const bool is_pair = std::ranges::find(pairs, rest().substr(0, 2)) != pairs.end();
    if (!is_pair && std::string_view("+-*/%~<>=()[]{}.,:|").find(peek()) == not_found) {
      const size_t size = character_at(rest(), 0).size;
      reject(formatted("unexpected character '{}'", rest().substr(0, size)));
    }
    open_braces_ += int{peek() == '{'} - int{peek() == '}'};
    const std::string_view symbol = rest().substr(0, is_pair ? 2 : 1);
    emit(TokenKind::Symbol, symbol);
    accept(symbol);
  }

  void read_number() {
    // In `a.0.1` both numbers are indices.
    const bool may_be_float = at(position_ - 1) != '.';
    std::string text;
    const auto take_digits = [&](size_t prefix) {
      text += rest().substr(0, prefix);
      for (position_ += prefix; is_decimal(peek()) || peek() == '_'; ++position_) {
        text += peek() == '_' ? "" : rest().substr(0, 1);
      }
    };
    take_digits(0);
    const size_t integer_size = text.size();
    if (may_be_float && peek() == '.' && is_decimal(peek(1))) {
      take_digits(1);
    }
    const size_t exponent = peek(1) == '+' || peek(1) == '-' ? 2 : 1;
    if (may_be_float && (peek() == 'e' || peek() == 'E') && is_decimal(peek(exponent))) {
      take_digits(exponent);
    }
    emit(text.size() == integer_size ? TokenKind::Integer : TokenKind::Float, text);
  }

  void read_string() {
    const std::string_view quote = rest().substr(0, 1);
    std::string text;
    for (accept(quote); !accept(quote);) {
      if (rest().size() < 2) {
        reject("a string is not closed");
      }
      if (accept("\\")) {
        text += read_escape();
      } else {
        text += peek();
        move_to(position_ + 1);
      }
    }
    emit(TokenKind::String, text);
  }

  std::string read_escape() {
    constexpr std::string_view letters = "abfnrtv\\'\"";
    constexpr std::string_view meanings = "\a\b\f\n\r\t\v\\'\"";
    if (const size_t index = letters.find(peek()); index != not_found) {
      ++position_;
      return {meanings[index]};
    }
    if (const size_t index = std::string_view("xuU").find(peek()); index != not_found) {
      ++position_;
      return read_code_point(size_t{2} << index, 16);
    }
    if (const size_t digits = rest().substr(0, 3).find_first_not_of("01234567"); digits > 0) {
      return read_code_point(std::min<size_t>(digits, 3), 8);
    }
    if (peek() == 'N') {
      fail_at(line_, ErrorCode::Unsupported, "the escape \\N is not supported");
    }
    return accept("\n") ? "" : "\\";
  }

  std::string read_code_point(size_t size, int base) {
    const std::string_view digits = rest().substr(0, size);
    uint32_t code = 0;
    const char* stop =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, base).ptr;
    if (static_cast<size_t>(stop - digits.data()) != size || code > 0x10ffff) {
      reject(formatted("'{}' in an escape is not a character", digits));
    }
    position_ += size;
    return encode_utf8(static_cast<int32_t>(code));
  }

  std::string_view source_;
  size_t position_ = 0;
  size_t line_ = 1;
  int open_braces_ = 0;  // Inside a dict, }} does not close the tag.
  std::vector<Token> tokens_;
};

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  const std::string normalized = normalize(source);
  return Lexer(normalized).run();
}

}  // namespace idaten::text::jinja
