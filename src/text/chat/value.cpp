#include "text/chat/value.h"

#include <algorithm>
#include <array>
#include <limits>

#include "base/error.h"
#include "text/chat/strings.h"

namespace idaten::text::jinja {
namespace {

constexpr size_t max_unindexed_entries = 12;

bool is_key(const Value& value) {
  return value.is<String>() || value.is_number() || value.is<None>();
}

bool equal_dicts(const Dict& a, const Dict& b) {
  return a.size() == b.size() && std::ranges::all_of(a, [&](const Dict::Entry& entry) {
           const Value* other = b.find(entry.key);
           return other != nullptr && equal(entry.value, *other);
         });
}

bool are_sequences_of_one_kind(const Value& a, const Value& b) {
  return a.is<Sequence>() && b.is<Sequence>() && a.get<Sequence>()->kind == b.get<Sequence>()->kind;
}

}  // namespace

size_t checked_depth(size_t depth) {
  if (depth > limits::value_depth) {
    fail(ErrorCode::InvalidArgument, "a value is nested deeper than the limit of {} levels",
         limits::value_depth);
  }
  return depth;
}

size_t String::length() const {
  if (length_ == 0) {
    length_ = count_characters(text.view());
  }
  return length_;
}

Value::Value(Text text, bool is_markup) : data_(share<String>(std::move(text), is_markup)) {}

Value::Value(Values items, SequenceKind kind) {
  Budget::spend_characters(items.size());
  size_t deepest = 0;
  for (const Value& item : items) {
    deepest = std::max(deepest, item.depth());
  }
  data_ = share<Sequence>(Sequence{std::move(items), kind, checked_depth(deepest + 1)});
}

Value::Value(Dict dict) {
  checked_depth(dict.depth());
  data_ = share<Dict>(std::move(dict));
}

Value Value::undefined(const Value& key) {
  const auto* name = std::get_if<std::shared_ptr<const String>>(&key.data_);
  return Undefined{name != nullptr ? *name : nullptr};
}

bool Value::is_true() const {
  if (is_number()) {
    return number() != 0;
  }
  if (const auto* string = get<String>()) {
    return !string->text.empty();
  }
  if (const auto* sequence = get<Sequence>()) {
    return sequence->kind == SequenceKind::Generator || !sequence->items.empty();
  }
  return is<Dict>() ? !dict().empty() : !is<Undefined>() && !is<None>();
}

int64_t Value::integer() const {
  if (!is_integer()) {
    fail_as_not("an integer");
  }
  return is<bool>() ? int64_t{*get<bool>()} : *get<int64_t>();
}

double Value::number() const {
  if (!is_number()) {
    fail_as_not("a number");
  }
  if (is_integer()) {
    return static_cast<double>(integer());
  }
  return is<double>() ? *get<double>() : static_cast<double>(*get<uint64_t>());
}

const Text& Value::text() const {
  if (!is<String>()) {
    fail_as_not("a string");
  }
  return get<String>()->text;
}

const Dict& Value::dict() const {
  if (!is<Dict>()) {
    fail_as_not("a mapping");
  }
  return *get<Dict>();
}

const Values& Value::items() const {
  if (!is<Sequence>()) {
    fail_as_not("a list");
  }
  return get<Sequence>()->items;
}

size_t Value::length() const {
  if (is<String>()) {
    return get<String>()->length();
  }
  if (is<Sequence>() && get<Sequence>()->kind != SequenceKind::Generator) {
    return items().size();
  }
  if (is<Dict>()) {
    return dict().size();
  }
  if (!is<Undefined>()) {
    fail_as_not("a value with a length");
  }
  return 0;
}

Value Value::iterate() const {
  if (is<Sequence>()) {
    return *this;
  }
  Values elements;
  if (is<Dict>()) {
    for (const Dict::Entry& entry : dict()) {
      elements.push_back(entry.key);
    }
  } else if (is<String>()) {
    for (size_t offset = 0; offset < text().size();) {
      const size_t next = skip_characters(view(), offset, 1);
      elements.emplace_back(text().slice({offset, next}));
      offset = next;
    }
  } else if (!is<Undefined>()) {
    fail_as_not("an iterable");
  }
  return elements;
}

size_t Value::depth() const {
  if (is<Sequence>()) {
    return get<Sequence>()->depth;
  }
  if (is<Function>()) {
    return get<Function>()->subject.depth() + 1;
  }
  if (is<Loop>()) {
    return get<Loop>()->depth();
  }
  return is<Dict>() ? dict().depth() : 0;
}

std::string_view Value::type_name() const {
  // In the order of SequenceKind, and of the variant.
  static constexpr std::array sequences = {"list", "tuple", "range", "dict view", "generator"};
  static constexpr std::array types = {"undefined", "none",     "bool",     "int",  "int",
                                       "float",     "str",      "sequence", "dict", "namespace",
                                       "function",  "function", "macro",    "loop"};
  static_assert(types.size() == std::variant_size_v<decltype(data_)>);
  return is<Sequence>() ? sequences[static_cast<size_t>(get<Sequence>()->kind)]
                        : types[data_.index()];
}

void Value::fail_as_not(std::string_view expected) const {
  if (is<Undefined>() && get<Undefined>()->name) {
    fail(ErrorCode::InvalidArgument, "'{}' is undefined", get<Undefined>()->name->text.view());
  }
  fail(ErrorCode::InvalidArgument, "expected {}, found {}", expected, type_name());
}

bool equal(const Value& a, const Value& b) {
  Budget::spend_characters(1);
  if (a.is<String>() && b.is<String>()) {
    return a.text().size() == b.text().size() && std::is_eq(compare(a, b));
  }
  if (a.is_number() && b.is_number()) {
    return std::is_eq(compare(a, b));
  }
  if (are_sequences_of_one_kind(a, b)) {
    return std::ranges::equal(a.items(), b.items(), equal);
  }
  if (a.is<Dict>() && b.is<Dict>()) {
    return equal_dicts(a.dict(), b.dict());
  }
  if (a.is<Namespace>() && b.is<Namespace>()) {
    return a.get<Namespace>()->attributes == b.get<Namespace>()->attributes;
  }
  return (a.is<None>() && b.is<None>()) || (a.is<Undefined>() && b.is<Undefined>());
}

std::partial_ordering compare(const Value& a, const Value& b) {
  Budget::spend_characters(1);
  if (a.is<String>() && b.is<String>()) {
    // UTF-8 sorts by byte as it does by code point.
    Budget::spend_bytes(std::min(a.text().size(), b.text().size()));
    return a.view() <=> b.view();
  }
  if (a.is_integer() && b.is_integer()) {
    return a.integer() <=> b.integer();
  }
  if (are_sequences_of_one_kind(a, b)) {
    const auto [left, right] = std::ranges::mismatch(a.items(), b.items(), equal);
    const bool is_prefix = left == a.items().end() || right == b.items().end();
    return is_prefix ? a.items().size() <=> b.items().size() : compare(*left, *right);
  }
  if (!a.is_number()) {
    (b.is<Undefined>() ? b : a).fail_as_not(formatted("a value to order with {}", b.type_name()));
  }
  return a.number() <=> b.number();
}

bool Dict::KeyOrder::operator()(const Value& a, const Value& b) const {
  const auto rank = [](const Value& key) { return key.is<String>() ? 2 : int{key.is_number()}; };
  return rank(a) != rank(b) ? rank(a) < rank(b) : !a.is<None>() && std::is_lt(compare(a, b));
}

std::optional<size_t> Dict::position(const Value& key) const {
  if (index_.empty()) {
    const Entry* entry =
        std::ranges::find_if(*this, [&](const Entry& other) { return equal(other.key, key); });
    return entry != end() ? std::optional<size_t>(entry - begin()) : std::nullopt;
  }
  const auto entry = is_key(key) ? index_.find(key) : index_.end();
  return entry != index_.end() ? std::optional(entry->second) : std::nullopt;
}

const Value* Dict::find(const Value& key) const {
  const std::optional<size_t> found = position(key);
  return found ? &entries_[*found].value : nullptr;
}

void Dict::set(const Value& key, Value value) {
  if (!is_key(key)) {
    key.fail_as_not("a string, a number or none as a key");
  }
  depth_ = std::max(depth_, value.depth() + 1);
  if (const std::optional<size_t> found = position(key)) {
    entries_[*found].value = std::move(value);
    return;
  }
  entries_.push_back({key, std::move(value)});
  if (size() > max_unindexed_entries) {
    for (size_t i = index_.empty() ? 0 : size() - 1; i < size(); ++i) {
      index_.emplace(entries_[i].key, i);
    }
  }
}

void Dict::clear() {
  entries_.clear();
  index_.clear();
  depth_ = 1;
}

Loop::Loop(Value sequence, Condition condition)
    : sequence_(std::move(sequence)),
      condition_(std::move(condition)),
      is_filtered_(condition_ != nullptr) {}

std::optional<Value> Loop::item(size_t position) {
  const Values& all = sequence_.items();
  while (condition_ && passed_.size() <= position && tested_ < all.size()) {
    if (const Value& candidate = all[tested_++]; condition_(candidate)) {
      passed_.push_back(candidate);
    }
  }
  const Values& visited = is_filtered_ ? passed_ : all;
  return position < visited.size() ? std::optional(visited[position]) : std::nullopt;
}

size_t Loop::length() {
  item(std::numeric_limits<size_t>::max());
  return is_filtered_ ? passed_.size() : sequence_.items().size();
}

void Loop::finish() {
  condition_ = nullptr;
}

}  // namespace idaten::text::jinja
