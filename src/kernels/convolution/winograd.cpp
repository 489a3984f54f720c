// The transforms of Winograd's minimal filtering: Y = At [(G g Gt) * (Bt d B)] A.
#include "kernels/convolution/entries.h"
#include "kernels/convolution/store.h"

namespace idaten::kernels::IDATEN_ISA::convolution {
namespace {

template <size_t N>
struct Line {
  F32 at[N];
};

IDATEN_INLINE F32 scale_add(float factor, F32 x, F32 y) {
  return multiply_add(broadcast(factor), x, y);
}

// The transforms along one axis.
template <size_t Size>
struct Transforms;

// At the points 0, 1, -1 and infinity.
template <>
struct Transforms<2> {
  static IDATEN_INLINE Line<4> weights(const F32 (&g)[3]) {
    return {{g[0], (g[0] + g[2] + g[1]) * 0.5F, (g[0] + g[2] - g[1]) * 0.5F, g[2]}};
  }
  static IDATEN_INLINE Line<4> input(const F32 (&d)[4]) {
    return {{d[0] - d[2], d[1] + d[2], d[2] - d[1], d[3] - d[1]}};
  }
  static IDATEN_INLINE Line<2> output(const F32 (&m)[4]) {
    return {{m[0] + m[1] + m[2], m[1] - m[2] + m[3]}};
  }
};

// At the points 0, 1, -1, 2, -2 and infinity.
template <>
struct Transforms<4> {
  static IDATEN_INLINE Line<6> weights(const F32 (&g)[3]) {
    const F32 near = g[0] + g[2];
    const F32 far = scale_add(4, g[2], g[0]);
    return {{g[0] * 0.25F, (near + g[1]) * (-1.0F / 6), (near - g[1]) * (-1.0F / 6),
             scale_add(2, g[1], far) * (1.0F / 24), scale_add(-2, g[1], far) * (1.0F / 24), g[2]}};
  }
  static IDATEN_INLINE Line<6> input(const F32 (&d)[6]) {
    const F32 near_even = scale_add(-4, d[2], d[4]);
    const F32 near_odd = scale_add(-4, d[1], d[3]);
    const F32 far_even = d[4] - d[2];
    const F32 far_odd = d[3] - d[1];
    return {{scale_add(4, d[0] - d[2], far_even), near_even + near_odd, near_even - near_odd,
             scale_add(2, far_odd, far_even), scale_add(-2, far_odd, far_even),
             scale_add(-4, far_odd, d[5] - d[3])}};
  }
  static IDATEN_INLINE Line<4> output(const F32 (&m)[6]) {
    const F32 near_even = m[1] + m[2];
    const F32 near_odd = m[1] - m[2];
    const F32 far_even = m[3] + m[4];
    const F32 far_odd = m[3] - m[4];
    return {{m[0] + near_even + far_even, scale_add(2, far_odd, near_odd),
             scale_add(4, far_even, near_even), scale_add(8, far_odd, near_odd) + m[5]}};
  }
};

// Transforms the columns of the square read(y, x), then its rows, and calls write(y, row).
template <size_t From, size_t To, Line<To> (*Transform)(const F32 (&)[From]), typename Read,
          typename Write>
IDATEN_INLINE void transform_square(const Read& read, const Write& write) {
  F32 halfway[To][From];
  repeat<From>([&](size_t x) {
    F32 column[From];
    repeat<From>([&](size_t y) { column[y] = read(y, x); });
    const Line<To> line = Transform(column);
    repeat<To>([&](size_t y) { halfway[y][x] = line.at[y]; });
  });
  repeat<To>([&](size_t y) { write(y, Transform(halfway[y])); });
}

// Calls body(index, image, y, x) with the first output of each tile.
template <size_t Size, typename Body>
IDATEN_INLINE void for_each_tile(const WinogradTiles& tiles, const Body& body) {
  for (size_t index = 0; index < tiles.count; ++index) {
    const size_t row = (tiles.first + index) / tiles.columns.tiles;
    const size_t column = (tiles.first + index) % tiles.columns.tiles;
    body(index, row / tiles.rows.tiles, row % tiles.rows.tiles * Size, column * Size);
  }
}

}  // namespace

template <size_t Size>
[[gnu::flatten]] void Winograd<Size>::transform_weights(const float* taps, size_t floats,
                                                        float* points) {
  constexpr size_t side = Size + 2;
  for (size_t index = 0; index < floats; index += lanes) {
    transform_square<3, side, Transforms<Size>::weights>(
        [&](size_t y, size_t x) { return load<F32>(taps + (y * 3 + x) * floats + index); },
        [&](size_t y, const Line<side>& row) {
          repeat<side>(
              [&](size_t x) { store(points + (y * side + x) * floats + index, row.at[x]); });
        });
  }
}

template <size_t Size>
[[gnu::flatten]] void Winograd<Size>::transform_input(const WinogradTiles& tiles,
                                                      const float* input, ptrdiff_t pixel_stride,
                                                      const WinogradMatrices& to) {
  constexpr size_t side = Size + 2;
  const auto height = static_cast<ptrdiff_t>(tiles.rows.input);
  const auto width = static_cast<ptrdiff_t>(tiles.columns.input);
  const size_t point_stride = to.point_stride;
  for_each_tile<Size>(tiles, [&](size_t index, ptrdiff_t image, ptrdiff_t top, ptrdiff_t left) {
    top -= tiles.rows.padding;
    left -= tiles.columns.padding;
    const uint32_t columns = bits_between<side>(-left, width - left);
    const uint32_t rows = bits_between<side>(-top, height - top);
    uint64_t inside = 0;
    repeat<side>([&](size_t y) { inside |= uint64_t{rows >> y & 1 ? columns : 0} << y * side; });
    const ptrdiff_t corner = ((image * height + top) * width + left) * pixel_stride;
    for (size_t channel = 0; channel < to.channels; channel += lanes) {
      const size_t count = smaller(lanes, to.channels - channel);
      const uint64_t bits = opaque(inside);
      const ptrdiff_t step = opaque(pixel_stride);
      const ptrdiff_t row_step = step * width;
      float* point = to.data + index * to.tile_stride + channel;
      transform_square<side, side, Transforms<Size>::input>(
          [&](ptrdiff_t y, ptrdiff_t x) {
            return __builtin_expect(bits >> (y * side + x) & 1, 1)
                       ? load_floats(input + channel + (corner + y * row_step + x * step), count)
                       : F32{};
          },
          [&](size_t /*y*/, const Line<side>& row) {
            repeat<side>([&](size_t x) {
              store(point, row.at[x]);
              point = opaque(point + point_stride);
            });
          });
    }
  });
}

template <size_t Size>
[[gnu::flatten]] void Winograd<Size>::transform_output(const WinogradTiles& tiles,
                                                       const WinogradMatrices& from,
                                                       const Destination& destination) {
  constexpr size_t side = Size + 2;
  const size_t height = tiles.rows.output;
  const size_t width = tiles.columns.output;
  for_each_tile<Size>(tiles, [&](size_t index, size_t image, size_t top, size_t left) {
    const uint32_t columns = bits_between<Size>(0, static_cast<ptrdiff_t>(width - left));
    uint32_t wanted = 0;
    repeat<Size>([&](size_t y) { wanted |= (top + y < height ? columns : 0) << y * Size; });
    const size_t corner = (image * height + top) * width + left;
    for_each_vector(from.channels, [&](size_t channel, size_t count) {
      const float* points = from.data + index * from.tile_stride + channel;
      const size_t point_stride = opaque(from.point_stride);
      Tile<Size * Size, 1> tile;
      transform_square<side, Size, Transforms<Size>::output>(
          [&](size_t y, size_t x) { return load<F32>(points + (y * side + x) * point_stride); },
          [&](size_t y, const Line<Size>& row) {
            repeat<Size>([&](size_t x) { tile.sums[y * Size + x][0] = row.at[x]; });
          });
      tile.finish(
          destination, [&](size_t pixel) { return corner + pixel / Size * width + pixel % Size; },
          opaque(wanted), channel, count);
    });
  });
}

template struct Winograd<2>;
template struct Winograd<4>;

}  // namespace idaten::kernels::IDATEN_ISA::convolution
