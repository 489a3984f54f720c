// Python's binary operators, and jinja2's rules for `a.b`, `a[b]` and `a[b:c:d]`.
#pragma once

#include "text/chat/value.h"

namespace idaten::text::jinja {

enum class Operator {
  Add,
  Subtract,
  Multiply,
  Divide,
  FloorDivide,
  Modulo,
  Power,
  Concatenate,
  Equal,
  NotEqual,
  Less,
  LessEqual,
  Greater,
  GreaterEqual,
  In,
  NotIn,
};

Value apply(Operator op, const Value& a, const Value& b);
Value negate(const Value& value);

// `a.b` prefers a method to a key and `a[b]` a key to a method. Either gives an undefined value if
// there is neither, but throws if `object` itself is undefined.
Value get_attribute(const Value& object, const Value& name);
Value get_item(const Value& object, const Value& key);

// An omitted bound is none.
Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step);

// Python's integers never overflow, so here doing so is Unsupported.
void check_overflow(bool has_overflowed);

// The number of elements in Python's range(start, stop, step).
uint64_t range_length(int64_t start, int64_t stop, int64_t step);

}  // namespace idaten::text::jinja
