// Protocol Buffers messages, read with protozero from bytes that may be anything.
#pragma once

#include <protozero/pbf_reader.hpp>

#include <cstdint>
#include <string_view>
#include <utility>
#include <vector>

namespace idaten::frontends::onnx {

// protozero only asserts that a field is encoded as it is read; this checks.
class Message {
 public:
  explicit Message(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  // Moves to the next field, skipping the present one if it was not read.
  bool next() {
    if (std::exchange(unread_, true)) {
      reader_.skip();
    }
    return reader_.next();
  }
  // Only until the field has been read.
  uint32_t field() const { return reader_.tag(); }

  int64_t integer() { return expect(Wire::varint).get_int64(); }
  float real() { return expect(Wire::fixed32).get_float(); }
  std::string_view bytes() {
    const protozero::data_view view = expect(Wire::length_delimited).get_view();
    return {view.data(), view.size()};
  }

  // A repeated number comes either packed or as one field for each element.
  bool is_packed() const { return reader_.wire_type() == Wire::length_delimited; }
  void append_to(std::vector<int64_t>& list) {
    if (is_packed()) {
      append_all(expect(Wire::length_delimited).get_packed_int64(), list);
    } else {
      list.push_back(integer());
    }
  }
  void append_to(std::vector<float>& list) {
    if (is_packed()) {
      append_all(expect(Wire::length_delimited).get_packed_float(), list);
    } else {
      list.push_back(real());
    }
  }
  void append_to(std::vector<double>& list) {
    if (is_packed()) {
      append_all(expect(Wire::length_delimited).get_packed_double(), list);
    } else {
      list.push_back(expect(Wire::fixed64).get_double());
    }
  }

 private:
  using Wire = protozero::pbf_wire_type;

  protozero::pbf_reader& expect(Wire wire) {
    if (reader_.wire_type() != wire) {
      throw protozero::unknown_pbf_wire_type_exception();
    }
    unread_ = false;
    return reader_;
  }

  template <typename Range, typename T>
  static void append_all(const Range& range, std::vector<T>& list) {
    for (const T element : range) {
      list.push_back(element);
    }
  }

  protozero::pbf_reader reader_;
  bool unread_ = false;
};

}  // namespace idaten::frontends::onnx
