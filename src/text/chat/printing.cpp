#include "text/chat/printing.h"

#include <algorithm>
#include <cmath>
#include <string>

#include "base/error.h"
#include "base/numerals.h"
#include "text/chat/strings.h"

namespace idaten::text::jinja {
namespace {

std::string spell_number(const Value& number) {
  Budget::spend_steps(2);
  if (!number.is<double>()) {
    return number.is<uint64_t>() ? std::to_string(*number.get<uint64_t>())
                                 : std::to_string(number.integer());
  }
  // fmt picks the same shortest digits as Python, and the same point to switch to an exponent.
  const std::string digits = std::isnan(number.number()) ? "nan" : formatted("{}", number.number());
  return digits.find_first_of(".en") == not_found ? digits + ".0" : digits;
}

// The escapes that Python and JSON have in common.
std::optional<std::string> short_escape(int32_t code, char quote) {
  switch (code) {
    case '\n':
      return "\\n";
    case '\r':
      return "\\r";
    case '\t':
      return "\\t";
    default:
      if (code == quote || code == '\\') {
        return std::string{'\\', static_cast<char>(code)};
      }
      return std::nullopt;
  }
}

std::optional<std::string> python_escape(int32_t code) {
  if (is_printable(code)) {
    return std::nullopt;
  }
  Budget::spend_steps(2);
  if (code <= 0xff) {
    return formatted("\\x{:02x}", code);
  }
  return code <= 0xffff ? formatted("\\u{:04x}", code) : formatted("\\U{:08x}", code);
}

std::optional<std::string> json_escape(int32_t code, bool ascii_only) {
  if (code == '\b' || code == '\f') {
    return code == '\b' ? "\\b" : "\\f";
  }
  if (code >= ' ' && (code <= '~' || !ascii_only)) {
    return std::nullopt;
  }
  Budget::spend_steps(2);
  if (code <= 0xffff) {
    return formatted("\\u{:04x}", code);
  }
  return formatted("\\u{:04x}\\u{:04x}", 0xd7c0 + (code >> 10), 0xdc00 + (code & 0x3ff));
}

template <typename Escape>
void write_quoted(const Text& text, char quote, Escape escape, Text& out) {
  out.append({&quote, 1});
  out.append(translate(text, [&](int32_t code) {
    std::optional<std::string> escaped = short_escape(code, quote);
    return escaped ? escaped : escape(code);
  }));
  out.append({&quote, 1});
}

bool is_list_or_tuple(const Value& value) {
  const auto* sequence = value.get<Sequence>();
  return sequence != nullptr &&
         (sequence->kind == SequenceKind::List || sequence->kind == SequenceKind::Tuple);
}

// Python's repr().
void represent(const Value& value, Text& out) {
  Budget::spend_steps(1);
  if (value.is<String>()) {
    const bool has_only_single =
        value.view().find('\'') != not_found && value.view().find('"') == not_found;
    write_quoted(value.text(), has_only_single ? '"' : '\'', python_escape, out);
  } else if (value.is<bool>()) {
    out.append(value.is_true() ? "True" : "False");
  } else if (value.is_number()) {
    out.append(spell_number(value));
  } else if (value.is<None>() || value.is<Undefined>()) {
    out.append(value.is<None>() ? "None" : "Undefined");
  } else if (is_list_or_tuple(value)) {
    const bool is_list = value.get<Sequence>()->kind == SequenceKind::List;
    out.append(is_list ? "[" : "(");
    for (const Value& item : value.items()) {
      out.append(&item == value.items().data() ? "" : ", ");
      represent(item, out);
    }
    out.append(!is_list && value.items().size() == 1 ? "," : "");
    out.append(is_list ? "]" : ")");
  } else if (value.is<Dict>()) {
    out.append("{");
    for (const Dict::Entry& entry : value.dict()) {
      out.append(&entry == value.dict().begin() ? "" : ", ");
      represent(entry.key, out);
      out.append(": ");
      represent(entry.value, out);
    }
    out.append("}");
  } else {
    fail(ErrorCode::Unsupported, "printing a {} is not supported", value.type_name());
  }
}

// nlohmann's dump() would lose the marks, and has neither Python's separators nor its floats.
class JsonWriter {
 public:
  JsonWriter(const JsonStyle& style, Text& out) : style_(style), out_(out) {}

  void write(const Value& value) {
    Budget::spend_steps(1);
    if (value.is<String>()) {
      const auto escape = [&](int32_t code) { return json_escape(code, style_.ascii_only); };
      write_quoted(value.text(), '"', escape, out_);
    } else if (is_list_or_tuple(value)) {
      write_all("[]", value.items(), [&](const Value& item) { write(item); });
    } else if (value.is<Dict>()) {
      write_object(value.dict());
    } else {
      out_.append(spell_scalar(value));
    }
  }

 private:
  static std::string spell_scalar(const Value& value) {
    if (value.is<None>()) {
      return "null";
    }
    if (value.is<bool>()) {
      return value.is_true() ? "true" : "false";
    }
    if (!value.is_number()) {
      value.fail_as_not("a value that JSON can hold");
    }
    if (std::isinf(value.number())) {
      return value.number() < 0 ? "-Infinity" : "Infinity";
    }
    return std::isnan(value.number()) ? "NaN" : spell_number(value);
  }

  void write_object(const Dict& dict) {
    Vector<Dict::Entry> entries(dict.begin(), dict.end());
    if (style_.sort_keys) {
      std::ranges::stable_sort(
          entries, [](const auto& a, const auto& b) { return std::is_lt(compare(a.key, b.key)); });
    }
    write_all("{}", entries, [&](const Dict::Entry& entry) {
      write(entry.key.is<String>() ? entry.key : Text(spell_scalar(entry.key)));
      out_.append(style_.key_separator);
      write(entry.value);
    });
  }

  template <typename Item, typename Writer>
  void write_all(std::string_view brackets, const Vector<Item>& items, Writer write_item) {
    out_.append(brackets.substr(0, 1));
    ++level_;
    for (const Item& item : items) {
      if (&item != items.data()) {
        out_.append(style_.item_separator);
      }
      break_line();
      write_item(item);
    }
    --level_;
    if (!items.empty()) {
      break_line();
    }
    out_.append(brackets.substr(1));
  }

  void break_line() {
    if (style_.indent) {
      out_.append("\n");
      for (size_t i = 0; i < level_; ++i) {
        out_.append(*style_.indent);
      }
    }
  }

  const JsonStyle& style_;
  Text& out_;
  size_t level_ = 0;
};

const Value& format_operand(std::span<const Value> operands, size_t index) {
  if (index >= operands.size()) {
    fail(ErrorCode::InvalidArgument, "a format needs more than its {} arguments", operands.size());
  }
  return operands[index];
}

const Value& format_field(std::string_view field, const Arguments& arguments, size_t& next) {
  if (const auto index = field.empty() ? next++ : parse_whole_number<size_t>(field)) {
    return format_operand(arguments.positional, *index);
  }
  const Value* named = arguments.keywords.find(Text(field));
  if (named == nullptr) {
    fail(ErrorCode::Unsupported, "the format field '{{{}}}' is not supported", field);
  }
  return *named;
}

}  // namespace

void print(const Value& value, Text& out) {
  if (value.is<String>()) {
    out.append(value.text());
  } else if (!value.is<Undefined>()) {
    represent(value, out);
  }
}

Value to_string(const Value& value) {
  if (value.is<String>()) {
    return value;
  }
  Text text;
  print(value, text);
  return text;
}

Text join(const Values& items, const Text& separator) {
  Text out;
  for (const Value& item : items) {
    if (&item != items.data()) {
      out.append(separator);
    }
    print(item, out);
  }
  return out;
}

Text to_json(const Value& value, const JsonStyle& style) {
  Text out;
  JsonWriter(style, out).write(value);
  return out;
}

Text format_percent(const Text& pattern, const Value& operand) {
  const bool is_tuple =
      operand.is<Sequence>() && operand.get<Sequence>()->kind == SequenceKind::Tuple;
  const auto operands = is_tuple ? std::span(operand.items()) : std::span(&operand, 1);
  Text out;
  size_t used = 0;
  size_t copied = 0;
  for (size_t at = 0; (at = pattern.view().find('%', copied)) != not_found; copied = at + 2) {
    out.append(pattern, {copied, at});
    const std::string_view conversion = pattern.view().substr(at, 2);
    if (conversion == "%%") {
      out.append(pattern, {at, at + 1});
    } else if (conversion == "%s") {
      print(format_operand(operands, used++), out);
    } else if (conversion == "%r") {
      represent(format_operand(operands, used++), out);
    } else if (conversion == "%d") {
      print(format_operand(operands, used++).integer(), out);
    } else {
      fail(ErrorCode::Unsupported, "the format '{}' is not supported", conversion);
    }
  }
  if (used < operands.size()) {
    fail(ErrorCode::InvalidArgument, "a format uses {} of its {} arguments", used, operands.size());
  }
  out.append(pattern, {copied, pattern.size()});
  return out;
}

Text format_braces(const Text& pattern, const Arguments& arguments) {
  const std::string_view view = pattern.view();
  Budget::spend_characters(view.size());
  Text out;
  size_t next = 0;
  size_t copied = 0;
  for (size_t at = 0; (at = view.find_first_of("{}", copied)) != not_found;) {
    if (at + 1 < view.size() && view[at + 1] == view[at]) {
      out.append(pattern, {copied, at + 1});
      copied = at + 2;
      continue;
    }
    const size_t close = view.find('}', at);
    if (close == at || close == not_found) {
      fail(ErrorCode::InvalidArgument, "a format has a single '{}'", view[at]);
    }
    out.append(pattern, {copied, at});
    print(format_field(view.substr(at + 1, close - at - 1), arguments, next), out);
    copied = close + 1;
  }
  out.append(pattern, {copied, view.size()});
  return out;
}

}  // namespace idaten::text::jinja
