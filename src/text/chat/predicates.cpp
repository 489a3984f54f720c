// What Jinja calls tests: the predicates that follow `is`.

#include "base/error.h"
#include "text/chat/builtins.h"
#include "text/chat/operators.h"

namespace idaten::text::jinja {
namespace {

template <typename... Types>
Value is_one_of(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return (subject.is<Types>() || ...);
}

Value is_defined(const Value& subject, const Arguments& arguments) {
  return !is_one_of<Undefined>(subject, arguments).is_true();
}

template <bool truth>
Value is_exactly(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return subject.is<bool>() && subject.is_true() == truth;
}

// To jinja2 a sequence is whatever has a length and takes a subscript, a dict included.
Value is_sequence(const Value& subject, const Arguments& arguments) {
  return is_one_of<String, Dict, Undefined>(subject, arguments).is_true() ||
         (subject.is<Sequence>() && subject.get<Sequence>()->has_indices());
}

template <Operator op>
Value is_related(const Value& subject, const Arguments& arguments) {
  return apply(op, subject, arguments.bind({{"other"}})[0]);
}

Value is_same(const Value& subject, const Arguments& arguments) {
  const auto [other] = arguments.bind({{"other"}});
  if (!other.is<bool>() && !other.is<None>()) {
    fail(ErrorCode::Unsupported, "the test 'sameas' is not supported for {}", other.type_name());
  }
  return subject.is<bool>() == other.is<bool>() && equal(subject, other);
}

Value is_divisible(const Value& subject, const Arguments& arguments) {
  return equal(apply(Operator::Modulo, subject, arguments.bind({{"num"}})[0]), 0);
}

template <int remainder>
Value has_parity(const Value& subject, const Arguments& arguments) {
  arguments.expect_none();
  return equal(apply(Operator::Modulo, subject, 2), remainder);
}

Value is_lowercase(const Value& subject, const Arguments& arguments) {
  return call_string_method("islower", subject, arguments);
}

Value is_uppercase(const Value& subject, const Arguments& arguments) {
  return call_string_method("isupper", subject, arguments);
}

}  // namespace

bool call_test(std::string_view name, const Value& subject, const Arguments& arguments) {
  static const BuiltinTable tests = {
      {"!=", is_related<Operator::NotEqual>},
      {"<", is_related<Operator::Less>},
      {"<=", is_related<Operator::LessEqual>},
      {"==", is_related<Operator::Equal>},
      {">", is_related<Operator::Greater>},
      {">=", is_related<Operator::GreaterEqual>},
      {"boolean", is_one_of<bool>},
      {"callable", is_one_of<Function, Macro, NamespaceConstructor, Loop, Undefined>},
      {"defined", is_defined},
      {"divisibleby", is_divisible},
      {"eq", is_related<Operator::Equal>},
      {"equalto", is_related<Operator::Equal>},
      {"even", has_parity<0>},
      {"false", is_exactly<false>},
      {"float", is_one_of<double>},
      {"ge", is_related<Operator::GreaterEqual>},
      {"greaterthan", is_related<Operator::Greater>},
      {"gt", is_related<Operator::Greater>},
      {"in", is_related<Operator::In>},
      {"integer", is_one_of<int64_t, uint64_t>},
      {"iterable", is_one_of<String, Sequence, Dict, Loop, Undefined>},
      {"le", is_related<Operator::LessEqual>},
      {"lessthan", is_related<Operator::Less>},
      {"lower", is_lowercase},
      {"lt", is_related<Operator::Less>},
      {"mapping", is_one_of<Dict>},
      {"ne", is_related<Operator::NotEqual>},
      {"none", is_one_of<None>},
      {"number", is_one_of<bool, int64_t, uint64_t, double>},
      {"odd", has_parity<1>},
      {"sameas", is_same},
      {"sequence", is_sequence},
      {"string", is_one_of<String>},
      {"true", is_exactly<true>},
      {"undefined", is_one_of<Undefined>},
      {"upper", is_uppercase},
  };
  Budget::spend_steps(1);
  const Builtin test = find_in(tests, name);
  if (test == nullptr) {
    fail(ErrorCode::Unsupported, "the test '{}' is not supported", name);
  }
  return test(subject, arguments).is_true();
}

}  // namespace idaten::text::jinja
