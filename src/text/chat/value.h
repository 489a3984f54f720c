// The values that a template computes with: Python's, as far as jinja2's sandbox shows them.
#pragma once

#include <atomic>
#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <variant>

#include "text/chat/marked_text.h"

namespace idaten::text::jinja {

class Value;
class Dict;
class Loop;
struct Arguments;
struct Function;
struct Macro;
struct Sequence;

using Values = Vector<Value>;

// A filter, test, method or global function. The last kind has no subject.
using Builtin = Value (*)(const Value& subject, const Arguments& arguments);

struct String {
  String(Text contents, bool markup) : text(std::move(contents)), is_markup(markup) {}

  // In characters. It is cached because a template may ask once for every message.
  size_t length() const;

  Text text;
  bool is_markup;  // From the safe or escape filter: `+` escapes the other operand.

 private:
  mutable std::atomic<size_t> length_ = 0;
};

struct Undefined {
  std::shared_ptr<const String> name;  // What was asked for, if it had a name.
};

struct None {};

// The one mutable value. The interpreter owns its attributes, so a cycle of them cannot leak.
struct Namespace {
  Dict* attributes;
};

struct NamespaceConstructor {};

enum class SequenceKind {
  List,
  Tuple,
  Range,
  View,       // From dict.items(): it has a length but no indices.
  Generator,  // From map or select: it has neither, and is true even when empty.
};

// Cheap to copy: the contents are shared, and apart from a namespace or a loop never change.
class Value {
 public:
  Value() = default;
  template <typename T>
    requires std::is_arithmetic_v<T> || std::same_as<T, Undefined> || std::same_as<T, None> ||
             std::same_as<T, Namespace> || std::same_as<T, NamespaceConstructor>
  Value(T scalar) : data_(std::move(scalar)) {}
  template <typename T>
  Value(std::shared_ptr<T> object) : data_(std::move(object)) {}
  Value(Text text, bool is_markup = false);
  Value(Values items, SequenceKind kind = SequenceKind::List);
  Value(Dict dict);

  // The result of looking for `key` in vain.
  static Value undefined(const Value& key);
  static Value count(size_t number) { return static_cast<int64_t>(number); }

  // The contents if they are a T, else null.
  template <typename T>
  auto* get() const {
    if constexpr (std::same_as<T, Loop>) {
      return pointee<Loop>();
    } else if constexpr (is_shared<T>) {
      return pointee<const T>();
    } else {
      return std::get_if<T>(&data_);
    }
  }

  template <typename T>
  bool is() const {
    return get<T>() != nullptr;
  }

  // As in Python, a bool is an integer and an integer is a number.
  bool is_integer() const { return is<int64_t>() || is<bool>(); }
  bool is_number() const { return is_integer() || is<uint64_t>() || is<double>(); }
  bool is_true() const;

  // These throw if the value is of another type.
  int64_t integer() const;
  double number() const;
  const Text& text() const;
  std::string_view view() const { return text().view(); }
  const Dict& dict() const;
  size_t length() const;

  // What a for loop visits, as a Sequence.
  Value iterate() const;
  const Values& items() const;

  // How many containers deep the value is. Bounding this bounds every recursion over values.
  size_t depth() const;

  std::string_view type_name() const;
  [[noreturn]] void fail_as_not(std::string_view expected) const;

 private:
  template <typename T>
  static constexpr bool is_shared =
      std::same_as<T, String> || std::same_as<T, Sequence> || std::same_as<T, Dict> ||
      std::same_as<T, Function> || std::same_as<T, Macro>;

  template <typename T>
  T* pointee() const {
    const auto* pointer = std::get_if<std::shared_ptr<T>>(&data_);
    return pointer != nullptr ? pointer->get() : nullptr;
  }

  // uint64_t holds the JSON integers beyond int64_t, which print exactly and compute as floats.
  std::variant<Undefined, None, bool, int64_t, uint64_t, double, std::shared_ptr<const String>,
               std::shared_ptr<const Sequence>, std::shared_ptr<const Dict>, Namespace,
               NamespaceConstructor, std::shared_ptr<const Function>, std::shared_ptr<const Macro>,
               std::shared_ptr<Loop>>
      data_;
};

// Throws if `depth` is more than a value may have.
size_t checked_depth(size_t depth);

// Python's `==`, and its ordering, which throws for types that have none.
bool equal(const Value& a, const Value& b);
std::partial_ordering compare(const Value& a, const Value& b);

struct Sequence {
  bool has_indices() const { return kind != SequenceKind::View && kind != SequenceKind::Generator; }

  Values items;
  SequenceKind kind;
  size_t depth;
};

// Keeps the order of insertion. Keys are strings, numbers or none.
class Dict {
 public:
  struct Entry {
    Value key;
    Value value;
  };

  const Value* find(const Value& key) const;
  void set(const Value& key, Value value);
  void clear();

  size_t size() const { return entries_.size(); }
  bool empty() const { return entries_.empty(); }
  const Entry* begin() const { return entries_.data(); }
  const Entry* end() const { return entries_.data() + entries_.size(); }
  size_t depth() const { return depth_; }

 private:
  struct KeyOrder {
    bool operator()(const Value& a, const Value& b) const;
  };

  std::optional<size_t> position(const Value& key) const;

  Vector<Entry> entries_;
  // Only large dicts have an index. It is a tree, so no choice of keys makes it slow.
  std::map<Value, size_t, KeyOrder, Metered<std::pair<const Value, size_t>>> index_;
  size_t depth_ = 1;
};

// A global function, or a method with its subject.
struct Function {
  Builtin builtin;
  Value subject;
};

// The state of a for loop, which its body sees as `loop`. As in jinja2, the loop's condition is
// tested as late as possible, so that it sees what earlier iterations put in a namespace.
class Loop {
 public:
  using Condition = std::function<bool(const Value&)>;

  Loop(Value sequence, Condition condition);

  // Item number `position` among those that pass the condition, if there are that many.
  std::optional<Value> item(size_t position);
  size_t length();
  size_t depth() const { return sequence_.depth() + 1; }

  // Drops the condition, whose variables end with the statement. The object may live on.
  void finish();

  size_t index = 0;

 private:
  Value sequence_;
  Condition condition_;
  bool is_filtered_;
  size_t tested_ = 0;
  Values passed_;
};

}  // namespace idaten::text::jinja
