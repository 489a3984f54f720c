// The methods of strings, dicts, lists and loops that leave their subject unchanged.

#include <algorithm>

#include "base/error.h"
#include "text/chat/builtins.h"
#include "text/chat/operators.h"
#include "text/chat/printing.h"

namespace idaten::text::jinja {
namespace {

std::optional<std::string_view> optional_view(const Value& value) {
  return value.is<None>() ? std::nullopt : std::optional(value.view());
}

Values slices(const Text& text, const Vector<ByteRange>& ranges) {
  Values pieces;
  pieces.reserve(ranges.size());
  for (const ByteRange& range : ranges) {
    pieces.emplace_back(text.slice(range));
  }
  return pieces;
}

template <Side side>
Value strip(const Value& self, const Arguments& arguments) {
  const auto [characters] = arguments.bind({{"chars", None{}}});
  return self.text().slice(stripped(self.view(), side, optional_view(characters)));
}

template <Side side>
Value split_string(const Value& self, const Arguments& arguments) {
  const auto [separator, cuts] = arguments.bind({{"sep", None{}}, {"maxsplit", -1}});
  return slices(self.text(), split(self.view(), optional_view(separator), as_bound(cuts), side));
}

Value splitlines(const Value& self, const Arguments& arguments) {
  const auto [keep_ends] = arguments.bind({{"keepends", false}});
  return slices(self.text(), split_lines(self.view(), keep_ends.is_true()));
}

template <Side side>
Value partition(const Value& self, const Arguments& arguments) {
  const auto [separator] = arguments.bind({{"sep"}});
  Vector<ByteRange> parts = split(self.view(), separator.view(), 1, side);
  if (parts.size() == 2) {
    parts.insert(parts.begin() + 1, {parts[0].end, parts[1].begin});
  } else {
    parts.insert(side == Side::Left ? parts.end() : parts.begin(), 2, {0, 0});
  }
  return {slices(self.text(), parts), SequenceKind::Tuple};
}

bool has_on(std::string_view text, std::string_view affix, Side side) {
  Budget::spend_characters(1);
  Budget::spend_bytes(affix.size());
  return side == Side::Left ? text.starts_with(affix) : text.ends_with(affix);
}

template <Side side>
Value has_affix(const Value& self, const Arguments& arguments) {
  const auto [affix] = arguments.bind({{"affix"}});
  const auto matches = [&](const Value& one) { return has_on(self.view(), one.view(), side); };
  return affix.is<Sequence>() ? std::ranges::any_of(affix.items(), matches) : matches(affix);
}

template <Side side>
Value remove_affix(const Value& self, const Arguments& arguments) {
  const auto [affix] = arguments.bind({{"affix"}});
  const size_t cut = has_on(self.view(), affix.view(), side) ? affix.text().size() : 0;
  const size_t size = self.text().size();
  return self.text().slice(side == Side::Left ? ByteRange{cut, size} : ByteRange{0, size - cut});
}

template <Side side>
Value find_substring(const Value& self, const Arguments& arguments) {
  const auto [needle, start, end] = arguments.bind({{"sub"}, {"start", 0}, {"end", None{}}});
  const Value window = get_slice(self, start, end, None{});
  const auto length = static_cast<int64_t>(self.length());
  const int64_t from = start.is<None>() ? 0 : start.integer();
  const int64_t first = std::max<int64_t>(from + (from < 0 ? length : 0), 0);
  const size_t offset = find(window.view(), needle.view(), side);
  if (offset == not_found || first > length) {
    return -1;
  }
  return first + static_cast<int64_t>(count_characters(window.view().substr(0, offset)));
}

template <Side side>
Value index_substring(const Value& self, const Arguments& arguments) {
  Value index = find_substring<side>(self, arguments);
  if (index.integer() < 0) {
    fail(ErrorCode::InvalidArgument, "index() does not find the substring");
  }
  return index;
}

Value count_substrings(const Value& self, const Arguments& arguments) {
  const auto [needle] = arguments.bind({{"sub"}});
  if (needle.text().empty()) {
    return Value::count(self.length() + 1);
  }
  return Value::count(split(self.view(), needle.view(), as_bound(None{})).size() - 1);
}

Value replace_substrings(const Value& self, const Arguments& arguments) {
  const auto [old, replacement, count] = arguments.bind({{"old"}, {"new"}, {"count", -1}});
  return replace(self.text(), old.view(), replacement.text(), as_bound(count));
}

Value join_strings(const Value& self, const Arguments& arguments) {
  const Value parts = arguments.bind({{"iterable"}})[0].iterate();
  for (const Value& part : parts.items()) {
    if (!part.is<String>()) {
      part.fail_as_not("a string to join");
    }
  }
  return join(parts.items(), self.text());
}

Value format_method(const Value& self, const Arguments& arguments) {
  return format_braces(self.text(), arguments);
}

template <Casing casing>
Value case_method(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return change_case(self.text(), casing);
}

size_t count_if(std::string_view text, bool (*predicate)(int32_t)) {
  size_t count = 0;
  for (size_t offset = 0; offset < text.size();) {
    const Character character = character_at(text, offset);
    count += predicate(character.code) ? 1 : 0;
    offset += character.size;
  }
  return count;
}

template <bool (*... classes)(int32_t)>
Value consists_of(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return self.is_true() && (count_if(self.view(), classes) + ...) == self.length();
}

template <bool (*wanted)(int32_t), bool (*other)(int32_t)>
Value has_one_case(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return count_if(self.view(), wanted) > 0 && count_if(self.view(), other) == 0;
}

const BuiltinTable& string_methods() {
  static const BuiltinTable table = {
      {"capitalize", case_method<Casing::Capitalized>},
      {"count", count_substrings},
      {"endswith", has_affix<Side::Right>},
      {"find", find_substring<Side::Left>},
      {"format", format_method},
      {"index", index_substring<Side::Left>},
      {"isalnum", consists_of<is_letter, is_digit>},
      {"isalpha", consists_of<is_letter>},
      {"isdigit", consists_of<is_digit>},
      {"islower", has_one_case<is_lower, is_upper>},
      {"isspace", consists_of<is_space>},
      {"isupper", has_one_case<is_upper, is_lower>},
      {"join", join_strings},
      {"lower", case_method<Casing::Lower>},
      {"lstrip", strip<Side::Left>},
      {"partition", partition<Side::Left>},
      {"removeprefix", remove_affix<Side::Left>},
      {"removesuffix", remove_affix<Side::Right>},
      {"replace", replace_substrings},
      {"rfind", find_substring<Side::Right>},
      {"rindex", index_substring<Side::Right>},
      {"rpartition", partition<Side::Right>},
      {"rsplit", split_string<Side::Right>},
      {"rstrip", strip<Side::Right>},
      {"split", split_string<Side::Left>},
      {"splitlines", splitlines},
      {"startswith", has_affix<Side::Left>},
      {"strip", strip<Side::Both>},
      {"title", case_method<Casing::Title>},
      {"upper", case_method<Casing::Upper>},
  };
  return table;
}

Value copy(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return self;
}

Value get(const Value& self, const Arguments& arguments) {
  const auto [key, fallback] = arguments.bind({{"key"}, {"default", None{}}});
  const Value* found = self.dict().find(key);
  return found != nullptr ? *found : fallback;
}

Value items(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  return {pairs_of(self.dict()), SequenceKind::View};
}

template <Value Dict::Entry::* member>
Value column(const Value& self, const Arguments& arguments) {
  arguments.expect_none();
  Values values;
  for (const Dict::Entry& entry : self.dict()) {
    values.push_back(entry.*member);
  }
  return {std::move(values), SequenceKind::View};
}

Value count_items(const Value& self, const Arguments& arguments) {
  const Value wanted = arguments.bind({{"value"}})[0];
  const auto matches = [&](const Value& item) { return equal(item, wanted); };
  return static_cast<int64_t>(std::ranges::count_if(self.items(), matches));
}

Value index_item(const Value& self, const Arguments& arguments) {
  const auto [wanted] = arguments.bind({{"value"}});
  for (size_t i = 0; i < self.items().size(); ++i) {
    if (equal(self.items()[i], wanted)) {
      return Value::count(i);
    }
  }
  fail(ErrorCode::InvalidArgument, "index() does not find the item");
}

Value cycle(const Value& self, const Arguments& arguments) {
  if (arguments.positional.empty()) {
    fail(ErrorCode::InvalidArgument, "loop.cycle() has nothing to cycle through");
  }
  return arguments.positional[self.get<Loop>()->index % arguments.positional.size()];
}

}  // namespace

Builtin find_method(const Value& subject, std::string_view name) {
  static const BuiltinTable dict_methods = {
      {"copy", copy},
      {"get", get},
      {"items", items},
      {"keys", column<&Dict::Entry::key>},
      {"values", column<&Dict::Entry::value>},
  };
  static const BuiltinTable list_methods = {
      {"copy", copy},
      {"count", count_items},
      {"index", index_item},
  };
  if (subject.is<String>()) {
    return find_in(string_methods(), name);
  }
  if (subject.is<Dict>()) {
    return find_in(dict_methods, name);
  }
  if (subject.is<Sequence>()) {
    return find_in(list_methods, name);
  }
  return subject.is<Loop>() && name == "cycle" ? cycle : nullptr;
}

Value call_string_method(std::string_view name, const Value& subject, const Arguments& arguments) {
  return string_methods().at(name)(to_string(subject), arguments);
}

Values pairs_of(const Dict& dict) {
  Values pairs;
  for (const auto& [key, value] : dict) {
    pairs.emplace_back(Values{key, value}, SequenceKind::Tuple);
  }
  return pairs;
}

}  // namespace idaten::text::jinja
