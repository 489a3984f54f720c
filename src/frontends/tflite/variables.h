// What a model keeps from one run to the next: an LSTM's state, and resource variables. A graph
// keeps nothing, so each becomes one more input, and one more output with its last value.
#pragma once

#include <map>
#include <string>

#include "frontends/builder.h"
#include "frontends/tflite/view.h"

namespace idaten::frontends::tflite {

class Variables {
 public:
  Variables(Builder& main, bool are_carried) : main_(main), are_carried_(are_carried) {}

  bool are_carried() const { return are_carried_; }

  // The first call for a name gives the variable its value before the first run, and its type.
  // Both throw Unsupported for a builder other than the main graph's.
  void declare(const std::string& name, const Builder& user, ir::Literal initial,
               const Shape& shape);
  Value& current(const std::string& name, const Builder& user);

  // Adds the outputs, and returns the initial values in the same order.
  std::vector<ir::Literal> finish();

  std::map<const TensorView*, std::string> names_of_handles;
  bool is_initialising = false;  // Within CALL_ONCE.

 private:
  struct Variable {
    std::string name;
    Value current;
    ir::Literal initial;
  };

  void check(const Builder& user) const;

  Builder& main_;
  bool are_carried_;
  std::vector<Variable> variables_;
  std::map<std::string, size_t> places_;
};

}  // namespace idaten::frontends::tflite
