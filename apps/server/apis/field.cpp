#include "apis/field.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/error.h"
#include "http/exchange.h"

namespace idaten::server {
namespace {

using Json = nlohmann::ordered_json;

[[noreturn]] void reject_body(std::string_view problem) {
  throw HttpError{400, formatted("the request's body {}", problem), "", "invalid_json"};
}

// Keeps to the limits, in linear time. The library's own builder searches an object for each new
// key, and copies all that the object holds whenever it grows.
class BoundedBuilder final : public Json::json_sax_t {
 public:
  Json take() { return std::move(values_.back()); }

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(number_integer_t value) override { return add(value); }
  bool number_unsigned(number_unsigned_t value) override { return add(value); }
  bool number_float(number_float_t value, const string_t& /*text*/) override { return add(value); }
  bool string(string_t& value) override { return add(std::move(value)); }
  bool key(string_t& name) override { return add(std::move(name)); }
  bool binary(binary_t& /*value*/) override { return false; }
  bool start_object(size_t /*size*/) override { return open(); }
  bool start_array(size_t /*size*/) override { return open(); }
  bool end_array() override { return add(close()); }

  bool end_object() override {
    Json::array_t flat = close();
    if (flat.size() / 2 > limits::object_keys) {
      reject_body(formatted("has an object of more than {} keys", limits::object_keys));
    }
    Json::object_t members;
    members.reserve(flat.size() / 2);
    std::unordered_map<std::string_view, Json*> known;
    for (size_t i = 0; i < flat.size(); i += 2) {
      const auto& name = flat[i].get_ref<const std::string&>();
      Json*& value = known[name];
      if (value == nullptr) {
        value = &members.emplace_back(name, nullptr).second;
      }
      *value = std::move(flat[i + 1]);
    }
    return add(std::move(members));
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    reject_body(formatted("is not JSON in UTF-8: see byte {}", position));
  }

 private:
  bool add(Json value) {
    if (++count_ > limits::json_values) {
      reject_body(formatted("has more than {} keys and values", limits::json_values));
    }
    values_.push_back(std::move(value));
    return true;
  }

  bool open() {
    if (starts_.size() == limits::json_depth) {
      reject_body(formatted("is nested more than {} deep", limits::json_depth));
    }
    starts_.push_back(values_.size());
    return true;
  }

  Json::array_t close() {
    Json::array_t contents(std::make_move_iterator(values_.begin() + starts_.back()),
                           std::make_move_iterator(values_.end()));
    values_.resize(starts_.back());
    starts_.pop_back();
    return contents;
  }

  Json::array_t values_;        // The keys and values of all the open containers.
  std::vector<size_t> starts_;  // Where each of those begins.
  size_t count_ = 0;
};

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
  BoundedBuilder builder;
  Json::sax_parse(body, &builder);
  Field root(std::make_shared<const Json>(builder.take()), "");
  if (!root.is_object()) {
    reject_body("must be a JSON object");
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
