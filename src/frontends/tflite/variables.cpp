#include "frontends/tflite/variables.h"

#include "base/error.h"
#include "frontends/refusals.h"

namespace idaten::frontends::tflite {

void Variables::check(const Builder& user) const {
  refuse_if(!are_carried_, "a variable, which only Python's idaten.Interpreter keeps between runs");
  refuse_if(&user != &main_, "a variable within a branch or a loop");
}

void Variables::declare(const std::string& name, const Builder& user, ir::Literal initial,
                        const Shape& shape) {
  check(user);
  if (places_.try_emplace(name, variables_.size()).second) {
    const Value input = main_.input(name, {initial.type.dtype, shape});
    variables_.push_back({name, input, std::move(initial)});
  }
}

Value& Variables::current(const std::string& name, const Builder& user) {
  check(user);
  if (!places_.contains(name)) {
    fail(ErrorCode::Unsupported, "a variable that CALL_ONCE has given no value");
  }
  return variables_[places_.at(name)].current;
}

std::vector<ir::Literal> Variables::finish() {
  std::vector<ir::Literal> initial;
  for (Variable& variable : variables_) {
    main_.graph.add_output(variable.current.id, "next " + variable.name);
    initial.push_back(std::move(variable.initial));
  }
  return initial;
}

}  // namespace idaten::frontends::tflite
