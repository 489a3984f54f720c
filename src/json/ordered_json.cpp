#include "json/ordered_json.h"

#include <nlohmann/json.hpp>

#include <unordered_map>

#include "base/error.h"

namespace idaten {
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr JsonLimits limits;

// Keeps to the limits, in linear time. The library's own builder searches an object for each new
// key, and copies all that the object holds whenever it grows.
class BoundedBuilder final : public OrderedJson::json_sax_t {
 public:
  explicit BoundedBuilder(std::string_view subject) : subject_(subject) {}

  OrderedJson take() { return std::move(values_.back()); }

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
    OrderedJson::array_t flat = close();
    if (flat.size() / 2 > limits.object_keys) {
      reject(formatted("has an object of more than {} keys", limits.object_keys));
    }
    OrderedJson::object_t members;
    members.reserve(flat.size() / 2);
    std::unordered_map<std::string_view, OrderedJson*> known;
    for (size_t i = 0; i < flat.size(); i += 2) {
      const auto& name = flat[i].get_ref<const std::string&>();
      OrderedJson*& value = known[name];
      if (value == nullptr) {
        value = &members.emplace_back(name, nullptr).second;
      }
      *value = std::move(flat[i + 1]);
    }
    return add(std::move(members));
  }

  bool parse_error(size_t position, const std::string& /*token*/,
                   const OrderedJson::exception& /*error*/) override {
    reject(formatted("is not JSON in UTF-8: see byte {}", position));
  }

 private:
  [[noreturn]] void reject(std::string_view problem) const {
    fail(ErrorCode::InvalidArgument, "{} {}", subject_, problem);
  }

  bool add(OrderedJson value) {
    if (++count_ > limits.values) {
      reject(formatted("has more than {} keys and values", limits.values));
    }
    values_.push_back(std::move(value));
    return true;
  }

  bool open() {
    if (starts_.size() == limits.depth) {
      reject(formatted("is nested more than {} deep", limits.depth));
    }
    starts_.push_back(values_.size());
    return true;
  }

  OrderedJson::array_t close() {
    OrderedJson::array_t contents(std::make_move_iterator(values_.begin() + starts_.back()),
                                  std::make_move_iterator(values_.end()));
    values_.resize(starts_.back());
    starts_.pop_back();
    return contents;
  }

  std::string_view subject_;
  OrderedJson::array_t values_;  // The keys and values of all the open containers.
  std::vector<size_t> starts_;   // Where each of those begins.
  size_t count_ = 0;
};

}  // namespace

OrderedJson parse_ordered_json(std::string_view text, std::string_view subject) {
  BoundedBuilder builder(subject);
  OrderedJson::sax_parse(text, &builder);
  return builder.take();
}

}  // namespace idaten
