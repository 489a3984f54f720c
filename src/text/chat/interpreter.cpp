#include "text/chat/interpreter.h"

#include <forward_list>
#include <span>
#include <utility>

#include "base/error.h"
#include "text/chat/builtins.h"
#include "text/chat/located_error.h"
#include "text/chat/printing.h"

namespace idaten::text::jinja {

// The variables of the template, a macro call, a block or one iteration of a loop.
struct Scope {
  Value find(const Value& name) const {
    for (const Scope* scope = this; scope != nullptr; scope = scope->parent) {
      Budget::spend_characters(1);
      if (const Value* found = scope->variables.find(name)) {
        return *found;
      }
    }
    return Value::undefined(name);
  }

  const Scope* parent = nullptr;
  Dict variables;
  // Points to this scope, once a macro defined in it needs to know whether it still exists.
  std::shared_ptr<const Scope*> anchor;
};

struct Macro {
  const MacroDefinition* definition;
  std::weak_ptr<const Scope*> scope;
};

namespace {

class Interpreter {
 public:
  explicit Interpreter(const Template& parsed) : template_(parsed) {}

  Text run(const Dict& variables) {
    const Scope globals{.variables = global_functions()};
    Scope scope{&globals, variables};
    try {
      return capture(template_.body, scope);
    } catch (const Error& error) {
      fail_at(line_, error.code(), error.what());
    }
  }

 private:
  using Kind = Expression::Kind;

  Text capture(const Body& body, Scope& scope) {
    const size_t line = line_;
    Text out;
    execute(body, scope, out);
    line_ = line;
    return out;
  }

  Flow execute(const Body& body, Scope& scope, Text& out) {
    const Budget::Level level;
    for (const Statement& statement : body) {
      line_ = statement.line;
      const Flow flow = std::visit([&](const auto& action) { return perform(action, scope, out); },
                                   statement.action);
      if (flow != Flow::Next) {
        return flow;
      }
    }
    return Flow::Next;
  }

  static Flow perform(Flow flow, Scope& /*scope*/, Text& /*out*/) { return flow; }

  Flow perform(const Print& statement, Scope& scope, Text& out) {
    print(evaluate(statement.value, scope), out);
    return Flow::Next;
  }

  Flow perform(const Assign& statement, Scope& scope, Text& /*out*/) {
    assign(statement.target, evaluate(statement.value, scope), scope);
    return Flow::Next;
  }

  Flow perform(const If& statement, Scope& scope, Text& out) {
    for (const If::Branch& branch : statement.branches) {
      if (evaluate(branch.condition, scope).is_true()) {
        return execute(branch.body, scope, out);
      }
    }
    return execute(statement.otherwise, scope, out);
  }

  Flow perform(const For& statement, Scope& scope, Text& out) {
    Loop::Condition condition;
    if (statement.condition) {
      condition = [&](const Value& item) {
        Scope trial{&scope};
        assign(statement.target, item, trial);
        return evaluate(*statement.condition, trial).is_true();
      };
    }
    const auto loop =
        share<Loop>(evaluate(statement.iterable, scope).iterate(), std::move(condition));
    Scope inner{&scope};
    Flow flow = Flow::Next;
    bool has_completed_one = false;  // jinja2 does not count an iteration that a jump ends.
    for (size_t i = 0; flow != Flow::Break; ++i) {
      const std::optional<Value> item = loop->item(i);
      if (!item) {
        break;
      }
      loop->index = i;
      inner.variables.set(loop_name_, loop);
      assign(statement.target, *item, inner);
      flow = execute(statement.body, inner, out);
      has_completed_one = has_completed_one || flow == Flow::Next;
      inner.variables.clear();
    }
    loop->finish();
    return has_completed_one ? Flow::Next : execute(statement.otherwise, inner, out);
  }

  static Flow perform(const MacroDefinition& definition, Scope& scope, Text& /*out*/) {
    if (!scope.anchor) {
      scope.anchor = std::make_shared<const Scope*>(&scope);
    }
    scope.variables.set(definition.name, share<Macro>(Macro{&definition, scope.anchor}));
    return Flow::Next;
  }

  static void assign(const Expression& target, const Value& value, Scope& scope) {
    Budget::spend_steps(1);
    if (target.kind == Kind::Variable) {
      scope.variables.set(target.value, value);
    } else if (target.kind == Kind::Attribute) {
      const Value owner = scope.find(target.operands[0].value);
      if (!owner.is<Namespace>()) {
        owner.fail_as_not("a namespace to assign to");
      }
      owner.get<Namespace>()->attributes->set(target.value, value);
    } else {
      const Value parts = value.iterate();
      if (parts.items().size() != target.operands.size()) {
        fail(ErrorCode::InvalidArgument, "cannot unpack {} values into {} names",
             parts.items().size(), target.operands.size());
      }
      for (size_t i = 0; i < target.operands.size(); ++i) {
        assign(target.operands[i], parts.items()[i], scope);
      }
    }
  }

  Value evaluate(const Expression& expression, const Scope& scope) {
    const Budget::Level level;
    switch (expression.kind) {
      case Kind::Constant:
        return expression.value;
      case Kind::Variable:
        return scope.find(expression.value);
      case Kind::Block:
        return evaluate_block(expression, scope);
      case Kind::List:
      case Kind::Tuple:
      case Kind::Dict:
      case Kind::Slice:
        return combine(expression.kind, evaluate_all(expression.operands, scope));
      case Kind::Call:
        return evaluate_call(expression, scope);
      case Kind::Conditional: {
        const bool holds = evaluate(expression.operands[1], scope).is_true();
        return evaluate(expression.operands[holds ? 0 : 2], scope);
      }
      default:
        return evaluate_on(evaluate(expression.operands[0], scope), expression, scope);
    }
  }

  // The kinds that start by evaluating their first operand.
  Value evaluate_on(const Value& first, const Expression& expression, const Scope& scope) {
    const auto second = [&] { return evaluate(expression.operands[1], scope); };
    switch (expression.kind) {
      case Kind::Attribute:
        return get_attribute(first, expression.value);
      case Kind::Item:
        return get_item(first, second());
      case Kind::Filter:
        return call_filter(expression.value.view(), first, evaluate_arguments(expression, scope));
      case Kind::Test:
        return call_test(expression.value.view(), first, evaluate_arguments(expression, scope));
      case Kind::Not:
        return !first.is_true();
      case Kind::Negate:
        return negate(first);
      case Kind::And:
        return first.is_true() ? second() : first;
      case Kind::Or:
        return first.is_true() ? first : second();
      case Kind::Comparison:
        return evaluate_comparison(first, expression, scope);
      default:
        return apply(expression.operators[0], first, second());
    }
  }

  // The kinds that need all their operands.
  static Value combine(Kind kind, Values operands) {
    if (kind == Kind::Slice) {
      return get_slice(operands[0], operands[1], operands[2], operands[3]);
    }
    if (kind != Kind::Dict) {
      return {std::move(operands), kind == Kind::List ? SequenceKind::List : SequenceKind::Tuple};
    }
    Dict dict;
    for (size_t i = 0; i < operands.size(); i += 2) {
      dict.set(operands[i], operands[i + 1]);
    }
    return dict;
  }

  Values evaluate_all(std::span<const Expression> expressions, const Scope& scope) {
    Values values;
    values.reserve(expressions.size());
    for (const Expression& expression : expressions) {
      values.push_back(evaluate(expression, scope));
    }
    return values;
  }

  bool evaluate_comparison(Value left, const Expression& chain, const Scope& scope) {
    for (size_t i = 0; i < chain.operators.size(); ++i) {
      Value right = evaluate(chain.operands[i + 1], scope);
      if (!apply(chain.operators[i], left, right).is_true()) {
        return false;
      }
      left = std::move(right);
    }
    return true;
  }

  Value evaluate_block(const Expression& block, const Scope& scope) {
    Scope inner{&scope};
    return capture(template_.blocks[static_cast<size_t>(block.value.integer())], inner);
  }

  Arguments evaluate_arguments(const Expression& call, const Scope& scope) {
    const auto given = std::span(call.operands).subspan(1);
    const size_t unnamed = given.size() - call.keywords.size();
    Arguments arguments{evaluate_all(given.first(unnamed), scope)};
    for (size_t i = 0; i < call.keywords.size(); ++i) {
      arguments.keywords.set(call.keywords[i], evaluate(given[unnamed + i], scope));
    }
    return arguments;
  }

  Value evaluate_callee(const Expression& callee, const Scope& scope) {
    if (callee.kind != Kind::Attribute) {
      return evaluate(callee, scope);
    }
    const Value owner = evaluate(callee.operands[0], scope);
    Value method = get_attribute(owner, callee.value);
    if (method.is<Undefined>()) {
      fail(owner.is<None>() ? ErrorCode::InvalidArgument : ErrorCode::Unsupported,
           "the method '{}' of {} is not supported", callee.value.view(), owner.type_name());
    }
    return method;
  }

  Value evaluate_call(const Expression& call, const Scope& scope) {
    const Value callee = evaluate_callee(call.operands[0], scope);
    const Arguments arguments = evaluate_arguments(call, scope);
    if (const auto* function = callee.get<Function>()) {
      return function->builtin(function->subject, arguments);
    }
    if (callee.is<NamespaceConstructor>()) {
      return Namespace{&namespaces_.emplace_front(build_dict(arguments))};
    }
    if (!callee.is<Macro>()) {
      callee.fail_as_not("a function or a macro");
    }
    return call_macro(*callee.get<Macro>(), arguments);
  }

  Value call_macro(const Macro& macro, const Arguments& arguments) {
    const auto& [name, parameters, body] = *macro.definition;
    const auto home = macro.scope.lock();
    if (!home) {
      fail(ErrorCode::Unsupported, "calling the macro '{}' after its scope ends is not supported",
           name.view());
    }
    Scope scope{*home};
    size_t used = 0;
    for (size_t i = 0; i < parameters.size(); ++i) {
      Budget::spend_steps(1);
      const auto& [parameter, fallback] = parameters[i];
      const Value* given = i < arguments.positional.size() ? &arguments.positional[i]
                                                           : arguments.keywords.find(parameter);
      if (given != nullptr) {
        scope.variables.set(parameter, *given);
        ++used;
      } else {
        scope.variables.set(parameter,
                            fallback ? evaluate(*fallback, scope) : Value::undefined(parameter));
      }
    }
    if (used < arguments.positional.size() + arguments.keywords.size()) {
      fail(ErrorCode::InvalidArgument, "the macro '{}' gets an argument that it does not declare",
           name.view());
    }
    return capture(body, scope);
  }

  const Template& template_;
  const Value loop_name_ = Text("loop");
  std::forward_list<Dict, Metered<Dict>> namespaces_;
  size_t line_ = 1;
};

}  // namespace

Text render_template(const Template& parsed, const Dict& variables) {
  return Interpreter(parsed).run(variables);
}

}  // namespace idaten::text::jinja
