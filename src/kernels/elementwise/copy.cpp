// Copies between any two layouts.
#include "kernels/elementwise/patch.h"
#include "kernels/simd/transpose.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {
namespace {

template <typename T>
void copy_elements(const Patch patch) {
  for (size_t row = 0; row < patch.rows; ++row) {
    for (size_t column = 0; column < patch.columns; ++column) {
      store(address(patch.planes[0], row, column), load<T>(address(patch.planes[1], row, column)));
    }
  }
}

// Both planes' columns are adjacent, so only the rows' length in bytes matters.
[[gnu::flatten]] void copy_runs(const Patch patch, size_t length) {
  // The C library knows whether this CPU can write whole cache lines without reading them.
  constexpr size_t long_run = 4096;
  if (length >= long_run) {
    for (size_t row = 0; row < patch.rows; ++row) {
      __builtin_memmove(address(patch.planes[0], row, 0), address(patch.planes[1], row, 0), length);
    }
    return;
  }
  with_width(length, [&]<size_t Width>(Count<Width> /*width*/) {
    for (size_t row = 0; row < patch.rows; ++row) {
      const std::byte* const from = address(patch.planes[1], row, 0);
      std::byte* const to = address(patch.planes[0], row, 0);
      for_each_overlapping<Width>(
          length, [&](size_t index) { store(to + index, load<ByteVector<Width>>(from + index)); });
    }
  });
}

template <typename T>
[[gnu::flatten]] void fill_runs(const Patch patch) {
  using Vector [[gnu::vector_size(vector_bytes)]] = T;
  for (size_t row = 0; row < patch.rows; ++row) {
    const auto repeated = bits_as<U8>(load<T>(address(patch.planes[1], row, 0)) + Vector{});
    std::byte* const to = address(patch.planes[0], row, 0);
    if (const size_t length = patch.columns * sizeof(T); length < vector_bytes) {
      store_bytes<vector_bytes>(to, repeated, length);
    } else {
      for_each_overlapping<vector_bytes>(length,
                                         [&](size_t index) { store(to + index, repeated); });
    }
  }
}

template <typename Element>
IDATEN_INLINE void transpose_tile(const std::byte* from, ptrdiff_t from_stride, std::byte* to,
                                  ptrdiff_t to_stride, size_t rows, size_t columns) {
  I32 tile[lanes];
  IDATEN_UNROLL
  for (size_t column = 0; column < lanes; ++column) {
    const auto offset = static_cast<ptrdiff_t>(column) * from_stride;
    tile[column] = column < columns ? Element::read(from + offset, rows) : I32{};
  }
  transpose(tile);
  IDATEN_UNROLL
  for (size_t row = 0; row < lanes; ++row) {
    if (row < rows) {
      Element::write(to + static_cast<ptrdiff_t>(row) * to_stride, tile[row], columns);
    }
  }
}

// The input's rows are adjacent, and so are the result's columns. Where there is room, the last
// tile overlaps the one before.
template <typename Element, typename T>
void transpose_tiles(const Patch patch) {
  const Plane out = patch.planes[0];
  const Plane in = patch.planes[1];
  const size_t rows = smaller(lanes, patch.rows);
  const size_t columns = smaller(lanes, patch.columns);
  const auto each_tile = [&](size_t height, size_t width) __attribute__((always_inline)) {
    for (size_t next_row = 0; next_row < patch.rows; next_row += lanes) {
      for (size_t next_column = 0; next_column < patch.columns; next_column += lanes) {
        const size_t row = smaller(next_row, patch.rows - height);
        const size_t column = smaller(next_column, patch.columns - width);
        transpose_tile<Element>(address(in, row, column), in.column_stride,
                                address(out, row, column), out.row_stride, height, width);
      }
    }
  };
  if (rows == lanes && columns == lanes) {
    each_tile(lanes, lanes);
  } else if constexpr (has_masked_bytes) {
    each_tile(rows, columns);
  } else {
    copy_elements<T>(patch);
  }
}

constexpr size_t square_bytes = 16;  // Of a row. Zips that stay within so many are the quick ones.

// Rows of squares that lie `stride` apart, end to end.
template <size_t... Byte>
IDATEN_INLINE auto load_rows(const std::byte* from, ptrdiff_t stride,
                             std::index_sequence<Byte...> /*bytes*/) {
  constexpr ptrdiff_t squares = sizeof...(Byte) / square_bytes;
  if constexpr (squares == 1) {
    return load<ByteVector<square_bytes>>(from);
  } else {
    constexpr auto half = std::make_index_sequence<sizeof...(Byte) / 2>();
    return __builtin_shufflevector(load_rows(from, stride, half),
                                   load_rows(from + squares / 2 * stride, stride, half), Byte...);
  }
}

// Alternates between the same half of two rows of each square.
template <size_t Half, typename Row, size_t... Lane>
IDATEN_INLINE Row zip_rows(Row first, Row second, std::index_sequence<Lane...> /*lanes*/) {
  constexpr size_t side = square_bytes / sizeof(first[0]);
  return __builtin_shufflevector(
      first, second,
      (Lane % 2 * sizeof...(Lane) + Lane / side * side + (Half * side + Lane % side) / 2)...);
}

// Squares of narrow elements, side by side in the result, where they take `Bytes` of each row.
// Zipping a square's upper half with its lower as often as its side has bits transposes it.
template <typename T, size_t Bytes, size_t... Line>
[[gnu::flatten]] void transpose_squares(const Patch patch, std::index_sequence<Line...> /*lines*/) {
  constexpr size_t side = sizeof...(Line);
  constexpr size_t width = Bytes / sizeof(T);
  using Row [[gnu::vector_size(Bytes)]] = T;
  const Plane out = patch.planes[0];
  const Plane in = patch.planes[1];
  for_each_overlapping<side>(patch.rows, [&](size_t row) {
    for_each_overlapping<width>(patch.columns, [&](size_t column) {
      Row rows[side];
      const std::byte* from = address(in, row, column);
      IDATEN_UNROLL
      for (size_t line = 0; line < side; ++line, from = opaque(from + in.column_stride)) {
        rows[line] = bits_as<Row>(load_rows(from, static_cast<ptrdiff_t>(side) * in.column_stride,
                                            std::make_index_sequence<Bytes>()));
      }
      IDATEN_UNROLL
      for (int bit = 0; bit < __builtin_ctz(side); ++bit) {
        const Row zipped[] = {zip_rows<Line % 2>(rows[Line / 2], rows[(Line + side) / 2],
                                                 std::make_index_sequence<width>())...};
        ((rows[Line] = zipped[Line]), ...);
      }
      std::byte* to = address(out, row, column);
      ((store(to, rows[Line]), to = opaque(to + out.row_stride)), ...);
    });
  });
}

// Transposes to and from dense runs so short that a tile would be mostly empty, as RGB pixels are.
template <typename Element, size_t... Column>
void interleave_columns(const Patch patch, std::index_sequence<Column...> /*columns*/) {
  for_each_overlapping<lanes>(patch.rows, [&](size_t row) {
    const I32 columns[] = {Element::read(address(patch.planes[1], row, Column), lanes)...};
    std::byte* const to = address(patch.planes[0], row, 0);
    (Element::write(to + Column * lanes * Element::bytes, interleave<Column>(columns), lanes), ...);
  });
}

// Lanes Row, Row + Parts, ... of the vectors laid end to end, as far as vector Last holds them.
template <size_t Row, size_t Parts, size_t Last = Parts - 1>
IDATEN_INLINE I32 deinterleave(const I32 (&parts)[Parts]) {
  constexpr auto source = [](size_t lane) {
    const size_t place = lane * Parts + Row;
    return place / lanes == Last ? lanes + place % lanes : Last == 1 ? place % lanes : lane;
  };
  if constexpr (Last == 1) {
    return shuffle(parts[0], parts[1], source);
  } else {
    return shuffle(deinterleave<Row, Parts, Last - 1>(parts), parts[Last], source);
  }
}

template <typename Element, size_t... Row>
void deinterleave_rows(const Patch patch, std::index_sequence<Row...> /*rows*/) {
  for_each_overlapping<lanes>(patch.columns, [&](size_t column) {
    const std::byte* const from = address(patch.planes[1], 0, column);
    const I32 parts[] = {Element::read(from + Row * lanes * Element::bytes, lanes)...};
    (Element::write(address(patch.planes[0], Row, column), deinterleave<Row>(parts), lanes), ...);
  });
}

template <typename Element, typename T>
void transpose_patch(const Patch& patch) {
  const auto is_few = [](size_t count, ptrdiff_t stride) {
    return count >= 2 && count <= 4 && stride == static_cast<ptrdiff_t>(count * sizeof(T));
  };
  if constexpr (sizeof(T) < 4) {
    constexpr auto lines = std::make_index_sequence<square_bytes / sizeof(T)>();
    if (smaller(patch.rows, patch.columns) >= lines.size()) {
      // Only AVX-512 gains much from several squares at once: it stores whole cache lines.
      constexpr size_t widest = has_masked_bytes ? vector_bytes : square_bytes;
      return patch.columns * sizeof(T) >= widest ? transpose_squares<T, widest>(patch, lines)
                                                 : transpose_squares<T, square_bytes>(patch, lines);
    }
  }
  if (patch.rows >= lanes && is_few(patch.columns, patch.planes[0].row_stride)) {
    with_count<3>(patch.columns - 1, [&](auto more) {
      interleave_columns<Element>(patch, std::make_index_sequence<more.value + 1>());
    });
  } else if (patch.columns >= lanes && is_few(patch.rows, patch.planes[1].column_stride)) {
    with_count<3>(patch.rows - 1, [&](auto more) {
      deinterleave_rows<Element>(patch, std::make_index_sequence<more.value + 1>());
    });
  } else {
    transpose_tiles<Element, T>(patch);
  }
}

template <typename T, typename Element = void>
void copy_patch(const Patch& patch) {
  constexpr ptrdiff_t size = sizeof(T);
  const Plane& in = patch.planes[1];
  if (patch.planes[0].column_stride == size) {
    if (in.column_stride == size) {
      return copy_runs(patch, patch.columns * size);
    }
    if (in.column_stride == 0) {
      return fill_runs<T>(patch);
    }
    if constexpr (size <= 4) {
      if (in.row_stride == size) {
        return transpose_patch<Element, T>(patch);
      }
    }
  }
  copy_elements<T>(patch);
}

}  // namespace

PatchKernel copy(size_t element_bytes) {
  switch (element_bytes) {
    case 1:
      return copy_patch<uint8_t, Bytes>;
    case 2:
      return copy_patch<uint16_t, Shorts>;
    case 4:
      return copy_patch<uint32_t, Integers>;
    case 8:
      return copy_patch<uint64_t>;
    default:
      return nullptr;
  }
}

}  // namespace idaten::kernels::IDATEN_ISA::elementwise
