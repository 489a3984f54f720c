// The arguments of a call, and their matching to a built-in's parameters by Python's rules.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string_view>

#include "text/chat/value.h"

namespace idaten::text::jinja {

struct Parameter {
  std::string_view name;
  std::optional<Value> fallback;  // A parameter without one is required.
};

struct Arguments {
  // const auto [separator, count] = arguments.bind({{"sep"}, {"maxsplit", -1}});
  template <size_t Count>
  std::array<Value, Count> bind(const Parameter (&parameters)[Count]) const {
    std::array<Value, Count> values;
    bind_into(parameters, values);
    return values;
  }

  void expect_none() const { bind_into({}, {}); }

  // Removes the first positional argument, which must exist.
  Value shift();

  Values positional;
  Dict keywords;

 private:
  void bind_into(std::span<const Parameter> parameters, std::span<Value> values) const;
};

// An argument that bounds a number of repetitions, where none or a negative one means no bound.
size_t as_bound(const Value& count);

}  // namespace idaten::text::jinja
