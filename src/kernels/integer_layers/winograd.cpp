// Winograd's F(4x4, 3x3) on integers, which gives the very sums of the direct algorithm.
//
// Each axis of the transform is scaled by 24 to clear its fractions. Transformed codes and weights
// fit 16 bits, and everything after their products wraps at 32. That leaves 576 = 9 * 64 times each
// sum: the inverse of 9 and a shift recover it, provided that it fits 26 bits.
#include "kernels/integer_layers/tile.h"

namespace idaten::kernels::IDATEN_ISA::integer_layers {
namespace {

constexpr size_t size = IntegerWinogradKernels::size;
constexpr size_t side = size + 2;
constexpr size_t tile_sums = Winograd::tile_sums;
constexpr uint32_t inverse_of_nine = 0x38e38e39;
static_assert(inverse_of_nine * 9 == 1);

// Applies a transform along both axes. Those below call give(index, value) for each result.
template <size_t In, size_t Out, typename Vector, typename Line, typename Take, typename Give>
IDATEN_INLINE void transform(const Line& line, const Take& take, const Give& give) {
  Vector half[Out][In];
  repeat<In>([&](size_t column) {
    Vector values[In];
    repeat<In>([&](size_t row) { values[row] = take(row, column); });
    line(values, [&](size_t row, Vector value) { half[row][column] = value; });
  });
  repeat<Out>([&](size_t row) {
    line(half[row], [&](size_t column, Vector value) { give(row, column, value); });
  });
}

// The last point keeps a factor of 4 for the outputs, so that no weight grows over 12 times.
constexpr auto weight_line = [](const U16 (&taps)[3], const auto& give) {
  give(0, 6 * taps[0]);
  give(1, -(4 * (taps[0] + taps[1] + taps[2])));
  give(2, -(4 * (taps[0] - taps[1] + taps[2])));
  give(3, taps[0] + 2 * taps[1] + 4 * taps[2]);
  give(4, taps[0] - 2 * taps[1] + 4 * taps[2]);
  give(5, 6 * taps[2]);
};

constexpr auto input_line = [](const U16 (&x)[side], const auto& give) {
  const U16 even = x[4] - x[2];
  const U16 odd = x[3] - x[1];
  const U16 wide_even = x[4] - 4 * x[2];
  const U16 wide_odd = x[3] - 4 * x[1];
  give(0, 4 * (x[0] - x[2]) + even);
  give(1, wide_even + wide_odd);
  give(2, wide_even - wide_odd);
  give(3, even + 2 * odd);
  give(4, even - 2 * odd);
  give(5, x[5] - x[3] - 4 * odd);
};

constexpr auto output_line = [](const U32 (&points)[side], const auto& give) {
  const U32 near_sum = points[1] + points[2];
  const U32 near_difference = points[1] - points[2];
  const U32 far_sum = points[3] + points[4];
  const U32 far_difference = 2 * (points[3] - points[4]);
  give(0, points[0] + near_sum + far_sum);
  give(1, near_difference + far_difference);
  give(2, near_sum + 4 * far_sum);
  give(3, near_difference + 4 * (far_difference + points[5]));
};

// One point's product, and a place in it.
struct Point {
  const std::byte* input;
  size_t tile_step;
  const std::byte* weights;
  size_t steps;
  I32* sums;
  Upcoming upcoming;
};

template <size_t Tiles, size_t Vectors>
[[gnu::noinline, gnu::flatten]] void multiply_point(Point& shared, size_t count) {
  Point point = shared;
  for (; count != 0; --count) {
    Tile<PairDot, Tiles, Vectors> tile;
    for_each_pair<Tiles, Vectors>(
        [&](size_t index, size_t vector) { tile.sums[index][vector] = I32{}; });
    repeat<Tiles>([&](size_t index) {
      tile.inputs[index] = opaque(point.input);
      point.input += point.tile_step;
    });
    const std::byte* weights = point.weights;
    tile.add_run(0, point.steps, weights, point.upcoming);
    for_each_pair<Tiles, Vectors>([&](size_t index, size_t vector) {
      point.sums[index * tile_sums + vector] = tile.sums[index][vector];
    });
    point.sums += Tiles * tile_sums;
  }
  shared = point;
}

template <size_t Vectors>
void multiply_points(const IntegerWinogradPoints& points, const std::byte* panel, std::byte* sums) {
  const size_t steps = pieces(points.depth, PairDot::depth);
  const size_t bytes = steps * Vectors * vector_bytes;
  const std::byte* weights = panel + Vectors * lanes * channel_header_bytes;
  const size_t ahead =
      spread(weights, bytes, pieces(points.tiles, tallest_tile<Vectors>) * steps).step;
  for (size_t index = 0; index < side * side; ++index, weights += bytes) {
    Point point = {points.data + index * points.point_step,
                   points.tile_step,
                   weights,
                   steps,
                   reinterpret_cast<I32*>(sums) + index * panel_vectors,
                   {weights + bytes, ahead}};
    for_each_height<Vectors>(points.tiles, [&](auto height, size_t count) {
      multiply_point<height.value, Vectors>(point, count);
    });
  }
}

}  // namespace

[[gnu::flatten]] void Winograd::transform_weights(const std::byte* taps, size_t bytes,
                                                  std::byte* points) {
  for (size_t offset = 0; offset < bytes; offset += vector_bytes) {
    transform<3, side, U16>(
        weight_line,
        [&](size_t row, size_t column) {
          return load<U16>(taps + (row * 3 + column) * bytes + offset);
        },
        [&](size_t row, size_t column, U16 value) {
          store(points + (row * side + column) * bytes + offset, value);
        });
  }
}

[[gnu::flatten]] void Winograd::transform_input(const std::byte* input, size_t row_pitch,
                                                const IntegerWinogradPoints& to) {
  const IntegerWinogradPoints points = to;
  for (size_t tile = 0; tile < points.tiles; ++tile) {
    for (size_t channel = 0; channel < points.depth; channel += vector_bytes / 2) {
      const std::byte* const from = input + tile * size * points.depth + channel;
      const size_t pixel_pitch = opaque(points.depth);
      std::byte* next = points.data + tile * points.tile_step + 2 * channel;
      transform<side, side, U16>(
          input_line,
          [&](size_t row, size_t column) {
            return bits_as<U16>(
                load_widened(opaque(from + row * row_pitch) + column * pixel_pitch));
          },
          [&](size_t /*row*/, size_t /*column*/, U16 value) {
            store(next, value);
            next = opaque(next + points.point_step);
          });
    }
  }
}

void Winograd::multiply(const IntegerWinogradPoints& points, const std::byte* panel,
                        size_t channels, std::byte* sums) {
  with_count<panel_vectors>(pieces(channels, lanes), [&](auto vectors) {
    multiply_points<vectors.value>(points, panel, sums);
  });
}

[[gnu::flatten]] void Winograd::transform_output(const IntegerWinogradTile& tile,
                                                 const IntegerDestination& to) {
  const auto* const points = reinterpret_cast<const I32*>(tile.sums);
  const auto inverse = bits_as<U32>(held(broadcast(int32_t{inverse_of_nine})));
  I32 values[size * size * panel_vectors];
  const size_t vectors = pieces(tile.channels, lanes);
  const size_t width = vectors == 3 ? 4 : vectors;
#pragma GCC unroll 1
  for (size_t vector = 0; vector < vectors; ++vector) {
    const auto start =
        bits_as<U32>(starting_sums(to, vector * lanes, tile.panel + vector * vector_bytes));
    transform<side, size, U32>(
        output_line,
        [&](size_t row, size_t column) {
          return bits_as<U32>(points[(row * side + column) * panel_vectors + vector]);
        },
        [&](size_t row, size_t column, U32 value) {
          const I32 sum = bits_as<I32>(value * inverse) >> 6;
          *opaque(values + (row * size + column) * width + vector) =
              bits_as<I32>(bits_as<U32>(sum) + start);
        });
  }
  size_t outputs[size * size];
  for_each_pair<size, size>([&](size_t row, size_t column) {
    outputs[row * size + column] = tile.output + row * tile.row_step + column;
  });
  const size_t rows_at_once = tile.columns == size ? tile.rows : 1;
  for (size_t row = 0; row < tile.rows; row += rows_at_once) {
    (width == 1   ? finish<1>
     : width == 2 ? finish<2>
                  : finish<4>)(to, {values + row * size * width, outputs + row * size,
                                    rows_at_once * tile.columns, 0, tile.channels, tile.panel});
  }
}

}  // namespace idaten::kernels::IDATEN_ISA::integer_layers
