#include "api/attributes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "base/narrowing.h"

namespace idaten::api {
namespace {

template <typename Number>
Number only(std::string_view name, const std::vector<Number>& values) {
  if (values.size() != 1) {
    fail(ErrorCode::InvalidArgument, "it needs one number as {}, not {}", name, values.size());
  }
  return values.front();
}

}  // namespace

Attributes::Attributes(std::span<const Attribute> given) : given_(given) {
  for (const Attribute& attribute : given) {
    if (std::ranges::count(given, attribute.name, &Attribute::name) > 1) {
      fail(ErrorCode::InvalidArgument, "the attribute {} is given twice", attribute.name);
    }
  }
}

const Attribute* Attributes::find(std::string_view name) {
  if (std::ranges::count(asked_, name) == 0) {
    asked_.push_back(name);
  }
  const auto found = std::ranges::find(given_, name, &Attribute::name);
  return found == given_.end() ? nullptr : &*found;
}

template <typename Value>
const Value& Attributes::get(std::string_view name, std::string_view kind) {
  const Attribute* attribute = find(name);
  if (attribute == nullptr || !std::holds_alternative<Value>(attribute->value)) {
    fail(ErrorCode::InvalidArgument, "it needs {} as {}", kind, name);
  }
  return std::get<Value>(attribute->value);
}

std::vector<double> Attributes::numbers(std::string_view name) {
  return has(name) ? get<Attribute::Numbers>(name, "numbers") : std::vector<double>();
}

std::vector<int64_t> Attributes::integers(std::string_view name) {
  std::vector<int64_t> values;
  for (const double number : numbers(name)) {
    if (std::trunc(number) != number) {
      fail(ErrorCode::InvalidArgument, "it needs whole numbers as {}, not {}", name, number);
    }
    // Saturating lets a slice run to infinity.
    values.push_back(convert_scalar<int64_t>(number));
  }
  return values;
}

std::vector<size_t> Attributes::sizes(std::string_view name) {
  std::vector<size_t> values;
  for (const int64_t number : integers(name)) {
    if (number < 0) {
      fail(ErrorCode::InvalidArgument, "{} cannot be negative, as {} is", name, number);
    }
    values.push_back(checked_size(number));
  }
  return values;
}

float Attributes::real(std::string_view name, float otherwise) {
  return has(name) ? static_cast<float>(only(name, numbers(name))) : otherwise;
}

int64_t Attributes::integer(std::string_view name, std::optional<int64_t> otherwise) {
  return has(name) || !otherwise ? only(name, integers(name)) : *otherwise;
}

size_t Attributes::size(std::string_view name, std::optional<size_t> otherwise) {
  return has(name) || !otherwise ? only(name, sizes(name)) : *otherwise;
}

bool Attributes::flag(std::string_view name, bool otherwise) {
  return integer(name, otherwise ? 1 : 0) != 0;
}

std::string Attributes::text(std::string_view name) {
  return has(name) ? get<std::string>(name, "text") : "";
}

Attribute::Subgraph Attributes::graph(std::string_view name) {
  return get<Attribute::Subgraph>(name, "a graph");
}

size_t Attributes::index_among(std::string_view name, std::span<const std::string_view> words) {
  const std::string word = text(name);
  const auto found = std::ranges::find(words, word);
  if (found == words.end()) {
    fail(ErrorCode::InvalidArgument, "{} is \"{}\"; the choices are {}", name, word,
         fmt::join(words, ", "));
  }
  return found - words.begin();
}

void Attributes::check_all_read() const {
  for (const Attribute& attribute : given_) {
    if (std::ranges::count(asked_, attribute.name) == 0) {
      fail(ErrorCode::InvalidArgument, "it has no attribute {}; its attributes are {}",
           attribute.name, fmt::join(asked_, ", "));
    }
  }
}

}  // namespace idaten::api
