// The one loop that applies a function of vectors to a patch, and the element types that it reads.
#pragma once

#include <utility>

#include "kernels/elementwise/entries.h"
#include "kernels/simd/elementary.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {

IDATEN_INLINE std::byte* address(const Plane& plane, size_t row, size_t column) {
  return plane.data + static_cast<ptrdiff_t>(row) * plane.row_stride +
         static_cast<ptrdiff_t>(column) * plane.column_stride;
}

// An element type says how `count` elements become the first lanes of a vector, and back.
template <typename Vector>
struct Words {
  static constexpr size_t bytes = 4;

  static IDATEN_INLINE Vector read(const std::byte* from, size_t count) {
    return bits_as<Vector>(load_floats(reinterpret_cast<const float*>(from), count));
  }
  static IDATEN_INLINE void write(std::byte* to, Vector values, size_t count) {
    store_floats(reinterpret_cast<float*>(to), bits_as<F32>(values), count);
  }
};

// Not every ISA can mask narrow elements, so a tail goes through a buffer.
template <size_t Size, auto Load, auto Store>
struct Narrow {
  static constexpr size_t bytes = Size;

  static IDATEN_INLINE auto read(const std::byte* from, size_t count) {
    std::byte buffer[lanes * bytes] = {};
    __builtin_memcpy(buffer, from, count * bytes);
    return Load(buffer);
  }
  static IDATEN_INLINE void write(std::byte* to, auto values, size_t count) {
    std::byte buffer[lanes * bytes];
    Store(buffer, values);
    __builtin_memcpy(to, buffer, count * bytes);
  }
};

using Floats = Words<F32>;
using Integers = Words<I32>;
using Bytes = Narrow<1, load_i8, store_i8>;

// One row of an input.
template <typename Element>
class Reader {
 public:
  IDATEN_INLINE Reader(const Plane& plane, size_t row)
      : start_(address(plane, row, 0)), repeats_(plane.column_stride == 0) {
    if (repeats_) {
      repeated_ = broadcast(Element::read(start_, 1)[0]);
    }
  }

  IDATEN_INLINE auto read(size_t column, size_t count) const {
    return repeats_ ? repeated_ : Element::read(start_ + column * Element::bytes, count);
  }

 private:
  const std::byte* start_;
  bool repeats_;
  decltype(Element::read(nullptr, 0)) repeated_{};
};

template <typename Out, typename Function, typename... Readers>
IDATEN_INLINE void map_row(std::byte* out, size_t columns, const Function& function,
                           Readers... in) {
  for_each_vector(columns, [&](size_t column, size_t count) __attribute__((always_inline)) {
    Out::write(out + column * Out::bytes, function(in.read(column, count)...), count);
  });
}

// The patch is a copy, so that the compiler knows that no store changes it.
template <typename Out, typename... In, typename Function>
IDATEN_INLINE void map(const Patch patch, const Function& function) {
  [&]<size_t... Input>(std::index_sequence<Input...>) {
    for (size_t row = 0; row < patch.rows; ++row) {
      map_row<Out>(address(patch.planes[0], row, 0), patch.columns, function,
                   Reader<In>(patch.planes[1 + Input], row)...);
    }
  }(std::index_sequence_for<In...>());
}

// The kernel of a function that captures nothing.
template <typename Out, typename... In, typename Function>
IDATEN_INLINE PatchKernel kernel_of(Function /*function*/) {
  return [](const Patch& patch) __attribute__((flatten)) { map<Out, In...>(patch, Function()); };
}

}  // namespace idaten::kernels::IDATEN_ISA::elementwise
