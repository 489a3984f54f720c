#include "text/chat/operators.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "text/chat/builtins.h"
#include "text/chat/printing.h"
#include "text/chat/strings.h"

namespace idaten::text::jinja {
namespace {

int64_t integer_power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (; exponent > 0; exponent /= 2) {
    Budget::spend_characters(1);
    check_overflow(exponent % 2 == 1 && __builtin_mul_overflow(result, base, &result));
    check_overflow(exponent > 1 && __builtin_mul_overflow(base, base, &base));
  }
  return result;
}

int64_t integer_arithmetic(Operator op, int64_t a, int64_t b) {
  int64_t result = 0;
  switch (op) {
    case Operator::Add:
      check_overflow(__builtin_add_overflow(a, b, &result));
      return result;
    case Operator::Subtract:
      check_overflow(__builtin_sub_overflow(a, b, &result));
      return result;
    case Operator::Multiply:
      check_overflow(__builtin_mul_overflow(a, b, &result));
      return result;
    case Operator::Power:
      return integer_power(a, b);
    default:
      break;
  }
  if (b == -1) {  // The one divisor with which the CPU's division can trap.
    return op == Operator::Modulo ? 0 : integer_arithmetic(Operator::Subtract, 0, a);
  }
  // Python rounds the quotient down, C++ towards zero.
  const bool rounded_up = a % b != 0 && (a < 0) != (b < 0);
  return op == Operator::Modulo ? a % b + (rounded_up ? b : 0) : a / b - (rounded_up ? 1 : 0);
}

double float_arithmetic(Operator op, double a, double b) {
  switch (op) {
    case Operator::Add:
      return a + b;
    case Operator::Subtract:
      return a - b;
    case Operator::Multiply:
      return a * b;
    case Operator::Divide:
      return a / b;
    case Operator::Power:
      return std::pow(a, b);
    default:
      break;
  }
  Budget::spend_steps(16);  // fmod loops over the difference of the exponents.
  const double truncated = std::fmod(a, b);
  const double rest = truncated != 0 && (a < 0) != (b < 0) ? truncated + b : truncated;
  return op == Operator::Modulo ? std::copysign(rest, b) : std::round((a - rest) / b);
}

Value arithmetic(Operator op, const Value& a, const Value& b) {
  const double left = a.number();
  const double right = b.number();
  if (right == 0 &&
      (op == Operator::Divide || op == Operator::FloorDivide || op == Operator::Modulo)) {
    fail(ErrorCode::InvalidArgument, "division by zero");
  }
  const bool is_fractional = op == Operator::Divide || (op == Operator::Power && right < 0);
  if (a.is_integer() && b.is_integer() && !is_fractional) {
    return integer_arithmetic(op, a.integer(), b.integer());
  }
  return float_arithmetic(op, left, right);
}

Value add(const Value& a, const Value& b) {
  if (a.is<String>()) {
    const bool is_markup =
        a.get<String>()->is_markup || (b.is<String>() && b.get<String>()->is_markup);
    Text sum;
    for (const Value* operand : {&a, &b}) {
      if (const Text& text = operand->text(); is_markup && !operand->get<String>()->is_markup) {
        sum.append(escape_html(text));
      } else {
        sum.append(text);
      }
    }
    return {std::move(sum), is_markup};
  }
  if (const auto* sequence = a.get<Sequence>()) {
    Values sum = sequence->items;
    sum.insert(sum.end(), b.items().begin(), b.items().end());
    return {std::move(sum), sequence->kind};
  }
  return arithmetic(Operator::Add, a, b);
}

Value repeat(const Value& part, int64_t count) {
  if (part.is<String>()) {
    Text result;
    for (int64_t i = 0; i < count && part.is_true(); ++i) {
      result.append(part.text());
    }
    return result;
  }
  Values result;
  for (int64_t i = 0; i < count && !part.items().empty(); ++i) {
    result.insert(result.end(), part.items().begin(), part.items().end());
  }
  return {std::move(result), part.get<Sequence>()->kind};
}

Value multiply(const Value& a, const Value& b) {
  if (a.is<String>() || a.is<Sequence>()) {
    return repeat(a, b.integer());
  }
  if (b.is<String>() || b.is<Sequence>()) {
    return repeat(b, a.integer());
  }
  return arithmetic(Operator::Multiply, a, b);
}

Text concatenate(const Value& a, const Value& b) {
  Text result;
  print(a, result);
  print(b, result);
  return result;
}

bool contains(const Value& container, const Value& item) {
  if (container.is<String>()) {
    return find(container.view(), item.view()) != not_found;
  }
  if (container.is<Dict>()) {
    return container.dict().find(item) != nullptr;
  }
  const Value sequence = container.iterate();
  return std::ranges::any_of(sequence.items(),
                             [&](const Value& other) { return equal(other, item); });
}

Value loop_attribute(Loop& loop, const Value& key) {
  const std::string_view name = key.view();
  if (name == "index" || name == "index0") {
    return Value::count(loop.index + (name == "index" ? 1 : 0));
  }
  if (name == "revindex" || name == "revindex0") {
    return Value::count(loop.length() - loop.index - (name == "revindex" ? 0 : 1));
  }
  if (name == "depth" || name == "depth0") {
    return name == "depth" ? 1 : 0;
  }
  if (name == "first") {
    return loop.index == 0;
  }
  if (name == "last") {
    return !loop.item(loop.index + 1);
  }
  if (name == "length") {
    return Value::count(loop.length());
  }
  if (name == "nextitem" || (name == "previtem" && loop.index > 0)) {
    return loop.item(name == "nextitem" ? loop.index + 1 : loop.index - 1)
        .value_or(Value::undefined(key));
  }
  return Value::undefined(key);
}

bool has_indices(const Value& object) {
  return object.is<String>() || (object.is<Sequence>() && object.get<Sequence>()->has_indices());
}

Text substring(const String& string, size_t first, size_t count) {
  if (string.length() == string.text.size()) {
    return string.text.slice({first, first + count});
  }
  const size_t begin = skip_characters(string.text.view(), 0, first);
  return string.text.slice({begin, skip_characters(string.text.view(), begin, count)});
}

}  // namespace

Value apply(Operator op, const Value& a, const Value& b) {
  switch (op) {
    case Operator::Add:
      return add(a, b);
    case Operator::Multiply:
      return multiply(a, b);
    case Operator::Modulo:
      return a.is<String>() ? format_percent(a.text(), b) : arithmetic(op, a, b);
    case Operator::Subtract:
    case Operator::Divide:
    case Operator::FloorDivide:
    case Operator::Power:
      return arithmetic(op, a, b);
    case Operator::Concatenate:
      return concatenate(a, b);
    case Operator::Equal:
      return equal(a, b);
    case Operator::NotEqual:
      return !equal(a, b);
    case Operator::Less:
      return std::is_lt(compare(a, b));
    case Operator::LessEqual:
      return std::is_lteq(compare(a, b));
    case Operator::Greater:
      return std::is_gt(compare(a, b));
    case Operator::GreaterEqual:
      return std::is_gteq(compare(a, b));
    case Operator::In:
      return contains(b, a);
    case Operator::NotIn:
      return !contains(b, a);
  }
  return {};
}

Value negate(const Value& value) {
  return arithmetic(Operator::Multiply, value, -1);
}

Value get_attribute(const Value& object, const Value& name) {
  if (object.is<Undefined>()) {
    object.fail_as_not("an object");
  }
  if (const Builtin method = find_method(object, name.view())) {
    return share<Function>(Function{method, object});
  }
  if (object.is<Loop>()) {
    return loop_attribute(*object.get<Loop>(), name);
  }
  const Dict* dict =
      object.is<Namespace>() ? object.get<Namespace>()->attributes : object.get<Dict>();
  const Value* found = dict != nullptr ? dict->find(name) : nullptr;
  return found != nullptr ? *found : Value::undefined(name);
}

Value get_item(const Value& object, const Value& key) {
  if (object.is<Undefined>()) {
    object.fail_as_not("an object");
  }
  if (const Value* found = object.is<Dict>() ? object.dict().find(key) : nullptr) {
    return *found;
  }
  if (has_indices(object) && key.is_integer()) {
    const auto length = static_cast<int64_t>(object.length());
    const int64_t index = key.integer() + (key.integer() < 0 ? length : 0);
    if (index >= 0 && index < length) {
      const auto at = static_cast<size_t>(index);
      return object.is<String>() ? substring(*object.get<String>(), at, 1) : object.items()[at];
    }
  }
  return key.is<String>() ? get_attribute(object, key) : Value();
}

Value get_slice(const Value& object, const Value& start, const Value& stop, const Value& step) {
  if (!has_indices(object)) {
    object.fail_as_not("a string or a list to slice");
  }
  const auto length = static_cast<int64_t>(object.length());
  const int64_t stride = step.is<None>() ? 1 : step.integer();
  const int64_t low = stride < 0 ? -1 : 0;
  const int64_t high = low + length;
  const auto resolve = [&](const Value& bound, int64_t omitted) {
    if (bound.is<None>()) {
      return omitted;
    }
    return std::clamp(bound.integer() + (bound.integer() < 0 ? length : 0), low, high);
  };
  const int64_t first = resolve(start, stride < 0 ? high : low);
  const auto count =
      static_cast<size_t>(range_length(first, resolve(stop, stride < 0 ? low : high), stride));
  if (object.is<String>() && stride == 1) {
    return substring(*object.get<String>(), static_cast<size_t>(first), count);
  }
  const Value elements = object.iterate();
  Values chosen(count);
  for (size_t i = 0; i < count; ++i) {
    chosen[i] = elements.items()[static_cast<size_t>(first + static_cast<int64_t>(i) * stride)];
  }
  if (object.is<String>()) {
    return join(chosen, Text());
  }
  return {std::move(chosen), object.get<Sequence>()->kind};
}

void check_overflow(bool has_overflowed) {
  if (has_overflowed) {
    fail(ErrorCode::Unsupported, "integers beyond 64 bits are not supported");
  }
}

uint64_t range_length(int64_t start, int64_t stop, int64_t step) {
  if (step == 0) {
    fail(ErrorCode::InvalidArgument, "the step of a range or a slice is zero");
  }
  if (step > 0 ? start >= stop : start <= stop) {
    return 0;
  }
  // Unsigned arithmetic holds the distance between any two int64_t.
  const auto distance = [](int64_t a, int64_t b) {
    return static_cast<uint64_t>(std::max(a, b)) - static_cast<uint64_t>(std::min(a, b));
  };
  return (distance(start, stop) - 1) / distance(step, 0) + 1;
}

}  // namespace idaten::text::jinja
