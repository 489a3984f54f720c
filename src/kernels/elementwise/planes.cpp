// Pooling and resizing, with a row's pixels in the lanes.
#include "kernels/elementwise/pixels.h"
#include "kernels/simd/transpose.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {
namespace {

// Counts through the rows of all planes.
struct RowPlace {
  size_t height;
  size_t row;
  size_t plane = row / height;
  size_t y = row % height;

  IDATEN_INLINE void advance() {
    ++row;
    y = y + 1 == height ? 0 : y + 1;
    plane += y == 0 ? 1 : 0;
  }
};

// Windows are combined downwards into padded rows in scratch, and then across. With this many rows
// between the two, the stores are over before the loads that straddle them.
constexpr size_t band = 8;

IDATEN_INLINE size_t padded_width(const PoolAxis& axis) {
  return (pieces(larger(axis.input, axis.output * axis.stride), lanes) + 4) * lanes;
}

// Its scratch holds the band, a row of the identity, and each output column's number of taps.
template <size_t Size, size_t Stride>
[[gnu::flatten]] void pool_planes(const Pooling pooling, const PlaneRows rows, float identity,
                                  const auto& combine, const auto& finish, float* scratch) {
  const auto& [vertical, horizontal] = pooling;
  const size_t width = padded_width(horizontal);
  for (size_t index = 0; index < (band + 1) * width; index += lanes) {
    store(scratch + index, broadcast(identity));
  }
  RowPlace place = {static_cast<size_t>(vertical.output), rows.first};
  for (const size_t end = rows.first + rows.count; place.row < end;) {
    const size_t count = smaller(band, end - place.row);
    RowPlace written = place;
    for (size_t row = 0; row < count; ++row, place.advance()) {
      const float* taps[Size];
      IDATEN_UNROLL
      for (size_t tap = 0; tap < Size; ++tap) {
        const size_t y = place.y * vertical.stride + tap - vertical.pad_before;
        taps[tap] = y < static_cast<size_t>(vertical.input)
                        ? rows.in + (place.plane * vertical.input + y) * horizontal.input
                        : scratch + band * width;
      }
      for_each_vector(horizontal.input, [&](size_t x, size_t used) {
        F32 total = load_floats(taps[0] + x, used);
        IDATEN_UNROLL
        for (size_t tap = 1; tap < Size; ++tap) {
          total = combine(total, load_floats(taps[tap] + x, used));
        }
        store(scratch + row * width + lanes + x, keep_first(total, used, identity));
      });
    }
    for (size_t row = 0; row < count; ++row, written.advance()) {
      const float* const in = scratch + row * width + lanes - horizontal.pad_before;
      const auto across = [&](size_t x) {
        F32 total = load<F32>(in + x);
        IDATEN_UNROLL
        for (size_t tap = 1; tap < Size; ++tap) {
          total = combine(total, load<F32>(in + x + tap));
        }
        return total;
      };
      const auto finish_row = finish(written.y);
      for_each_vector(horizontal.output, [&](size_t x, size_t used) {
        F32 total = across(x * Stride);
        if constexpr (Stride == 2) {
          total = shuffle(total, across(2 * x + lanes), [](size_t lane) { return 2 * lane; });
        }
        store_floats(rows.out + written.row * horizontal.output + x, finish_row(total, x), used);
      });
    }
  }
}

IDATEN_INLINE void pool_any(const Pooling& pooling, const PlaneRows& rows, float identity,
                            const auto& combine, const auto& finish, std::byte* scratch) {
  with_count<2>(pooling.horizontal.size - 1, [&](auto more) {
    with_count<2>(pooling.horizontal.stride, [&](auto stride) {
      pool_planes<decltype(more)::value + 1, stride.value>(pooling, rows, identity, combine, finish,
                                                           reinterpret_cast<float*>(scratch));
    });
  });
}

IDATEN_INLINE F32 pick(F32 values, I32 indices) {
#ifdef __clang__
  return __builtin_shufflevector(values, indices);
#else
  return __builtin_shuffle(values, indices);
#endif
}

template <bool Blends>
[[gnu::flatten]] void resize_rows(const SampledAxis vertical, const ColumnSamples columns,
                                  const PlaneRows rows) {
  for (RowPlace place = {vertical.output, rows.first}; place.row < rows.first + rows.count;
       place.advance()) {
    const Sample y = vertical.samples[place.y];
    const float* const plane = rows.in + place.plane * vertical.input * columns.input;
    for_each_vector(columns.output, [&](size_t x, size_t used) {
      const int32_t start = columns.first[x];
      const auto along = [&](size_t row) {
        const F32 near =
            load_floats(plane + row * columns.input + start, smaller(lanes, columns.input - start));
        const F32 first = pick(near, load<I32>(columns.first + x) - start);
        return Blends ? blend(first, pick(near, load<I32>(columns.second + x) - start),
                              load<F32>(columns.shares + x))
                      : first;
      };
      store_floats(
          rows.out + place.row * columns.output + x,
          Blends ? blend(along(y.first), along(y.second), broadcast(y.share)) : along(y.first),
          used);
    });
  }
}

}  // namespace

size_t pool_scratch_bytes(const Pooling& pooling) {
  return (band + 2) * padded_width(pooling.horizontal) * sizeof(float);
}

void average_planes(const Pooling& pooling, const PlaneRows& rows, bool counts_padding,
                    std::byte* scratch) {
  const auto share_of = [counts_padding](const PoolAxis& axis, size_t output) {
    const ptrdiff_t taps =
        counts_padding ? padded_taps(axis, output) : taps_within(axis, output, 0, axis.input).count;
    return 1.0F / static_cast<float>(larger<ptrdiff_t>(taps, 1));
  };
  float* const shares =
      reinterpret_cast<float*>(scratch) + (band + 1) * padded_width(pooling.horizontal);
  for (size_t x = 0; x < pieces(pooling.horizontal.output, lanes) * lanes; ++x) {
    shares[x] = share_of(pooling.horizontal, x);
  }
  const auto finish = [&](size_t y) {
    return [shares, share = share_of(pooling.vertical, y)](F32 total, size_t x) {
      return total * (load<F32>(shares + x) * share);
    };
  };
  pool_any(pooling, rows, 0, [](F32 a, F32 b) { return a + b; }, finish, scratch);
}

void maximum_planes(const Pooling& pooling, const PlaneRows& rows, std::byte* scratch) {
  const auto finish = [](size_t /*y*/) { return [](F32 total, size_t /*x*/) { return total; }; };
  pool_any(pooling, rows, -infinity, [](F32 a, F32 b) { return maximum(b, a); }, finish, scratch);
}

void resize_planes(const SampledAxis& vertical, const ColumnSamples& columns,
                   const PlaneRows& rows) {
  (columns.shares != nullptr ? resize_rows<true> : resize_rows<false>)(vertical, columns, rows);
}

}  // namespace idaten::kernels::IDATEN_ISA::elementwise
