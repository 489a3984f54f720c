// The one loop that applies a function of vectors to a patch.
#pragma once

#include <utility>

#include "kernels/elementwise/elements.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {

IDATEN_INLINE std::byte* address(const Plane& plane, size_t row, size_t column) {
  return plane.data + static_cast<ptrdiff_t>(row) * plane.row_stride +
         static_cast<ptrdiff_t>(column) * plane.column_stride;
}

// One row of an input.
template <typename Element>
class Reader {
 public:
  IDATEN_INLINE Reader(const Plane& plane, size_t row)
      : start_(address(plane, row, 0)), repeats_(plane.column_stride == 0) {
    if (repeats_) {
      repeated_ = repeat<Element>(start_);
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
