// Depthwise convolution, and a network's first layer: a window slides along one or two rows of
// outputs, and loads each input once. There are few products for each address, so these loops are
// bound by their instructions unless all else is worked out beforehand.
#include "kernels/convolution/entries.h"
#include "kernels/convolution/store.h"

namespace idaten::kernels::IDATEN_ISA::convolution {
namespace {

// The usual widths of images are multiples of this, or of one pixel less.
constexpr size_t widest_strip = 8;
constexpr size_t strip_rows = vector_registers >= 32 ? 2 : 1;
// A word has a bit for each input column that is read, and from this one on, for each row.
constexpr size_t first_row_bit = 24;

// Neighbouring columns of outputs.
struct Strip {
  size_t column;
  size_t pixels;
  uint32_t inside;
};

struct Interval {
  size_t first;
  size_t end;
};

template <size_t Width, size_t Stride, bool Dense>
struct Slider {
  static constexpr size_t span(size_t outputs) { return (outputs - 1) * Stride + Width; }

  // In most strips only the outermost columns may be padding.
  static IDATEN_INLINE uint32_t inner_columns(size_t pixels) {
    return bits_between<span(widest_strip)>(Width / 2, span(pixels) - Width / 2);
  }

  // Adds one row of inputs, `top` rows below the tile's first. Each sum takes its taps in one
  // order, whatever the tile.
  template <size_t Rows, size_t Pixels>
  static IDATEN_INLINE void add_row(Tile<Rows * Pixels, 1>& tile, size_t top, const float* input,
                                    ptrdiff_t step, uint32_t inside, const float* weights,
                                    size_t count) {
    const auto reaches = [&](size_t row) { return top - row * Stride < Width; };
    F32 factors[Rows][Width];
    for_each_pair<Rows, Width>([&](size_t row, size_t tap) {
      if (reaches(row)) {
        factors[row][tap] = load<F32>(weights + ((top - row * Stride) * Width + tap) * lanes);
      }
    });
    repeat<span(Pixels)>([&](size_t column) {
      if (__builtin_expect(inside >> column & 1, 1)) {
        const F32 value = in_register(Dense ? broadcast(*input) : load_channels(input, count));
        for_each_pair<Rows, Width>([&](size_t row, size_t tap) {
          const size_t pixel = (column - tap) / Stride;
          if (reaches(row) && column >= tap && (column - tap) % Stride == 0 && pixel < Pixels) {
            F32& sum = tile.sums[row * Pixels + pixel][0];
            sum = add_product(value, factors[row][tap], sum);
          }
        });
      }
      input = opaque(input + step);
    });
  }

  template <size_t Rows, size_t Pixels, bool Whole>
  static IDATEN_INLINE void add_window(Tile<Rows * Pixels, 1>& tile, const SlidingLayer& layer,
                                       const float* const* inputs, ptrdiff_t step, uint32_t inside,
                                       size_t channel, size_t count) {
    const size_t depth = Dense ? layer.depth : 1;
    const float* weights = layer.weights + channel * layer.height * Width * depth;
    ptrdiff_t offset = Dense ? 0 : static_cast<ptrdiff_t>(channel);
    for (size_t colour = 0; colour < depth; ++colour) {
      if constexpr (Whole) {
        const uint32_t known = opaque(inside) | inner_columns(Pixels);
        // A photograph is read in too many short streams for the hardware to follow.
        const ptrdiff_t below = Rows * Stride * layer.rows.step + colour * span(Pixels) / 3 * step;
        for_each_pair<span(Rows), 1>([&](size_t row, size_t) {
          if (Dense && row + Rows * Stride >= span(Rows)) {
            __builtin_prefetch(inputs[row] + offset + below);
          }
          if (__builtin_expect(known >> (first_row_bit + row) & 1, 1)) {
            add_row<Rows, Pixels>(tile, row, inputs[row] + offset, step, known, weights, count);
          }
        });
      } else {
        // One row at a time, which keeps the code of the rarer tiles short.
        static_assert(Rows == 1);
        for (uint32_t left = inside >> first_row_bit; left != 0; left &= left - 1) {
          const size_t row = __builtin_ctz(left);
          add_row<1, Pixels>(tile, 0, inputs[row] + offset, step, opaque(inside),
                             weights + row * Width * lanes, count);
        }
      }
      offset += layer.channel_step;
      weights += layer.height * Width * lanes;
    }
  }

  // The epilogues that mobile networks have, with little to decide.
  template <size_t Rows, size_t Pixels>
  static IDATEN_INLINE void finish_whole(Tile<Rows * Pixels, 1>& tile, const SlidingLayer& layer,
                                         float* out, size_t channel, size_t count) {
    const Destination& to = layer.destination;
    if (__builtin_expect(to.epilogue.activation.kind == UnaryKind::HardSwish, 0)) {
      tile.apply({UnaryKind::HardSwish});
    }
    const F32 low = broadcast(to.epilogue.low);
    const F32 high = broadcast(to.epilogue.high);
    tile.for_each([&](F32& sum, size_t, size_t) { sum = at_most(high, at_least(low, sum)); });
    if constexpr (Dense) {
      tile.apply_slopes(to.slopes, channel, count);
    }
    const ptrdiff_t step = to.out_stride;
    const ptrdiff_t row_step = static_cast<ptrdiff_t>(layer.output_width) * step;
    repeat<Rows>([&](size_t row) {
      float* pixel = out + row * row_step;
      repeat<Pixels>([&](size_t column) {
        store_channels(pixel, tile.sums[row * Pixels + column][0], count);
        pixel = opaque(pixel + step);
      });
    });
  }

  // Going down, a strip finds most of its window in the nearest cache. Channels are the inner
  // loop, so that every pixel is a stream in memory. A `Whole` tile has all of its outputs and
  // inner columns, and one of the short epilogues.
  template <size_t Rows, size_t Pixels, bool Whole>
  [[gnu::noinline, gnu::flatten]] static void go_down(const SlidingLayer& layer, const Strip& strip,
                                                      Interval rows, Interval channels) {
    const SlidingAxis& down = layer.rows;
    const ptrdiff_t step = layer.columns.step;
    const float* const input = layer.input + strip.column * Stride * step;
    const auto wrapped = [&](ptrdiff_t row) { return row >= layer.ring ? row - layer.ring : row; };
    auto top = static_cast<ptrdiff_t>(rows.first * layer.row_stride);
    ptrdiff_t top_offset = layer.top + top * down.step;
    for (size_t row = rows.first; row < rows.end; row += Rows) {
      while (top_offset >= layer.ring) {
        top_offset -= layer.ring;
      }
      const float* inputs[span(Rows)];
      repeat<span(Rows)>(
          [&](size_t index) { inputs[index] = input + wrapped(top_offset + index * down.step); });
      const auto height = static_cast<ptrdiff_t>(layer.height + (Rows - 1) * Stride);
      const uint32_t inside =
          strip.inside | bits_between<span(Rows)>(down.first - top, smaller(down.end - top, height))
                             << first_row_bit;
      const size_t output = row * layer.output_width + strip.column;
      float* const out = layer.destination.out + output * layer.destination.out_stride;
      for (size_t channel = channels.first; channel < channels.end; channel += lanes) {
        const SlidingLayer& own = *opaque(&layer);
        const size_t count = Whole && !has_masks ? lanes : smaller(lanes, channels.end - channel);
        const F32 bias = own.bias == nullptr ? F32{} : load_channels(own.bias + channel, count);
        if constexpr (Dense && Whole) {
          const ptrdiff_t stride = own.destination.out_stride;
          for_each_pair<Rows, Pixels>([&](size_t lower, size_t pixel) {
            prefetch_for_store(out + channel + (lower * own.output_width + pixel) * stride);
          });
        }
        Tile<Rows * Pixels, 1> tile;
        tile.for_each([&](F32& sum, size_t, size_t) { sum = bias; });
        if (!Whole && !has_masks && count == lanes) {
          add_window<Rows, Pixels, Whole>(tile, own, inputs, step, inside, channel, lanes);
        } else {
          add_window<Rows, Pixels, Whole>(tile, own, inputs, step, inside, channel, count);
        }
        if constexpr (Whole) {
          finish_whole<Rows, Pixels>(tile, own, out + channel, channel, count);
        } else {
          tile.finish(
              own.destination, [first = opaque(output)](size_t pixel) { return first + pixel; },
              (1U << opaque(strip.pixels)) - 1, channel, count);
        }
      }
      top += static_cast<ptrdiff_t>(Rows * layer.row_stride);
      top_offset += static_cast<ptrdiff_t>(Rows * layer.row_stride) * down.step;
    }
  }

  static bool suits_whole_tiles(const SlidingLayer& layer) {
    const Destination& to = layer.destination;
    const UnaryKind kind = to.epilogue.activation.kind;
    return (kind == UnaryKind::Identity || kind == UnaryKind::HardSwish) &&
           to.residual == nullptr && (Dense || to.slopes == nullptr) &&
           (strip_rows == 1 || (layer.height == Width && layer.row_stride == Stride));
  }

  // Whole tiles, and then what they leave of the rows and the channels.
  static void cover(const SlidingLayer& layer, const Strip& strip, Interval channels, bool suits) {
    const uint32_t inner = inner_columns(strip.pixels);
    const size_t all = layer.rows.outputs;
    size_t rows = 0;
    if (suits && strip.pixels + 1 >= widest_strip && (strip.inside & inner) == inner) {
      rows = all - all % strip_rows;
      const size_t middle = has_masks ? channels.end : channels.end - channels.end % lanes;
      (strip.pixels == widest_strip
           ? go_down<strip_rows, widest_strip, true>
           : go_down<strip_rows, widest_strip - 1, true>)(layer, strip, {0, rows},
                                                          {channels.first, middle});
      if (middle != channels.end) {
        go_down<1, widest_strip, false>(layer, strip, {0, rows}, {middle, channels.end});
      }
    }
    if (rows != all) {
      go_down<1, widest_strip, false>(layer, strip, {rows, all}, channels);
    }
  }

  static void run(const SlidingLayer& layer) {
    // What a strip reads and writes of this many channels fits the nearest cache.
    constexpr size_t cached_floats = 8 << 10;
    constexpr size_t block =
        cached_floats / (span(2) * span(widest_strip) + Width * Width + 4 * widest_strip) / 16 * 16;
    const SlidingAxis& across = layer.columns;
    const size_t strips = pieces(across.outputs, widest_strip);
    // Strips of one pixel less make up the width if they can.
    const size_t missing = strips * widest_strip - across.outputs;
    const size_t shorter = missing <= strips ? missing : 0;
    const bool suits = suits_whole_tiles(layer);
    for (size_t first = 0; first < layer.channels; first += block) {
      for (size_t index = 0, column = 0; index < strips; ++index) {
        const size_t pixels = smaller(widest_strip - (index < shorter), across.outputs - column);
        const auto left = static_cast<ptrdiff_t>(column * Stride);
        const uint32_t inside = bits_between<span(widest_strip)>(
            across.first - left, smaller(across.end - left, static_cast<ptrdiff_t>(span(pixels))));
        cover(layer, {column, pixels, inside}, {first, smaller(first + block, layer.channels)},
              suits);
        column += pixels;
      }
    }
  }
};

// Up to a strip of neighbouring outputs, which share no inputs.
IDATEN_INLINE void convolve_apart(const Depthwise& layer, const OutputPatch& patch,
                                  const float* input, size_t output, size_t pixels, size_t channel,
                                  size_t count) {
  const auto& [rows, columns] = patch;
  Tile<widest_strip, 1> tile;
  tile.start(layer.bias, channel, count);
  const float* weights = layer.weights + channel * layer.window_taps;
  for (ptrdiff_t y = 0; y < static_cast<ptrdiff_t>(rows.taps); ++y) {
    for (ptrdiff_t x = 0; x < static_cast<ptrdiff_t>(columns.taps); ++x) {
      const ptrdiff_t tap =
          rows.weight + y * rows.weight_step + columns.weight + x * columns.weight_step;
      const F32 factor = load<F32>(weights + tap * lanes);
      const float* from = input + channel + y * rows.tap_step + x * columns.tap_step;
      tile.for_each([&](F32& sum, size_t pixel, size_t) {
        if (pixel < pixels) {
          sum = multiply_add(load_channels(from, count), factor, sum);
        }
        from = opaque(from + columns.input_step);
      });
    }
  }
  tile.finish(
      layer.destination, [&](size_t pixel) { return output + pixel * columns.output_step; },
      (1U << pixels) - 1, channel, count);
}

}  // namespace

template <size_t Width, size_t Stride, bool Dense>
void slide([[maybe_unused]] const SlidingLayer& layer) {
  if constexpr (!Dense || slides_dense_layers) {
    Slider<Width, Stride, Dense>::run(layer);
  }
}

template void slide<3, 1, false>(const SlidingLayer&);
template void slide<3, 2, false>(const SlidingLayer&);
template void slide<5, 1, false>(const SlidingLayer&);
template void slide<5, 2, false>(const SlidingLayer&);
template void slide<7, 1, false>(const SlidingLayer&);
template void slide<3, 1, true>(const SlidingLayer&);
template void slide<3, 2, true>(const SlidingLayer&);

[[gnu::flatten]] void depthwise(const Depthwise& layer, const OutputPatch& patch) {
  // Copies, which the stores cannot alias.
  const Depthwise own_layer = layer;
  const OutputPatch own_patch = patch;
  const Span& rows = own_patch.rows;
  const Span& columns = own_patch.columns;
  for (size_t column = 0; column < columns.count; column += widest_strip) {
    const size_t pixels = smaller(widest_strip, columns.count - column);
    const float* input = layer.input + (rows.input + columns.input + column * columns.input_step);
    size_t output = rows.output + columns.output + column * columns.output_step;
    for (size_t row = 0; row < rows.count; ++row) {
      size_t channel = 0;
      for (; pixels == widest_strip && channel + lanes <= layer.channels; channel += lanes) {
        convolve_apart(own_layer, own_patch, input, output, widest_strip, channel, lanes);
      }
      for (; channel < layer.channels; channel += lanes) {
        convolve_apart(own_layer, own_patch, input, output, opaque(pixels), channel,
                       smaller(lanes, layer.channels - channel));
      }
      input += rows.input_step;
      output += rows.output_step;
    }
  }
}

}  // namespace idaten::kernels::IDATEN_ISA::convolution
