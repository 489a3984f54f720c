// A tensor in memory that belongs to someone else.
#pragma once

#include <cstddef>

#include "ir/graph.h"

namespace idaten::ir {

// Each row is contiguous, and rows are any distance apart, so a slice of columns is a view.
struct TensorView {
  TensorType type{};
  std::byte* data = nullptr;
  size_t row_stride = 0;  // In elements.

  static TensorView dense(const TensorType& type, void* data) {
    return {type, static_cast<std::byte*>(data), type.shape.elements(1)};
  }

  size_t rows() const { return type.shape[0]; }
  size_t row_size() const { return type.shape.elements(1); }

  template <typename T>
  T* row(size_t index) const {
    return reinterpret_cast<T*>(data + index * row_stride * size_of(type.dtype));
  }

  TensorView some_rows(size_t first, size_t count) const {
    TensorView part = {type, row<std::byte>(first), row_stride};
    part.type.shape[0] = count;
    return part;
  }
};

}  // namespace idaten::ir
