#include "apis/field.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "http/exchange.h"
#include "json/ordered_json.h"

namespace idaten::server {
namespace {

using Json = nlohmann::ordered_json;

[[noreturn]] void reject_body(const char* message) {
  throw HttpError{400, message, "", "invalid_json"};
}

Json parse_body(std::string_view body) {
  try {
    return parse_ordered_json(body, "the request's body");
  } catch (const Error& error) {
    reject_body(error.what());
  }
}

bool asks_for_nothing(const Json& value) {
  if (value.is_string()) {
    return value.get_ref<const std::string&>().empty();
  }
  if (value.is_boolean()) {
    return !value.get<bool>();
  }
  return value.is_number() ? value.get<double>() == 0 : value.empty();
}

}  // namespace

Field Field::parse(std::string_view body) {
  Field root(std::make_shared<const Json>(parse_body(body)), "");
  if (!root.is_object()) {
    reject_body("the request's body must be a JSON object");
  }
  return root;
}

Field Field::try_parse(std::string_view text) {
  try {
    return parse(text);
  } catch (const HttpError&) {
    return {};
  }
}

Field::operator bool() const {
  return !json().is_null();
}

bool Field::is_text() const {
  return json().is_string();
}

bool Field::is_list() const {
  return json().is_array();
}

bool Field::is_object() const {
  return json().is_object();
}

const Json& Field::json() const {
  static const Json absent;
  return value_ ? *value_ : absent;
}

JsonText Field::serialised(const JsonText& fallback) const {
  return *this ? JsonText::verbatim(json().dump()) : fallback;
}

Field Field::operator[](std::string_view key) const {
  const auto found = object().json().find(std::string(key));
  return {found == json().end() ? Value() : Value(value_, &*found),
          path_ + (path_.empty() ? "" : ".") + excerpt(key)};
}

std::vector<std::string> Field::keys() const {
  std::vector<std::string> names;
  for (const auto& member : object().json().items()) {
    names.push_back(member.key());
  }
  return names;
}

std::vector<Field> Field::items(size_t most) const {
  expect(!*this || is_list(), "a list");
  if (json().size() > most) {
    reject(formatted("has {} items, but the limit is {}", json().size(), most));
  }
  std::vector<Field> fields;
  fields.reserve(json().size());
  for (const Json& item : json()) {
    fields.push_back({Value(value_, &item), formatted("{}[{}]", path_, fields.size())});
  }
  return fields;
}

const std::string& Field::text() const {
  expect(required().is_text(), "a string");
  return json().get_ref<const std::string&>();
}

std::string Field::text_or(std::string_view fallback) const {
  return *this ? text() : std::string(fallback);
}

const std::string& Field::one_of(std::initializer_list<std::string_view> supported) const {
  if (std::ranges::find(supported, text()) == supported.end()) {
    std::string names;
    for (const std::string_view name : supported) {
      names += formatted("{}'{}'", names.empty() ? "" : ", ", name);
    }
    reject(formatted("'{}' is not supported, only {}", excerpt(text()), names),
           "unsupported_value");
  }
  return text();
}

std::optional<bool> Field::flag() const {
  if (!*this) {
    return std::nullopt;
  }
  expect(json().is_boolean(), "true or false");
  return json().get<bool>();
}

std::optional<double> Field::number(double least, double most) const {
  if (!*this) {
    return std::nullopt;
  }
  expect(json().is_number(), "a number");
  const auto value = json().get<double>();
  if (value < least || value > most) {
    reject(formatted("must be from {} to {}, not {}", least, most, value));
  }
  return value;
}

std::optional<int64_t> Field::integer(int64_t least, int64_t most) const {
  if (!*this) {
    return std::nullopt;
  }
  expect(json().is_number(), "an integer");
  const auto exact = json().get<double>();
  if (exact != std::floor(exact)) {
    reject(formatted("must be an integer, not {}", exact), "invalid_type");
  }
  const auto value = static_cast<int64_t>(std::clamp(exact, -0x1p53, 0x1p53));
  if (value < least) {
    reject(formatted("must be at least {}, not {}", least, exact));
  }
  if (value > most) {
    reject(formatted("must be at most {}, not {}", most, exact));
  }
  return value;
}

std::optional<uint64_t> Field::bits() const {
  if (!*this) {
    return std::nullopt;
  }
  if (!json().is_number_integer()) {
    reject("must be an integer of up to 64 bits", "invalid_type");
  }
  return json().get<uint64_t>();
}

const Field& Field::required() const {
  if (!*this) {
    reject("is required", "missing_required_parameter");
  }
  return *this;
}

const Field& Field::object() const {
  expect(!*this || is_object(), "an object");
  return *this;
}

void Field::refuse(std::initializer_list<std::string_view> names, std::string_view advice) const {
  for (const std::string_view name : names) {
    if (const Field member = (*this)[name]; !asks_for_nothing(member.json())) {
      member.reject(formatted("is not supported{}{}", advice.empty() ? "" : "; ", advice),
                    "unsupported_parameter");
    }
  }
}

void Field::reject(std::string_view problem, std::string_view code) const {
  throw HttpError{400, formatted("{}: {}", path_, problem), path_, std::string(code)};
}

void Field::expect(bool matches, std::string_view type) const {
  if (!matches) {
    reject(formatted("must be {}, not a JSON {}", type, json().type_name()), "invalid_type");
  }
}

std::string excerpt(std::string_view text) {
  constexpr size_t most = 64;
  return std::string(text.substr(0, most)) + (text.size() > most ? "..." : "");
}

}  // namespace idaten::server
