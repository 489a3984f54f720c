// A cursor over a template's tokens that parses expressions with jinja2's precedence.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "text/chat/lexer.h"
#include "text/chat/located_error.h"
#include "text/chat/syntax.h"

namespace idaten::text::jinja {

class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Token> tokens) : tokens_(std::move(tokens)) {}

  const Token& peek(size_t ahead = 0) const;
  const Token& next();

  // `word` is a symbol or a name.
  bool sees(std::string_view word, size_t ahead = 0) const;
  bool accept(std::string_view word);
  void expect(std::string_view word);
  Value expect_name();

  [[noreturn]] void fail_expecting(std::string_view expected) const;
  [[noreturn]] void reject(std::string_view message) const;
  [[noreturn]] void refuse(std::string_view construct) const;

  // Runs `parse` one level deeper. Every recursion of the grammar passes through here.
  template <typename Parse>
  auto nested(Parse parse) {
    if (++depth_ > limits::syntax_depth) {
      reject(formatted("nesting goes deeper than the limit of {} levels", limits::syntax_depth));
    }
    auto result = parse();
    --depth_;
    return result;
  }

  // Calls `parse_item` for each item of a list with commas, and consumes `closing`.
  template <typename Parse>
  void parse_list(std::string_view closing, Parse parse_item) {
    while (!accept(closing)) {
      parse_item();
      if (!sees(closing)) {
        expect(",");
      }
    }
  }

  Expression parse_expression();
  // Stops before an `if`, which a for tag reads itself.
  Expression parse_or();
  // What an assignment or a loop binds.
  Expression parse_target();
  // One item, or a tuple of several without brackets.
  Expression parse_tuple(Expression (ExpressionParser::*parse_item)());
  // What follows a `|`.
  Expression parse_filter(Expression subject);

 private:
  using Kind = Expression::Kind;

  template <typename... Operands>
  Expression make(Kind kind, Operands... operands) const;
  void attach(Expression& parent, Expression operand) const;

  Expression parse_and();
  Expression parse_not();
  Expression parse_comparison();
  Expression parse_binary(int precedence);
  Expression parse_signed();
  Expression parse_primary();
  Expression parse_number();
  Expression parse_brackets();
  Expression parse_postfix(Expression subject);
  Expression parse_subscript(Expression subject);
  Expression parse_filters_and_tests(Expression subject);
  Expression parse_test(Expression subject);
  void parse_arguments(Expression& call);
  std::optional<Operator> accept_operator(int precedence);

  std::vector<Token> tokens_;
  size_t position_ = 0;
  size_t depth_ = 0;
};

}  // namespace idaten::text::jinja
