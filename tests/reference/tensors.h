// Small tensors written out by hand.
#pragma once

#include <ostream>
#include <vector>

#include "ir/tensor.h"

namespace idaten::ir {

inline void PrintTo(const Literal& literal, std::ostream* out) {
  *out << name_of(literal.type.dtype) << literal.type.shape.to_string();
  for (const double value : literal.view().to_vector<double>()) {
    *out << ' ' << value;
  }
}

}  // namespace idaten::ir

namespace idaten::testing {

template <typename T>
ir::Literal literal_of(DType dtype, const Shape& shape, std::initializer_list<T> values) {
  ir::Literal literal(ir::TensorType{dtype, shape});
  size_t index = 0;
  for (const T value : values) {
    literal.view().set(index++, value);
  }
  return literal;
}

inline ir::Literal f32(const Shape& shape, std::initializer_list<double> values) {
  return literal_of(DType::F32, shape, values);
}

inline ir::Literal i64(const Shape& shape, std::initializer_list<int64_t> values) {
  return literal_of(DType::I64, shape, values);
}

// A vector.
inline ir::Literal list(std::initializer_list<int64_t> values, DType dtype = DType::I64) {
  return literal_of(dtype, {values.size()}, values);
}

}  // namespace idaten::testing
