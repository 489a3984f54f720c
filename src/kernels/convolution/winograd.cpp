// The transforms of Winograd's minimal filtering: Y = At [(G g Gt) * (Bt d B)] A.
#include "kernels/convolution/entries.h"
#include "kernels/convolution/store.h"

namespace idaten::kernels::IDATEN_ISA::convolution {
namespace {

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

// A bit for each pixel of a square that lies in the image, row by row.
template <size_t Side>
IDATEN_INLINE uint64_t pixels_inside(const WinogradTiles& tiles, ptrdiff_t left) {
  const uint32_t columns = bits_between<Side>(-left, tiles.width - left);
  const uint32_t rows = bits_between<Side>(-tiles.top, tiles.height - tiles.top);
  uint64_t inside = 0;
  repeat<Side>([&](size_t y) { inside |= uint64_t{rows >> y & 1 ? columns : 0} << y * Side; });
  return inside;
}

template <size_t Side>
constexpr uint64_t all_pixels = (uint64_t{1} << Side * Side) - 1;

template <typename Scheme, typename Load>
IDATEN_INLINE void transform_weight_row(const Load& load_taps, size_t floats, size_t row,
                                        float* weights) {
  constexpr size_t taps = Scheme::shape.taps;
  F32 factors[taps];
  repeat<taps>([&](size_t y) {
    F32 unit[taps] = {};
    unit[y] = broadcast(1.0F);
    factors[y] = Scheme::weights(unit).at[row];
  });
  for (size_t index = 0; index < floats; index += lanes) {
    F32 combined[taps] = {};
    repeat<taps>([&](size_t y) {
      if (factors[y][0] != 0) {
        repeat<taps>([&](size_t x) {
          combined[x] =
              multiply_add(factors[y], load_taps((y * taps + x) * floats + index), combined[x]);
        });
      }
    });
    const auto line = Scheme::weights(combined);
    repeat<Scheme::shape.weights>(
        [&](size_t x) { store(weights + x * floats + index, line.at[x]); });
  }
}

}  // namespace

template <typename Scheme>
[[gnu::flatten]] void Winograd<Scheme>::transform_weights(const void* taps, DType type,
                                                          size_t floats, size_t row,
                                                          float* weights) {
  const auto* const words = static_cast<const uint16_t*>(taps);
  const auto load_taps = [=](size_t index) {
    return type == DType::F32   ? load<F32>(static_cast<const float*>(taps) + index)
           : type == DType::F16 ? load_f16(words + index)
                                : load_bf16(words + index);
  };
  transform_weight_row<Scheme>(load_taps, floats, row, weights);
}

template <typename Scheme>
[[gnu::flatten]] void Winograd<Scheme>::transform_input(const WinogradTiles& tiles,
                                                        const float* image, ptrdiff_t pixel_stride,
                                                        const WinogradMatrices& matrices) {
  constexpr WinogradShape shape = Scheme::shape;
  constexpr size_t side = shape.terms;
  const WinogradMatrices to = matrices;  // A copy, which the stores cannot alias.
  const ptrdiff_t row_stride = tiles.width * pixel_stride;
  for (size_t index = 0; index < tiles.count; ++index) {
    const auto left = tiles.left + static_cast<ptrdiff_t>(index * shape.size * shape.stride);
    const uint64_t inside = pixels_inside<side>(tiles, left);
    const ptrdiff_t corner = tiles.top * row_stride + left * pixel_stride;
    const auto transform = [&](size_t channel, size_t count, uint64_t bits) {
      const ptrdiff_t step = opaque(pixel_stride);
      const ptrdiff_t row_step = opaque(row_stride);
      float* term = to.data + index * to.tile_stride + channel / lanes * to.vector_stride;
      transform_square<side, side, Scheme::terms>(
          [&](ptrdiff_t y, ptrdiff_t x) {
            return __builtin_expect(bits >> (y * side + x) & 1, 1)
                       ? load_floats(image + channel + (corner + y * row_step + x * step), count)
                       : F32{};
          },
          [&](size_t /*y*/, const Line<side>& row) {
            repeat<side>([&](size_t x) {
              store(term, row.at[x]);
              term = opaque(term + to.point_stride);
            });
          });
    };
    size_t channel = 0;
    for (; inside == all_pixels<side> && channel + lanes <= to.channels; channel += lanes) {
      transform(channel, lanes, all_pixels<side>);
    }
    for (; channel < to.channels; channel += lanes) {
      transform(channel, smaller(lanes, to.channels - channel), opaque(inside));
    }
  }
}

template <typename Scheme>
[[gnu::flatten]] void Winograd<Scheme>::transform_output(const WinogradTiles& tiles,
                                                         const WinogradMatrices& from,
                                                         const Destination& destination) {
  constexpr size_t size = Scheme::shape.size;
  constexpr size_t side = Scheme::shape.points;
  const auto width = static_cast<size_t>(tiles.width);
  for (size_t index = 0; index < tiles.count; ++index) {
    const auto left = tiles.left + static_cast<ptrdiff_t>(index * size);
    const auto wanted = static_cast<uint32_t>(pixels_inside<size>(tiles, left));
    const auto corner = static_cast<size_t>(tiles.top * tiles.width + left);
    const auto transform = [&](size_t channel, size_t count, uint32_t bits) {
      const float* points =
          from.data + index * from.tile_stride + channel / lanes * from.vector_stride;
      const size_t point_stride = opaque(from.point_stride);
      Tile<size * size, 1> tile;
      transform_square<side, size, Scheme::outputs>(
          [&](size_t y, size_t x) { return load<F32>(points + (y * side + x) * point_stride); },
          [&](size_t y, const Line<size>& row) {
            repeat<size>([&](size_t x) { tile.sums[y * size + x][0] = row.at[x]; });
          });
      tile.finish(
          destination, [&](size_t pixel) { return corner + pixel / size * width + pixel % size; },
          bits, channel, count);
    };
    size_t channel = 0;
    for (; wanted == all_pixels<size> && channel + lanes <= from.channels; channel += lanes) {
      transform(channel, lanes, ~0U);
    }
    for (; channel < from.channels; channel += lanes) {
      transform(channel, smaller(lanes, from.channels - channel), opaque(wanted));
    }
  }
}

template struct Winograd<TwoOfThree>;
template struct Winograd<SixPoints<4>>;
template struct Winograd<SixPoints<3>>;
template struct Winograd<SixPoints<2>>;
template struct Winograd<TwoOfThreeStrided>;

}  // namespace idaten::kernels::IDATEN_ISA::convolution
