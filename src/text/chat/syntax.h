// The syntax tree of a template.
#pragma once

#include <cstddef>
#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "text/chat/operators.h"
#include "text/chat/value.h"

namespace idaten::text::jinja {

struct Expression {
  enum class Kind {
    Constant,     // value
    Variable,     // value is the name
    Block,        // value indexes Template::blocks, whose output is the result
    List,         // [operands]
    Tuple,        // (operands)
    Dict,         // {operands[0]: operands[1], ...}
    Attribute,    // operands[0].value
    Item,         // operands[0][operands[1]]
    Slice,        // operands[0][operands[1]:operands[2]:operands[3]]
    Call,         // operands[0](operands[1], ...)
    Filter,       // operands[0] | value(operands[1], ...)
    Test,         // operands[0] is value(operands[1], ...)
    Not,          // not operands[0]
    Negate,       // -operands[0]
    And,          // operands[0] and operands[1]
    Or,           // operands[0] or operands[1]
    Binary,       // operands[0] operators[0] operands[1]
    Comparison,   // operands[0] operators[0] operands[1] operators[1] operands[2] ...
    Conditional,  // operands[0] if operands[1] else operands[2]
  };

  Kind kind = Kind::Constant;
  Value value;
  std::vector<Expression> operands;
  std::vector<Operator> operators;
  std::vector<Value> keywords;  // The names of a call's last arguments.
  size_t height = 1;
};

struct Statement;
using Body = std::vector<Statement>;

struct Print {
  Expression value;
};

// A target is a Variable, an Attribute of a Variable, or a Tuple of targets.
struct Assign {
  Expression target;
  Expression value;
};

struct If {
  struct Branch {
    Expression condition;
    Body body;
  };

  std::vector<Branch> branches;
  Body otherwise;
};

struct For {
  Expression target;
  Expression iterable;
  std::optional<Expression> condition;
  Body body;
  Body otherwise;
};

struct MacroDefinition {
  struct Parameter {
    Value name;
    std::optional<Expression> fallback;
  };

  Value name;
  std::vector<Parameter> parameters;
  Body body;
};

// How control leaves a statement. As statements, the last two are the tags of the same names.
enum class Flow { Next, Break, Continue };

struct Statement {
  std::variant<Print, Assign, If, For, MacroDefinition, Flow> action;
  size_t line;
};

struct Template {
  Body body;
  // The bodies of the set, filter and generation tags, which expressions refer to.
  std::vector<Body> blocks;
};

Template parse_template(std::string_view source);

}  // namespace idaten::text::jinja
