// Arithmetic is written for three types, which between them hold every dtype exactly: double,
// int64_t and uint64_t. Elements are converted a run at a time.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "ir/tensor.h"

namespace idaten::reference {

// Calls body(T{}) with the type that holds the dtype.
template <typename Body>
void with_number_type(DType dtype, const Body& body) {
  if (is_float(dtype)) {
    body(double{});
  } else if (dtype == DType::U64) {
    body(uint64_t{});
  } else {
    body(int64_t{});
  }
}

// As many numbers as are converted at once on the stack.
inline constexpr size_t chunk_size = 256;
template <typename T>
using Chunk = std::array<T, chunk_size>;

// Evenly spaced elements of a tensor.
struct Elements {
  size_t first;
  size_t count;
  size_t step = 1;
};

template <typename T>
void read(const ir::TensorView& tensor, const Elements& elements, T* numbers);
// Integers wrap, and floats saturate if the tensor holds integers.
template <typename T>
void write(const ir::TensorView& tensor, const Elements& elements, const T* numbers);

// An absent tensor reads as `fallback` throughout.
double number_at(const ir::TensorView* tensor, size_t index, double fallback = 0);

// Keys compare as the elements do, and NaN is above every number.
uint64_t sort_key(const ir::TensorView& tensor, size_t index);

// Of tensors of one dtype.
void copy_elements(const ir::TensorView& from, size_t from_first, const ir::TensorView& to,
                   size_t to_first, size_t count = 1);

}  // namespace idaten::reference
