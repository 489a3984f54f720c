// Copies between any two layouts.
#include "kernels/elementwise/patch.h"
#include "kernels/simd/transpose.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {
namespace {

template <typename T>
IDATEN_INLINE void copy_row(const std::byte* from, ptrdiff_t from_stride, std::byte* to,
                            ptrdiff_t to_stride, size_t count) {
  for (ptrdiff_t index = 0; index < static_cast<ptrdiff_t>(count); ++index) {
    store(to + index * to_stride, load<T>(from + index * from_stride));
  }
}

template <typename T>
void copy_elements(const Patch& patch) {
  constexpr ptrdiff_t size = sizeof(T);
  const Plane out = patch.planes[0];
  const Plane in = patch.planes[1];
  for (size_t row = 0; row < patch.rows; ++row) {
    const std::byte* from = address(in, row, 0);
    std::byte* to = address(out, row, 0);
    // Constant strides let the compiler vectorise.
    if (out.column_stride == size && in.column_stride == size) {
      copy_row<T>(from, size, to, size, patch.columns);
    } else if (out.column_stride == size && in.column_stride == 0) {
      copy_row<T>(from, 0, to, size, patch.columns);
    } else {
      copy_row<T>(from, in.column_stride, to, out.column_stride, patch.columns);
    }
  }
}

IDATEN_INLINE void transpose_tile(const std::byte* from, ptrdiff_t from_stride, std::byte* to,
                                  ptrdiff_t to_stride, size_t rows, size_t columns) {
  F32 tile[lanes];
  IDATEN_UNROLL
  for (size_t column = 0; column < lanes; ++column) {
    const auto offset = static_cast<ptrdiff_t>(column) * from_stride;
    tile[column] = column < columns ? Floats::read(from + offset, rows) : F32{};
  }
  transpose(tile);
  IDATEN_UNROLL
  for (size_t row = 0; row < lanes; ++row) {
    if (row < rows) {
      Floats::write(to + static_cast<ptrdiff_t>(row) * to_stride, tile[row], columns);
    }
  }
}

// The input's rows are adjacent, and so are the result's columns.
void transpose_words(const Patch& patch, size_t first_row) {
  const Plane out = patch.planes[0];
  const Plane in = patch.planes[1];
  for (size_t row = first_row; row < patch.rows; row += lanes) {
    for (size_t column = 0; column < patch.columns; column += lanes) {
      const std::byte* from = address(in, row, column);
      std::byte* to = address(out, row, column);
      if (row + lanes <= patch.rows && column + lanes <= patch.columns) {
        transpose_tile(from, in.column_stride, to, out.row_stride, lanes, lanes);
      } else {
        transpose_tile(from, in.column_stride, to, out.row_stride, smaller(lanes, patch.rows - row),
                       smaller(lanes, patch.columns - column));
      }
    }
  }
}

// A transpose into dense rows so short that a tile would be mostly empty, as an RGB image's are.
template <size_t... Column>
void interleave_words(const Patch& patch, std::index_sequence<Column...> /*columns*/) {
  const Plane out = patch.planes[0];
  const Plane in = patch.planes[1];
  const size_t whole = patch.rows / lanes * lanes;
  for (size_t row = 0; row < whole; row += lanes) {
    const F32 columns[] = {load<F32>(address(in, row, Column))...};
    (store(address(out, row, 0) + Column * vector_bytes, interleave<Column>(columns)), ...);
  }
  transpose_words(patch, whole);
}

[[gnu::flatten]] void copy_runs_of_words(const Patch& patch) {
  map<Floats, Floats>(patch, [](F32 values) { return values; });
}

void copy_words(const Patch& patch) {
  constexpr ptrdiff_t word = 4;
  const Plane& out = patch.planes[0];
  const Plane& in = patch.planes[1];
  const bool has_runs = in.column_stride == word || in.column_stride == 0;
  if (out.column_stride != word || (!has_runs && in.row_stride != word)) {
    copy_elements<uint32_t>(patch);
  } else if (has_runs) {
    copy_runs_of_words(patch);
  } else if (patch.columns == 2 && out.row_stride == 2 * word) {
    interleave_words(patch, std::make_index_sequence<2>());
  } else if (patch.columns == 3 && out.row_stride == 3 * word) {
    interleave_words(patch, std::make_index_sequence<3>());
  } else if (patch.columns == 4 && out.row_stride == 4 * word) {
    interleave_words(patch, std::make_index_sequence<4>());
  } else {
    transpose_words(patch, 0);
  }
}

}  // namespace

PatchKernel copy(size_t element_bytes) {
  switch (element_bytes) {
    case 1:
      return copy_elements<uint8_t>;
    case 2:
      return copy_elements<uint16_t>;
    case 4:
      return copy_words;
    case 8:
      return copy_elements<uint64_t>;
    default:
      return nullptr;
  }
}

}  // namespace idaten::kernels::IDATEN_ISA::elementwise
