// The register tile of every dense convolution: plain, indirect, and Winograd's products.
#include "kernels/convolution/entries.h"
#include "kernels/convolution/store.h"

namespace idaten::kernels::IDATEN_ISA::convolution {
namespace {

// A place in a patch, whose pixels are taken row by row, and in the upcoming weights.
struct Cursor {
  const float* input;
  size_t output;
  size_t column;
  const char* upcoming;
  size_t upcoming_step;  // In bytes, for each step in depth.
};

template <size_t Pixels>
IDATEN_INLINE void take_pixels(const OutputPatch& patch, Cursor& cursor,
                               const float* (&inputs)[Pixels], size_t (&outputs)[Pixels]) {
  const Span& rows = patch.rows;
  const Span& columns = patch.columns;
  repeat<Pixels>([&](size_t pixel) {
    inputs[pixel] =
        opaque(cursor.input + static_cast<ptrdiff_t>(cursor.column) * columns.input_step);
    outputs[pixel] = cursor.output + cursor.column * columns.output_step;
    if (++cursor.column == columns.count) {
      cursor.column = 0;
      cursor.input += rows.input_step;
      cursor.output += rows.output_step;
    }
  });
}

// Adds adjacent input channels of one tap. Every tile shape adds an output's terms in one order.
template <size_t Channels, size_t Pixels, size_t Vectors>
IDATEN_INLINE void add_terms(Tile<Pixels, Vectors>& tile, const float* const (&inputs)[Pixels],
                             ptrdiff_t offset, const float* weights) {
  FactorRun<Channels> factors[Pixels];
  repeat<Pixels>([&](size_t pixel) { factors[pixel].take(inputs[pixel] + offset); });
  repeat<Channels>([&](size_t channel) {
    F32 columns[Vectors];
    repeat<Vectors>([&](size_t vector) {
      columns[vector] = load<F32>(weights + (channel * Vectors + vector) * lanes);
    });
    tile.for_each([&](F32& sum, size_t pixel, size_t vector) {
      // One pixel in six spares Zen 4 enough broadcasts; two would slow Zen 5.
      factors[pixel].add_product(channel, columns[vector], sum, pixel % 6 == 5);
    });
  });
}

// The same again and again, `step` floats apart, up to the weights' `end`.
template <size_t Channels, size_t Pixels, size_t Vectors>
IDATEN_INLINE void add_channels(Tile<Pixels, Vectors>& tile, const float* const (&inputs)[Pixels],
                                ptrdiff_t offset, ptrdiff_t step, const float* weights,
                                const float* end, Cursor& cursor) {
  constexpr size_t floats = Channels * Vectors * lanes;
  do {
    __builtin_prefetch(cursor.upcoming, 0, 2);
    if constexpr (floats * sizeof(float) > 2 * cache_line) {
      __builtin_prefetch(cursor.upcoming + cache_line, 0, 2);
    }
    cursor.upcoming += Channels * cursor.upcoming_step;
    add_terms<Channels>(tile, inputs, offset, weights);
    offset = opaque(offset + step);
    weights += floats;
  } while (weights != end);
}

template <size_t Pixels, size_t Vectors>
IDATEN_INLINE void add_taps(Tile<Pixels, Vectors>& tile, const float* const (&inputs)[Pixels],
                            const PanelProduct& product, const OutputPatch& patch, Cursor& cursor) {
  constexpr size_t width = Vectors * lanes;
  const Span& rows = patch.rows;
  const Span& columns = patch.columns;
  const auto tap_floats = static_cast<ptrdiff_t>(product.depth * width);
  const ptrdiff_t channel_step = product.channel_step;
  const auto for_each_tap = [&](const auto& body) {
    for (ptrdiff_t y = 0; y < static_cast<ptrdiff_t>(rows.taps); ++y) {
      const float* weights =
          product.weights + (rows.weight + y * rows.weight_step + columns.weight) * tap_floats;
      ptrdiff_t offset = y * rows.tap_step;
      for (size_t left = columns.taps; left != 0; --left) {
        body(offset, weights);
        weights += columns.weight_step * tap_floats;
        offset += columns.tap_step;
      }
    }
  };
  // The three colours of a photograph are too few to repay a loop.
  if (product.depth == 3) {
    for_each_tap([&](ptrdiff_t offset, const float* weights) {
      repeat<3>([&](size_t channel) {
        add_terms<1>(tile, inputs, offset, weights + channel * width);
        offset = opaque(offset + channel_step);
      });
    });
    return;
  }
  // The channels that come in whole loads of factors.
  const size_t adjacent =
      factor_lanes > 1 && channel_step == 1 ? product.depth / factor_lanes * factor_lanes : 0;
  for_each_tap([&](ptrdiff_t offset, const float* weights) {
    const float* const rest = weights + adjacent * width;
    if (adjacent != 0) {
      add_channels<factor_lanes>(tile, inputs, offset, factor_lanes, weights, rest, cursor);
    }
    if (adjacent == 0 || adjacent != product.depth) {
      add_channels<1>(tile, inputs, offset + static_cast<ptrdiff_t>(adjacent), channel_step, rest,
                      weights + tap_floats, cursor);
    }
  });
}

template <size_t Pixels, size_t Vectors>
[[gnu::noinline, gnu::flatten]] void multiply_tiles(const PanelProduct& product,
                                                    const OutputPatch& patch, Cursor& shared_cursor,
                                                    size_t tiles) {
  const Destination& to = product.destination;
  const size_t tail = product.channels - (Vectors - 1) * lanes;
  Cursor cursor = shared_cursor;
  for (; tiles != 0; --tiles) {
    const float* inputs[Pixels];
    size_t outputs[Pixels];
    take_pixels(patch, cursor, inputs, outputs);
    Tile<Pixels, Vectors> tile;
    tile.for_each([&](F32& /*sum*/, size_t pixel, size_t vector) {
      prefetch_for_store(to.out + outputs[pixel] * to.out_stride + vector * lanes);
    });
    tile.start(product.bias, 0, tail);
    add_taps(tile, inputs, product, patch, cursor);
    // Read before the loops, the epilogue's constants would take registers from the sums.
    tile.finish(*opaque(&to), [&](size_t pixel) { return outputs[pixel]; }, ~0U, 0, tail);
  }
  shared_cursor = cursor;
}

// The tiles differ by one pixel at most, so that none is left too short to hide its latencies.
template <size_t Vectors>
void multiply_patch(const PanelProduct& product, const OutputPatch& patch) {
  const size_t pixels = patch.rows.count * patch.columns.count;
  const size_t tiles = pieces(pixels, tallest_tile<Vectors>);
  const size_t steps = tiles * patch.rows.taps * patch.columns.taps * product.depth;
  Cursor cursor = {product.input + patch.rows.input + patch.columns.input,
                   patch.rows.output + patch.columns.output, 0,
                   reinterpret_cast<const char*>(product.upcoming),
                   pieces(product.upcoming_floats * sizeof(float), larger<size_t>(steps, 1))};
  const auto run = [&](size_t height, size_t count) {
    if (count != 0) {
      with_count<tallest_tile<Vectors>>(height, [&](auto known) {
        multiply_tiles<known.value, Vectors>(product, patch, cursor, count);
      });
    }
  };
  run(pixels / tiles + 1, pixels % tiles);
  run(pixels / tiles, tiles - pixels % tiles);
}

}  // namespace

void multiply(const PanelProduct& product, const OutputPatch& patch) {
  with_count<panel_vectors>(pieces(product.channels, lanes),
                            [&](auto vectors) { multiply_patch<vectors.value>(product, patch); });
}

}  // namespace idaten::kernels::IDATEN_ISA::convolution
