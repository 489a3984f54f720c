#include "text/chat/expression_parser.h"

#include <algorithm>
#include <array>

#include "text/chat/numerals.h"

namespace idaten::text::jinja {
namespace {

struct Spelling {
  std::string_view symbol;
  Operator op;
  int precedence;
};

constexpr int comparison_precedence = 0;
constexpr int highest_precedence = 4;

// Unlike Python's, jinja2's ** groups from the left and binds less tightly than a sign.
constexpr std::array<Spelling, 15> spellings = {{
    {"==", Operator::Equal, 0},
    {"!=", Operator::NotEqual, 0},
    {"<", Operator::Less, 0},
    {"<=", Operator::LessEqual, 0},
    {">", Operator::Greater, 0},
    {">=", Operator::GreaterEqual, 0},
    {"in", Operator::In, 0},
    {"+", Operator::Add, 1},
    {"-", Operator::Subtract, 1},
    {"~", Operator::Concatenate, 2},
    {"*", Operator::Multiply, 3},
    {"/", Operator::Divide, 3},
    {"//", Operator::FloorDivide, 3},
    {"%", Operator::Modulo, 3},
    {"**", Operator::Power, 4},
}};

Expression constant(Value value) {
  return {.value = std::move(value)};
}

Expression constant_or_variable(const std::string& name) {
  if (name == "true" || name == "True" || name == "false" || name == "False") {
    return constant(name == "true" || name == "True");
  }
  if (name == "none" || name == "None") {
    return constant(None{});
  }
  return {.kind = Expression::Kind::Variable, .value = Text(name)};
}

}  // namespace

const Token& ExpressionParser::peek(size_t ahead) const {
  return tokens_[std::min(position_ + ahead, tokens_.size() - 1)];
}

const Token& ExpressionParser::next() {
  const Token& token = peek();
  ++position_;
  return token;
}

bool ExpressionParser::sees(std::string_view word, size_t ahead) const {
  const Token& token = peek(ahead);
  return (token.kind == TokenKind::Symbol || token.kind == TokenKind::Name) && token.text == word;
}

bool ExpressionParser::accept(std::string_view word) {
  const bool matches = sees(word);
  position_ += matches ? 1 : 0;
  return matches;
}

void ExpressionParser::expect(std::string_view word) {
  if (!accept(word)) {
    fail_expecting(formatted("'{}'", word));
  }
}

Value ExpressionParser::expect_name() {
  if (peek().kind != TokenKind::Name) {
    fail_expecting("a name");
  }
  return Text(next().text);
}

void ExpressionParser::fail_expecting(std::string_view expected) const {
  const std::string_view quote = peek().kind == TokenKind::End ? "" : "'";
  reject(formatted("expected {}, found {}{}{}", expected, quote, peek().text, quote));
}

void ExpressionParser::reject(std::string_view message) const {
  fail_at(peek().line, ErrorCode::InvalidFile, message);
}

void ExpressionParser::refuse(std::string_view construct) const {
  fail_at(peek().line, ErrorCode::Unsupported, formatted("{} is not supported", construct));
}

template <typename... Operands>
Expression ExpressionParser::make(Kind kind, Operands... operands) const {
  Expression node{.kind = kind};
  (attach(node, std::move(operands)), ...);
  return node;
}

// A chain such as a + b + c grows the tree without recursion here, but not in its destructor.
void ExpressionParser::attach(Expression& parent, Expression operand) const {
  parent.height = std::max(parent.height, operand.height + 1);
  if (parent.height > limits::expression_height) {
    reject(formatted("an expression chains more than the limit of {} operations",
                     limits::expression_height));
  }
  parent.operands.push_back(std::move(operand));
}

Expression ExpressionParser::parse_tuple(Expression (ExpressionParser::*parse_item)()) {
  Expression first = (this->*parse_item)();
  if (!sees(",")) {
    return first;
  }
  Expression tuple = make(Kind::Tuple, std::move(first));
  while (accept(",") && !sees(")") && !sees("%}") && !sees("}}")) {
    attach(tuple, (this->*parse_item)());
  }
  return tuple;
}

Expression ExpressionParser::parse_target() {
  if (accept("(")) {
    Expression inner = nested([&] { return parse_tuple(&ExpressionParser::parse_target); });
    expect(")");
    return inner;
  }
  Expression target{.kind = Kind::Variable, .value = expect_name()};
  if (accept(".")) {
    target = make(Kind::Attribute, std::move(target));
    target.value = expect_name();
  }
  return target;
}

Expression ExpressionParser::parse_expression() {
  return nested([&] {
    Expression result = parse_or();
    while (accept("if")) {
      result = make(Kind::Conditional, std::move(result), parse_or());
      attach(result, accept("else") ? parse_expression() : constant(Undefined{}));
    }
    return result;
  });
}

Expression ExpressionParser::parse_or() {
  Expression result = parse_and();
  while (accept("or")) {
    result = make(Kind::Or, std::move(result), parse_and());
  }
  return result;
}

Expression ExpressionParser::parse_and() {
  Expression result = parse_not();
  while (accept("and")) {
    result = make(Kind::And, std::move(result), parse_not());
  }
  return result;
}

Expression ExpressionParser::parse_not() {
  return accept("not") ? make(Kind::Not, nested([&] { return parse_not(); })) : parse_comparison();
}

std::optional<Operator> ExpressionParser::accept_operator(int precedence) {
  if (precedence == comparison_precedence && sees("not") && sees("in", 1)) {
    position_ += 2;
    return Operator::NotIn;
  }
  for (const Spelling& spelling : spellings) {
    if (spelling.precedence == precedence && accept(spelling.symbol)) {
      return spelling.op;
    }
  }
  return std::nullopt;
}

Expression ExpressionParser::parse_comparison() {
  Expression result = parse_binary(comparison_precedence + 1);
  std::optional<Operator> op = accept_operator(comparison_precedence);
  if (op) {
    result = make(Kind::Comparison, std::move(result));
  }
  for (; op; op = accept_operator(comparison_precedence)) {
    result.operators.push_back(*op);
    attach(result, parse_binary(comparison_precedence + 1));
  }
  return result;
}

Expression ExpressionParser::parse_binary(int precedence) {
  if (precedence > highest_precedence) {
    return parse_filters_and_tests(parse_signed());
  }
  Expression result = parse_binary(precedence + 1);
  while (const std::optional<Operator> op = accept_operator(precedence)) {
    result = make(Kind::Binary, std::move(result), parse_binary(precedence + 1));
    result.operators = {*op};
  }
  return result;
}

Expression ExpressionParser::parse_signed() {
  const bool is_negative = accept("-");
  if (!is_negative && !accept("+")) {
    return parse_postfix(parse_primary());
  }
  Expression negated = make(Kind::Negate, nested([&] { return parse_signed(); }));
  return is_negative ? std::move(negated) : make(Kind::Negate, std::move(negated));
}

Expression ExpressionParser::parse_primary() {
  switch (peek().kind) {
    case TokenKind::Name:
      if (sees("varargs")) {
        refuse("the variable 'varargs'");
      }
      return constant_or_variable(next().text);
    case TokenKind::String: {
      Text text;
      while (peek().kind == TokenKind::String) {
        text.append(next().text);
      }
      return constant(std::move(text));
    }
    case TokenKind::Integer:
    case TokenKind::Float:
      return parse_number();
    default:
      return parse_brackets();
  }
}

Expression ExpressionParser::parse_number() {
  const Token& token = peek();
  const std::optional<Value> number = token.kind == TokenKind::Integer
                                          ? std::optional<Value>(to_number<int64_t>(token.text))
                                          : std::optional<Value>(to_number<double>(token.text));
  if (!number) {
    refuse(formatted("the number {}, which is beyond 64 bits,", token.text));
  }
  next();
  return constant(*number);
}

Expression ExpressionParser::parse_brackets() {
  Expression result;
  if (accept("(")) {
    result = sees(")") ? make(Kind::Tuple) : parse_tuple(&ExpressionParser::parse_expression);
    expect(")");
  } else if (accept("[")) {
    result = make(Kind::List);
    parse_list("]", [&] { attach(result, parse_expression()); });
  } else if (accept("{")) {
    result = make(Kind::Dict);
    parse_list("}", [&] {
      attach(result, parse_expression());
      expect(":");
      attach(result, parse_expression());
    });
  } else {
    fail_expecting("an expression");
  }
  return result;
}

Expression ExpressionParser::parse_postfix(Expression subject) {
  while (true) {
    if (sees("(")) {
      subject = make(Kind::Call, std::move(subject));
      parse_arguments(subject);
    } else if (accept("[")) {
      subject = parse_subscript(std::move(subject));
      expect("]");
    } else if (!accept(".")) {
      return subject;
    } else if (peek().kind == TokenKind::Integer) {
      subject = make(Kind::Item, std::move(subject), parse_number());
    } else {
      subject = make(Kind::Attribute, std::move(subject));
      subject.value = expect_name();
    }
  }
}

Expression ExpressionParser::parse_subscript(Expression subject) {
  const auto parse_bound = [&] {
    return sees(":") || sees("]") ? constant(None{}) : parse_expression();
  };
  Expression result =
      make(Kind::Item, std::move(subject), sees(":") ? constant(None{}) : parse_expression());
  if (accept(":")) {
    result.kind = Kind::Slice;
    attach(result, parse_bound());
    attach(result, accept(":") ? parse_bound() : constant(None{}));
  }
  return result;
}

Expression ExpressionParser::parse_filters_and_tests(Expression subject) {
  while (sees("|") || sees("is")) {
    const bool is_filter = next().text == "|";
    subject = is_filter ? parse_filter(std::move(subject)) : parse_test(std::move(subject));
  }
  return subject;
}

Expression ExpressionParser::parse_filter(Expression subject) {
  Expression filter = make(Kind::Filter, std::move(subject));
  filter.value = expect_name();
  if (sees("(")) {
    parse_arguments(filter);
  }
  return filter;
}

Expression ExpressionParser::parse_test(Expression subject) {
  const bool is_negated = accept("not");
  Expression test = make(Kind::Test, std::move(subject));
  test.value = expect_name();
  // A single argument needs no brackets: `x is divisibleby 3`.
  const bool starts_value = peek().kind != TokenKind::Symbol || sees("[") || sees("{");
  if (sees("(")) {
    parse_arguments(test);
  } else if (starts_value && !sees("else") && !sees("or") && !sees("and")) {
    attach(test, parse_postfix(parse_primary()));
  }
  return is_negated ? make(Kind::Not, std::move(test)) : std::move(test);
}

void ExpressionParser::parse_arguments(Expression& call) {
  expect("(");
  parse_list(")", [&] {
    if (sees("*") || sees("**")) {
      refuse(formatted("unpacking arguments with '{}'", peek().text));
    }
    if (sees("=", 1)) {
      call.keywords.push_back(expect_name());
      expect("=");
    } else if (!call.keywords.empty()) {
      reject("an argument without a name follows one with a name");
    }
    attach(call, parse_expression());
  });
}

}  // namespace idaten::text::jinja
