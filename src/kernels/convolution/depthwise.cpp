// Depthwise convolution: a window slides along a row of outputs, and loads each input once.
#include "kernels/convolution/entries.h"
#include "kernels/convolution/store.h"

namespace idaten::kernels::IDATEN_ISA::convolution {
namespace {

// Enough independent sums to hide the latency of a multiply-add, and a factor of the usual widths.
constexpr size_t strip_pixels = 7;

// Neighbouring outputs of one row.
struct Strip {
  const float* input;
  uint32_t inside;  // A bit for each input column that is read.
  size_t output;
  uint32_t wanted;  // A bit for each output.
};

template <size_t Width, size_t Stride>
constexpr size_t strip_columns = (strip_pixels - 1) * Stride + Width;

template <size_t Width, size_t Stride>
IDATEN_INLINE void add_row(Tile<strip_pixels, 1>& tile, const float* input, ptrdiff_t step,
                           uint32_t inside, const float* weights, size_t count) {
  F32 factors[Width];
  repeat<Width>([&](size_t tap) { factors[tap] = load<F32>(weights + tap * lanes); });
  repeat<strip_columns<Width, Stride>>([&](size_t column) {
    if (__builtin_expect(inside >> column & 1, 1)) {
      const F32 value = in_register(load_floats(input, count));
      repeat<Width>([&](size_t tap) {
        const size_t pixel = (column - tap) / Stride;
        if (column >= tap && (column - tap) % Stride == 0 && pixel < strip_pixels) {
          tile.sums[pixel][0] = multiply_add(value, factors[tap], tile.sums[pixel][0]);
        }
      });
    }
    input = opaque(input + step);
  });
}

// `inner` is a constant: columns known to be inside, in a strip known to be whole, or else zero.
template <size_t Width, size_t Stride>
IDATEN_INLINE void convolve_vector(const Depthwise& layer, const OutputPatch& patch,
                                   const Strip& strip, uint32_t inner, size_t channel,
                                   size_t count) {
  const Span& rows = patch.rows;
  const Span& columns = patch.columns;
  const ptrdiff_t column_taps = Width == 1 ? static_cast<ptrdiff_t>(columns.taps) : 1;
  Tile<strip_pixels, 1> tile;
  tile.start(layer.bias, channel, count);
  const float* weights = layer.weights + channel * layer.window_taps;
  for (ptrdiff_t y = 0; y < static_cast<ptrdiff_t>(rows.taps); ++y) {
    for (ptrdiff_t x = 0; x < column_taps; ++x) {
      const ptrdiff_t tap =
          rows.weight + y * rows.weight_step + columns.weight + x * columns.weight_step;
      add_row<Width, Stride>(tile, strip.input + channel + y * rows.tap_step + x * columns.tap_step,
                             columns.input_step, opaque(strip.inside) | inner,
                             weights + tap * lanes, count);
    }
  }
  const size_t step = Width == 1 ? columns.output_step : 1;
  tile.finish(
      layer.destination, [&](size_t pixel) { return strip.output + pixel * step; },
      inner != 0 ? ~0U : opaque(strip.wanted), channel, count);
}

// Channels are the inner loop, so that every pixel is a stream in memory.
template <size_t Width, size_t Stride>
IDATEN_INLINE void convolve_strip(const Depthwise& layer, const OutputPatch& patch,
                                  const Strip& strip) {
  // In most strips every output is wanted, and only the outermost columns may be padding.
  constexpr size_t columns = strip_columns<Width, Stride>;
  const uint32_t inner = bits_between<columns>(Width / 2, columns - Width / 2);
  size_t channel = 0;
  if (strip.wanted == (1U << strip_pixels) - 1 && (strip.inside & inner) == inner) {
    for (; channel + lanes <= layer.channels; channel += lanes) {
      convolve_vector<Width, Stride>(layer, patch, strip, inner, channel, lanes);
    }
  }
  for_each_vector(layer.channels - channel, [&](size_t index, size_t count) {
    convolve_vector<Width, Stride>(layer, patch, strip, 0, channel + index, count);
  });
}

}  // namespace

template <size_t Width, size_t Stride>
[[gnu::flatten]] void depthwise(const Depthwise& layer, const OutputPatch& patch) {
  // Copies, which the stores cannot alias.
  const Depthwise own_layer = layer;
  const OutputPatch own_patch = patch;
  const auto& [rows, columns] = own_patch;
  for (size_t column = 0; column < columns.count; column += strip_pixels) {
    const auto first = static_cast<ptrdiff_t>(column * Stride);
    Strip strip = {layer.input + (rows.input + columns.input + first * columns.input_step),
                   bits_between<strip_columns<Width, Stride>>(layer.first_column - first,
                                                              layer.end_column - first),
                   rows.output + columns.output + column * columns.output_step,
                   bits_between<strip_pixels>(0, static_cast<ptrdiff_t>(columns.count - column))};
    // Going down, a strip finds most of its window in the nearest cache.
    for (size_t row = 0; row < rows.count; ++row) {
      convolve_strip<Width, Stride>(own_layer, own_patch, strip);
      strip.input += rows.input_step;
      strip.output += rows.output_step;
    }
  }
}

template void depthwise<1, 1>(const Depthwise&, const OutputPatch&);
template void depthwise<3, 1>(const Depthwise&, const OutputPatch&);
template void depthwise<3, 2>(const Depthwise&, const OutputPatch&);
template void depthwise<5, 1>(const Depthwise&, const OutputPatch&);
template void depthwise<5, 2>(const Depthwise&, const OutputPatch&);

}  // namespace idaten::kernels::IDATEN_ISA::convolution
