#include "reference/numbers.h"

#include <bit>
#include <cmath>
#include <cstring>

namespace idaten::reference {
namespace {

// Calls body(dtype) with a constant for the dtypes that models mostly hold, which moves the choice
// of conversion out of the body's loop.
template <typename Body>
void specialised(DType dtype, const Body& body) {
  if (dtype == DType::F32) {
    body(std::integral_constant<DType, DType::F32>());
  } else if (dtype == DType::I64) {
    body(std::integral_constant<DType, DType::I64>());
  } else if (dtype == DType::Bool) {
    body(std::integral_constant<DType, DType::Bool>());
  } else {
    body(dtype);
  }
}

}  // namespace

template <typename T>
[[gnu::flatten]] void read(const ir::TensorView& tensor, const Elements& elements, T* numbers) {
  specialised(tensor.type.dtype, [data = tensor.data, elements, numbers](auto dtype) {
    for (size_t index = 0; index < elements.count; ++index) {
      numbers[index] = load_scalar<T>(dtype, data, elements.first + index * elements.step);
    }
  });
}

template <typename T>
[[gnu::flatten]] void write(const ir::TensorView& tensor, const Elements& elements,
                            const T* numbers) {
  specialised(tensor.type.dtype, [data = tensor.data, elements, numbers](auto dtype) {
    for (size_t index = 0; index < elements.count; ++index) {
      store_scalar(dtype, data, elements.first + index * elements.step, numbers[index]);
    }
  });
}

template void read(const ir::TensorView&, const Elements&, double*);
template void read(const ir::TensorView&, const Elements&, int64_t*);
template void read(const ir::TensorView&, const Elements&, uint64_t*);
template void write(const ir::TensorView&, const Elements&, const double*);
template void write(const ir::TensorView&, const Elements&, const int64_t*);
template void write(const ir::TensorView&, const Elements&, const uint64_t*);

double number_at(const ir::TensorView* tensor, size_t index, double fallback) {
  return tensor == nullptr ? fallback : tensor->get<double>(index);
}

uint64_t sort_key(const ir::TensorView& tensor, size_t index) {
  constexpr uint64_t sign = uint64_t{1} << 63;
  if (!is_float(tensor.type.dtype)) {
    return tensor.get<uint64_t>(index) ^ (tensor.type.dtype == DType::U64 ? 0 : sign);
  }
  const auto value = tensor.get<double>(index);
  const auto magnitude = std::bit_cast<uint64_t>(std::abs(value));
  return std::isnan(value) ? UINT64_MAX : value < 0 ? sign - magnitude : sign + magnitude;
}

void copy_elements(const ir::TensorView& from, size_t from_first, const ir::TensorView& to,
                   size_t to_first, size_t count) {
  // An empty tensor's data may be null, which memcpy does not allow.
  if (count != 0) {
    const size_t size = size_of(to.type.dtype);
    std::memcpy(to.data + to_first * size, from.data + from_first * size, count * size);
  }
}

}  // namespace idaten::reference
