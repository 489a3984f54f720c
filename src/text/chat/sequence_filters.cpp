// The filters on lists and dicts.

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "base/numerals.h"
#include "text/chat/builtins.h"
#include "text/chat/operators.h"
#include "text/chat/printing.h"

namespace idaten::text::jinja {
namespace {

// Follows a path such as "function.name" or "calls.0"; none is the item itself.
Value follow(Value item, const Value& path, const Value& fallback = None{}) {
  const auto descend = [&](const Value& key) {
    const Value found = get_item(item, key);
    return found.is<Undefined>() && !fallback.is<None>() ? fallback : found;
  };
  if (!path.is<String>()) {
    return path.is<None>() ? item : descend(path);
  }
  Budget::spend_characters(path.text().size());
  for (const ByteRange& part : split(path.view(), ".", as_bound(None{}))) {
    const auto index =
        parse_whole_number<uint32_t>(path.view().substr(part.begin, part.end - part.begin));
    item = descend(index ? Value::count(*index) : path.text().slice(part));
  }
  return item;
}

Values follow_each(const Value& iterable, const Value& path, const Value& fallback = None{}) {
  Values values = iterable.iterate().items();
  for (Value& value : values) {
    value = follow(value, path, fallback);
  }
  return values;
}

struct Keyed {
  Value key;
  Value item;
};

// Equal keys need no order, so jinja2 sorts by an attribute that every item lacks.
bool has_smaller_key(const Keyed& a, const Keyed& b) {
  return !equal(a.key, b.key) && std::is_lt(compare(a.key, b.key));
}

bool has_larger_key(const Keyed& a, const Keyed& b) {
  return has_smaller_key(b, a);
}

Vector<Keyed> with_keys(const Value& iterable, const Value& path, const Value& case_sensitive) {
  const Value sequence = iterable.iterate();
  Vector<Keyed> keyed;
  for (const Value& item : sequence.items()) {
    const Value key = follow(item, path);
    const bool folds = key.is<String>() && !case_sensitive.is_true();
    keyed.push_back({folds ? change_case(key.text(), Casing::Lower) : key, item});
  }
  return keyed;
}

Values sorted(Vector<Keyed> keyed, const Value& is_reversed) {
  Budget::spend_steps(keyed.size() * std::bit_width(keyed.size()));
  std::ranges::stable_sort(keyed, is_reversed.is_true() ? has_larger_key : has_smaller_key);
  Values items(keyed.size());
  std::ranges::transform(keyed, items.begin(), &Keyed::item);
  return items;
}

Value sort(const Value& subject, const Arguments& arguments) {
  const auto [is_reversed, case_sensitive, path] =
      arguments.bind({{"reverse", false}, {"case_sensitive", false}, {"attribute", None{}}});
  if (path.is<String>() && find(path.view(), ",") != not_found) {
    fail(ErrorCode::Unsupported, "sorting by several attributes is not supported");
  }
  return sorted(with_keys(subject, path, case_sensitive), is_reversed);
}

Value dictsort(const Value& subject, const Arguments& arguments) {
  const auto [case_sensitive, by, is_reversed] =
      arguments.bind({{"case_sensitive", false}, {"by", Text("key")}, {"reverse", false}});
  const int column = by.view() == "value" ? 1 : 0;
  return sorted(with_keys(pairs_of(subject.dict()), column, case_sensitive), is_reversed);
}

Vector<Keyed> with_keys(const Value& iterable, const Arguments& arguments) {
  const auto [case_sensitive, path] =
      arguments.bind({{"case_sensitive", false}, {"attribute", None{}}});
  return with_keys(iterable, path, case_sensitive);
}

template <bool (*precedes)(const Keyed&, const Keyed&)>
Value extreme(const Value& subject, const Arguments& arguments) {
  const Vector<Keyed> keyed = with_keys(subject, arguments);
  return keyed.empty() ? Value() : std::ranges::min_element(keyed, precedes)->item;
}

Value unique(const Value& subject, const Arguments& arguments) {
  Dict seen;
  Values kept;
  for (const auto& [key, item] : with_keys(subject, arguments)) {
    if (seen.find(key) == nullptr) {
      seen.set(key, None{});
      kept.push_back(item);
    }
  }
  return {std::move(kept), SequenceKind::Generator};
}

Value length(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return Value::count(subject.length());
}

template <Side side>
Value end_item(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  const Value sequence = subject.iterate();
  if (sequence.items().empty()) {
    return {};
  }
  return side == Side::Left ? sequence.items().front() : sequence.items().back();
}

Value list(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return subject.iterate().items();
}

Value items_filter(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return {subject.is<Undefined>() ? Values() : pairs_of(subject.dict()), SequenceKind::Generator};
}

Value reverse(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  Values reversed = subject.iterate().items();
  std::ranges::reverse(reversed);
  if (subject.is<String>()) {
    return join(reversed, Text());
  }
  // Python cannot walk a generator backwards, so jinja2 makes a list of it.
  const bool is_generator =
      subject.is<Sequence>() && subject.get<Sequence>()->kind == SequenceKind::Generator;
  return {std::move(reversed), is_generator ? SequenceKind::List : SequenceKind::Generator};
}

Value join_items(const Value& subject, const Arguments& arguments) {
  const auto [separator, path] = arguments.bind({{"d", Text()}, {"attribute", None{}}});
  return join(follow_each(subject, path), to_string(separator).text());
}

Value sum(const Value& subject, const Arguments& arguments) {
  auto [path, total] = arguments.bind({{"attribute", None{}}, {"start", 0}});
  for (const Value& term : follow_each(subject, path)) {
    total = apply(Operator::Add, total, term);
  }
  return total;
}

// map and select take any false value, none included, for an empty list.
Value or_empty(const Value& subject) {
  return subject.is_true() ? subject.iterate() : Values();
}

Value map(const Value& subject, const Arguments& arguments) {
  if (arguments.positional.empty()) {
    const auto [path, fallback] = arguments.bind({{"attribute"}, {"default", None{}}});
    return {follow_each(or_empty(subject), path, fallback), SequenceKind::Generator};
  }
  Arguments rest = arguments;
  const Value filter = rest.shift();
  Values results = or_empty(subject).items();
  for (Value& item : results) {
    item = call_filter(filter.view(), item, rest);
  }
  return {std::move(results), SequenceKind::Generator};
}

enum class Verdict { Select, Reject };
enum class Judged { Item, Attribute };

template <Verdict verdict, Judged judged>
Value choose(const Value& subject, const Arguments& arguments) {
  Arguments rest = arguments;
  const Value path = judged == Judged::Attribute ? rest.shift() : None{};
  const Value test = rest.positional.empty() ? None{} : rest.shift();
  const Value sequence = or_empty(subject);
  Values kept;
  for (const Value& item : sequence.items()) {
    Budget::spend_steps(1);
    const Value tested = follow(item, path);
    const bool passes = test.is<None>() ? tested.is_true() : call_test(test.view(), tested, rest);
    if (passes == (verdict == Verdict::Select)) {
      kept.push_back(item);
    }
  }
  return {std::move(kept), SequenceKind::Generator};
}

}  // namespace

const BuiltinTable& sequence_filters() {
  static const BuiltinTable table = {
      {"count", length},
      {"dictsort", dictsort},
      {"first", end_item<Side::Left>},
      {"items", items_filter},
      {"join", join_items},
      {"last", end_item<Side::Right>},
      {"length", length},
      {"list", list},
      {"map", map},
      {"max", extreme<has_larger_key>},
      {"min", extreme<has_smaller_key>},
      {"reject", choose<Verdict::Reject, Judged::Item>},
      {"rejectattr", choose<Verdict::Reject, Judged::Attribute>},
      {"reverse", reverse},
      {"select", choose<Verdict::Select, Judged::Item>},
      {"selectattr", choose<Verdict::Select, Judged::Attribute>},
      {"sort", sort},
      {"sum", sum},
      {"unique", unique},
  };
  return table;
}

}  // namespace idaten::text::jinja
