// Tensors in memory: their types, views of someone else's bytes, and values that own theirs.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/dtype.h"
#include "base/scalar.h"
#include "base/shape.h"

namespace idaten::ir {

struct TensorType {
  DType dtype = DType::F32;
  Shape shape;

  // Of a fixed shape. Throws if it overflows.
  size_t bytes() const;
  bool operator==(const TensorType&) const = default;
};

// Row-major, with no gaps. An absent optional input is a null pointer to one of these.
struct TensorView {
  TensorType type;
  std::byte* data = nullptr;

  static TensorView of(const TensorType& type, const void* data) {
    return {type, static_cast<std::byte*>(const_cast<void*>(data))};
  }

  const Shape& shape() const { return type.shape; }
  size_t size() const { return type.shape.elements(); }

  template <typename T>
  T* as() const {
    return reinterpret_cast<T*>(data);
  }
  // Both convert, whatever the dtype.
  template <typename T>
  T get(size_t index) const {
    return load_scalar<T>(type.dtype, data, index);
  }
  template <typename T>
  void set(size_t index, T value) const {
    store_scalar(type.dtype, data, index, value);
  }
  template <typename T>
  std::vector<T> to_vector() const {
    std::vector<T> values(size());
    for (size_t index = 0; index < values.size(); ++index) {
      values[index] = get<T>(index);
    }
    return values;
  }
};

struct Literal {
  TensorType type;
  std::vector<std::byte> bytes;

  Literal() = default;
  explicit Literal(const TensorType& zeroed) : type(zeroed), bytes(zeroed.bytes()) {}
  explicit Literal(const TensorView& source)
      : type(source.type), bytes(source.data, source.data + source.type.bytes()) {}

  TensorView view() const { return TensorView::of(type, bytes.data()); }
  bool operator==(const Literal&) const = default;
};

}  // namespace idaten::ir
