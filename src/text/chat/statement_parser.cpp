// Parses the tags of a template.

#include <algorithm>
#include <initializer_list>
#include <utility>

#include "text/chat/expression_parser.h"
#include "text/chat/syntax.h"

namespace idaten::text::jinja {
namespace {

class StatementParser : private ExpressionParser {
 public:
  using ExpressionParser::ExpressionParser;

  Template run() {
    Body body = parse_until({});
    return {std::move(body), std::move(blocks_)};
  }

 private:
  using Action = decltype(Statement::action);
  using Tags = std::initializer_list<std::string_view>;

  // Stops at the name of the first tag among `ends`, or if there are none at the template's end.
  Body parse_until(Tags ends) {
    Body body;
    while (peek().kind != TokenKind::End) {
      const size_t line = peek().line;
      if (peek().kind == TokenKind::Data) {
        body.push_back({Print{{.value = Text(next().text)}}, line});
      } else if (accept("{{")) {
        body.push_back({Print{parse_tuple(&ExpressionParser::parse_expression)}, line});
        expect("}}");
      } else {
        expect("{%");
        if (std::ranges::any_of(ends, [&](std::string_view tag) { return sees(tag); })) {
          return body;
        }
        body.push_back({parse_tag(), line});
        expect("%}");
      }
    }
    if (!std::empty(ends)) {
      fail_expecting(formatted("the tag '{}'", *std::rbegin(ends)));
    }
    return body;
  }

  // Closes the current tag, and reads on to the name of one of `ends`.
  Body parse_body(Tags ends, bool is_in_loop) {
    accept(":");
    expect("%}");
    const bool outer = std::exchange(is_in_loop_, is_in_loop);
    Body body = nested([&] { return parse_until(ends); });
    is_in_loop_ = outer;
    return body;
  }

  Action parse_tag() {
    if (accept("if")) {
      return parse_if();
    }
    if (accept("for")) {
      return parse_for();
    }
    if (accept("set")) {
      return parse_set();
    }
    if (accept("macro")) {
      return parse_macro();
    }
    if (accept("filter")) {
      return Print{parse_block(parse_filter(new_block()), "endfilter")};
    }
    // transformers notes where these blocks fall, for training. The output is just their body's.
    if (accept("generation")) {
      return Print{parse_block(new_block(), "endgeneration")};
    }
    if (sees("break") || sees("continue")) {
      if (!is_in_loop_) {
        reject(formatted("'{}' is not directly inside a loop", peek().text));
      }
      return next().text == "break" ? Flow::Break : Flow::Continue;
    }
    if (peek().kind != TokenKind::Name || peek().text.starts_with("end") || sees("else") ||
        sees("elif")) {
      fail_expecting("a tag that is valid here");
    }
    refuse(formatted("the tag '{}'", peek().text));
  }

  If parse_if() {
    If result;
    do {
      Expression condition = parse_tuple(&ExpressionParser::parse_or);
      result.branches.push_back(
          {std::move(condition), parse_body({"elif", "else", "endif"}, is_in_loop_)});
    } while (accept("elif"));
    result.otherwise = parse_else("endif");
    return result;
  }

  For parse_for() {
    For result{.target = parse_tuple(&ExpressionParser::parse_target)};
    expect("in");
    result.iterable = parse_tuple(&ExpressionParser::parse_or);
    if (accept("if")) {
      result.condition = parse_expression();
    }
    if (sees("recursive")) {
      refuse("a recursive loop");
    }
    result.body = parse_body({"else", "endfor"}, /*is_in_loop=*/true);
    result.otherwise = parse_else("endfor");
    return result;
  }

  Body parse_else(std::string_view end) {
    Body body = accept("else") ? parse_body({end}, is_in_loop_) : Body();
    expect(end);
    return body;
  }

  Assign parse_set() {
    Expression target = parse_tuple(&ExpressionParser::parse_target);
    return {std::move(target), accept("=") ? parse_tuple(&ExpressionParser::parse_expression)
                                           : parse_block(new_block(), "endset")};
  }

  MacroDefinition parse_macro() {
    MacroDefinition macro{.name = expect_name()};
    expect("(");
    parse_list(")", [&] {
      macro.parameters.push_back({expect_name()});
      if (accept("=")) {
        macro.parameters.back().fallback = parse_expression();
      }
    });
    macro.body = parse_body({"endmacro"}, /*is_in_loop=*/false);
    expect("endmacro");
    return macro;
  }

  // Stands for the output of the body that parse_block reads next.
  Expression new_block() {
    blocks_.emplace_back();
    return {.kind = Expression::Kind::Block, .value = Value::count(blocks_.size() - 1)};
  }

  Expression parse_block(Expression result, std::string_view end) {
    while (accept("|")) {
      result = parse_filter(std::move(result));
    }
    const size_t index = blocks_.size() - 1;
    Body body = parse_body({end}, /*is_in_loop=*/false);
    blocks_[index] = std::move(body);
    expect(end);
    return result;
  }

  std::vector<Body> blocks_;
  bool is_in_loop_ = false;
};

}  // namespace

Template parse_template(std::string_view source) {
  if (source.size() > limits::source_bytes) {
    fail(ErrorCode::InvalidFile, "the chat template has {} bytes, over the limit of {}",
         source.size(), limits::source_bytes);
  }
  return StatementParser(tokenize(source)).run();
}

}  // namespace idaten::text::jinja
