// The filters on strings and numbers.

#include <cmath>
#include <string>

#include "base/error.h"
#include "text/chat/builtins.h"
#include "text/chat/numerals.h"
#include "text/chat/operators.h"
#include "text/chat/printing.h"

namespace idaten::text::jinja {
namespace {

template <Casing casing>
Value with_case(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return change_case(to_string(subject).text(), casing);
}

Value trim(const Value& subject, const Arguments& arguments) {
  return call_string_method("strip", subject, arguments);
}

Value replace_all(const Value& subject, const Arguments& arguments) {
  const auto [old, replacement, count] = arguments.bind({{"old"}, {"new"}, {"count", None{}}});
  return replace(to_string(subject).text(), to_string(old).view(), to_string(replacement).text(),
                 as_bound(count));
}

Value string(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return to_string(subject);
}

Value safe(const Value& subject, const Arguments& arguments) {
  return {string(subject, arguments).text(), /*is_markup=*/true};
}

Value escape(const Value& subject, const Arguments& arguments) {
  const Value plain = string(subject, arguments);
  return plain.get<String>()->is_markup ? plain : Value(escape_html(plain.text()), true);
}

Value format(const Value& subject, const Arguments& arguments) {
  return format_percent(to_string(subject).text(), {arguments.positional, SequenceKind::Tuple});
}

// A number of spaces, or the string itself.
Text indentation(const Value& width) {
  return (width.is<String>() ? width : apply(Operator::Multiply, Text(" "), width)).text();
}

Value indent(const Value& subject, const Arguments& arguments) {
  const auto [width, first, blank] =
      arguments.bind({{"width", 4}, {"first", false}, {"blank", false}});
  const Text prefix = indentation(width);
  // The extra line break keeps a final one from vanishing in the split.
  Text source = subject.text();
  source.append("\n");
  Text result;
  for (const ByteRange& line : split_lines(source.view(), /*keep_ends=*/false)) {
    if (line.begin > 0) {
      result.append("\n", source.origin_at(line.begin - 1));
    }
    if (line.begin > 0 ? blank.is_true() || line.begin < line.end : first.is_true()) {
      result.append(prefix);
    }
    result.append(source, line);
  }
  return result;
}

// transformers replaces jinja2's filter, which escapes HTML, with json.dumps.
Value tojson(const Value& subject, const Arguments& arguments) {
  const auto [ascii_only, width, separators, sort_keys] = arguments.bind(
      {{"ensure_ascii", false}, {"indent", None{}}, {"separators", None{}}, {"sort_keys", false}});
  JsonStyle style{.ascii_only = ascii_only.is_true(), .sort_keys = sort_keys.is_true()};
  if (!width.is<None>()) {
    style.indent = indentation(width);
    style.item_separator = Text(",");
  }
  if (!separators.is<None>()) {
    style.item_separator = get_item(separators, 0).text();
    style.key_separator = get_item(separators, 1).text();
  }
  return to_json(subject, style);
}

Value or_default(const Value& subject, const Arguments& arguments) {
  const auto [fallback, if_false] = arguments.bind({{"default_value", Text()}, {"boolean", false}});
  return subject.is<Undefined>() || (if_false.is_true() && !subject.is_true()) ? fallback : subject;
}

template <typename Number>
std::optional<Number> parse(std::string_view text) {
  Budget::spend_characters(text.size());
  const ByteRange range = stripped(text, Side::Both);
  text = text.substr(range.begin, range.end - range.begin);
  return to_number<Number>(text.substr(text.starts_with('+') ? 1 : 0));
}

std::optional<double> as_float(const Value& value) {
  if (value.is_number() || value.is<Undefined>()) {
    return value.number();
  }
  return value.is<String>() ? parse<double>(value.view()) : std::nullopt;
}

Value to_float(const Value& subject, const Arguments& arguments) {
  const auto [fallback] = arguments.bind({{"default", 0.0}});
  const std::optional<double> number = as_float(subject);
  return number ? *number : fallback;
}

Value to_int(const Value& subject, const Arguments& arguments) {
  const auto [fallback] = arguments.bind({{"default", 0}});
  if (subject.is_integer()) {
    return subject.integer();
  }
  if (const auto exact = subject.is<String>() ? parse<int64_t>(subject.view()) : std::nullopt) {
    return *exact;
  }
  const std::optional<double> number = as_float(subject);
  if (!number || !std::isfinite(*number)) {
    return fallback;
  }
  check_overflow(std::abs(*number) >= 0x1p63);
  return static_cast<int64_t>(*number);
}

Value absolute(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return apply(Operator::Multiply, subject, std::signbit(subject.number()) ? -1 : 1);
}

Value round_number(const Value& subject, const Arguments& arguments) {
  const auto [precision, method] = arguments.bind({{"precision", 0}, {"method", Text("common")}});
  const int64_t digits = precision.integer();
  if (digits < 0 || digits > 17) {
    fail(ErrorCode::Unsupported, "rounding to {} digits is not supported", digits);
  }
  if (method.view() == "common") {
    // Printing rounds the exact binary value, as Python does and scaling would not.
    const std::string rounded = formatted("{:.{}f}", subject.number(), digits);
    Budget::spend_steps(rounded.size());
    return subject.is<double>() ? *parse<double>(rounded) : subject;
  }
  if (method.view() != "ceil" && method.view() != "floor") {
    fail(ErrorCode::InvalidArgument, "'{}' is not a way to round", method.view());
  }
  const double scale = std::pow(10.0, static_cast<double>(digits));
  const double scaled = subject.number() * scale;
  return (method.view() == "ceil" ? std::ceil(scaled) : std::floor(scaled)) / scale;
}

}  // namespace

Value call_filter(std::string_view name, const Value& subject, const Arguments& arguments) {
  static const BuiltinTable filters = {
      {"abs", absolute},
      {"capitalize", with_case<Casing::Capitalized>},
      {"d", or_default},
      {"default", or_default},
      {"e", escape},
      {"escape", escape},
      {"float", to_float},
      {"format", format},
      {"indent", indent},
      {"int", to_int},
      {"lower", with_case<Casing::Lower>},
      {"replace", replace_all},
      {"round", round_number},
      {"safe", safe},
      {"string", string},
      {"title", with_case<Casing::SpacedTitle>},
      {"tojson", tojson},
      {"trim", trim},
      {"upper", with_case<Casing::Upper>},
  };
  const Budget::Level level;  // The map filter can name itself.
  for (const BuiltinTable* table : {&filters, &sequence_filters()}) {
    if (const Builtin filter = find_in(*table, name)) {
      return filter(subject, arguments);
    }
  }
  fail(ErrorCode::Unsupported, "the filter '{}' is not supported", name);
}

}  // namespace idaten::text::jinja
