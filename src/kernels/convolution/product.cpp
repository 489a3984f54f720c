// The register tile of every dense convolution: plain, indirect, and Winograd's products.
#include "kernels/convolution/entries.h"
#include "kernels/convolution/halves.h"
#include "kernels/convolution/store.h"

namespace idaten::kernels::IDATEN_ISA::convolution {
namespace {

// What the tile computes in; halves.h has the other choice.
struct Floats {
  using Vector = F32;
  template <size_t Count>
  using Factors = FactorRun<Count>;
  template <size_t Pixels, size_t Vectors>
  using Sums = Tile<Pixels, Vectors>;

  static constexpr size_t width = lanes;
  static constexpr size_t factor_run = factor_lanes;
  static constexpr size_t most_vectors = panel_vectors;
  template <size_t Vectors>
  static constexpr size_t tallest = tallest_tile<Vectors>;

  static IDATEN_INLINE F32 load_vector(const float* from) { return load<F32>(from); }
};

// A place in a patch, whose pixels are taken row by row, and in the upcoming weights.
template <typename Scalar>
struct Cursor {
  const Scalar* input;
  size_t output;
  size_t column;
  const char* upcoming;
  size_t upcoming_step;  // In bytes, for each step in depth.
};

template <size_t Pixels, typename Scalar>
IDATEN_INLINE void take_pixels(const OutputPatch& patch, Cursor<Scalar>& cursor,
                               const Scalar* (&inputs)[Pixels], size_t (&outputs)[Pixels]) {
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
template <typename Real, size_t Channels, size_t Pixels, size_t Vectors, typename Scalar>
IDATEN_INLINE void add_terms(auto& tile, const Scalar* const (&inputs)[Pixels], ptrdiff_t offset,
                             const Scalar* weights) {
  typename Real::template Factors<Channels> factors[Pixels];
  repeat<Pixels>([&](size_t pixel) { factors[pixel].take(inputs[pixel] + offset); });
  repeat<Channels>([&](size_t channel) {
    typename Real::Vector columns[Vectors];
    repeat<Vectors>([&](size_t vector) {
      columns[vector] = Real::load_vector(weights + (channel * Vectors + vector) * Real::width);
    });
    tile.for_each([&](auto& sum, size_t pixel, size_t vector) {
      // One pixel in six spares Zen 4 enough broadcasts; two would slow Zen 5.
      factors[pixel].add_product(channel, columns[vector], sum, pixel % 6 == 5);
    });
  });
}

// The same again and again, `step` floats apart, up to the weights' `end`.
template <typename Real, size_t Channels, size_t Pixels, size_t Vectors, typename Scalar>
IDATEN_INLINE void add_channels(auto& tile, const Scalar* const (&inputs)[Pixels], ptrdiff_t offset,
                                ptrdiff_t step, const Scalar* weights, const Scalar* end,
                                Cursor<Scalar>& cursor) {
  constexpr size_t scalars = Channels * Vectors * Real::width;
  do {
    __builtin_prefetch(cursor.upcoming, 0, 2);
    if constexpr (scalars * sizeof(Scalar) > 2 * cache_line) {
      __builtin_prefetch(cursor.upcoming + cache_line, 0, 2);
    }
    cursor.upcoming += Channels * cursor.upcoming_step;
    add_terms<Real, Channels, Pixels, Vectors>(tile, inputs, offset, weights);
    offset = opaque(offset + step);
    weights += scalars;
  } while (weights != end);
}

template <typename Real, size_t Pixels, size_t Vectors, typename Scalar>
IDATEN_INLINE void add_taps(auto& tile, const Scalar* const (&inputs)[Pixels],
                            const PanelProductOf<Scalar>& product, const OutputPatch& patch,
                            Cursor<Scalar>& cursor) {
  constexpr size_t width = Vectors * Real::width;
  const Span& rows = patch.rows;
  const Span& columns = patch.columns;
  const auto tap_weights = static_cast<ptrdiff_t>(product.depth * width);
  const ptrdiff_t channel_step = product.channel_step;
  const auto for_each_tap = [&](const auto& body) {
    for (ptrdiff_t y = 0; y < static_cast<ptrdiff_t>(rows.taps); ++y) {
      const Scalar* weights =
          product.weights + (rows.weight + y * rows.weight_step + columns.weight) * tap_weights;
      ptrdiff_t offset = y * rows.tap_step;
      for (size_t left = columns.taps; left != 0; --left) {
        body(offset, weights);
        weights += columns.weight_step * tap_weights;
        offset += columns.tap_step;
      }
    }
  };
  // The three colours of a photograph are too few to repay a loop.
  if (product.depth == 3) {
    for_each_tap([&](ptrdiff_t offset, const Scalar* weights) {
      repeat<3>([&](size_t channel) {
        add_terms<Real, 1, Pixels, Vectors>(tile, inputs, offset, weights + channel * width);
        offset = opaque(offset + channel_step);
      });
    });
    return;
  }
  // The channels that come in whole loads of factors.
  constexpr size_t run = Real::factor_run;
  const size_t adjacent = run > 1 && channel_step == 1 ? product.depth / run * run : 0;
  for_each_tap([&](ptrdiff_t offset, const Scalar* weights) {
    const Scalar* const rest = weights + adjacent * width;
    if (adjacent != 0) {
      add_channels<Real, run, Pixels, Vectors>(tile, inputs, offset, run, weights, rest, cursor);
    }
    if (adjacent == 0 || adjacent != product.depth) {
      add_channels<Real, 1, Pixels, Vectors>(tile, inputs,
                                             offset + static_cast<ptrdiff_t>(adjacent),
                                             channel_step, rest, weights + tap_weights, cursor);
    }
  });
}

template <size_t Pixels, size_t Vectors, typename Real, typename Scalar>
[[gnu::noinline, gnu::flatten]] void multiply_tiles(const PanelProductOf<Scalar>& product,
                                                    const OutputPatch& patch,
                                                    Cursor<Scalar>& shared_cursor, size_t tiles) {
  const Destination& to = product.destination;
  const size_t tail = product.channels - (Vectors - 1) * Real::width;
  Cursor<Scalar> cursor = shared_cursor;
  for (; tiles != 0; --tiles) {
    const Scalar* inputs[Pixels];
    size_t outputs[Pixels];
    take_pixels(patch, cursor, inputs, outputs);
    typename Real::template Sums<Pixels, Vectors> tile;
    tile.for_each([&](auto& /*sum*/, size_t pixel, size_t vector) {
      prefetch_for_store(to.out + outputs[pixel] * to.out_stride + vector * Real::width);
    });
    tile.start(product.bias, 0, tail);
    add_taps<Real, Pixels, Vectors>(tile, inputs, product, patch, cursor);
    if constexpr (vector_bytes == 16 && vector_registers <= 16) {
      // Unless the sums pass through memory here, g++ keeps some on the stack in the loops too.
      F32 parked[Pixels][Vectors];
      tile.for_each([&](F32& sum, size_t pixel, size_t vector) { parked[pixel][vector] = sum; });
      const auto* const from = opaque(+parked);
      tile.for_each([&](F32& sum, size_t pixel, size_t vector) { sum = from[pixel][vector]; });
    }
    // Read before the loops, the epilogue's constants would take registers from the sums.
    tile.finish(*opaque(&to), [&](size_t pixel) { return outputs[pixel]; }, ~0U, 0, tail);
  }
  shared_cursor = cursor;
}

// The tiles differ by one pixel at most, so that none is left too short to hide its latencies.
template <typename Real, size_t Vectors, typename Scalar>
void multiply_patch(const PanelProductOf<Scalar>& product, const OutputPatch& patch) {
  const size_t pixels = patch.rows.count * patch.columns.count;
  constexpr size_t tallest = Real::template tallest<Vectors>;
  const size_t tiles = pieces(pixels, tallest);
  const size_t steps = tiles * patch.rows.taps * patch.columns.taps * product.depth;
  Cursor<Scalar> cursor = {
      product.input + patch.rows.input + patch.columns.input,
      patch.rows.output + patch.columns.output, 0, reinterpret_cast<const char*>(product.upcoming),
      pieces(product.upcoming_floats * sizeof(float), larger<size_t>(steps, 1))};
  const auto run = [&](size_t height, size_t count) {
    if (count != 0) {
      with_count<tallest>(height, [&](auto known) {
        multiply_tiles<known.value, Vectors, Real>(product, patch, cursor, count);
      });
    }
  };
  run(pixels / tiles + 1, pixels % tiles);
  run(pixels / tiles, tiles - pixels % tiles);
}

template <typename Real, typename Scalar>
IDATEN_INLINE void multiply_in(const PanelProductOf<Scalar>& product, const OutputPatch& patch) {
  with_count<Real::most_vectors>(pieces(product.channels, Real::width), [&](auto vectors) {
    multiply_patch<Real, vectors.value>(product, patch);
  });
}

}  // namespace

void multiply(const PanelProduct& product, const OutputPatch& patch) {
  multiply_in<Floats>(product, patch);
}

#ifdef IDATEN_HALF_ARITHMETIC
void multiply_halves(const PanelProductOf<uint16_t>& product, const OutputPatch& patch) {
  multiply_in<Halves>(product, patch);
}
#endif

}  // namespace idaten::kernels::IDATEN_ISA::convolution
