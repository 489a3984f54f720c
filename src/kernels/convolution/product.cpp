// The register tile of every dense convolution: plain, indirect, and Winograd's products.
#include "kernels/convolution/entries.h"
#include "kernels/convolution/store.h"

namespace idaten::kernels::IDATEN_ISA::convolution {
namespace {

// A tile leaves a register for each vector of weights and one for an input. More than eight pixels
// would run out of general registers for their addresses.
template <size_t Vectors>
constexpr size_t tallest_tile = smaller<size_t>((vector_registers - Vectors - 1) / Vectors, 8);

// A place in a patch, whose pixels are taken row by row, and in the upcoming weights.
struct Cursor {
  const float* input;
  size_t output;
  size_t column;
  const char* upcoming;
  size_t upcoming_step;  // In bytes, for each step in depth.
};

template <size_t Pixels>
IDATEN_INLINE void take_pixels(const Patch& patch, Cursor& cursor, const float* (&inputs)[Pixels],
                               size_t (&outputs)[Pixels]) {
  const Span& rows = patch.rows;
  const Span& columns = patch.columns;
  repeat<Pixels>([&](size_t pixel) {
    inputs[pixel] = cursor.input + static_cast<ptrdiff_t>(cursor.column) * columns.input_step;
    outputs[pixel] = cursor.output + cursor.column * columns.output_step;
    if (++cursor.column == columns.count) {
      cursor.column = 0;
      cursor.input += rows.input_step;
      cursor.output += rows.output_step;
    }
  });
}

// Adds one tap. Every tile shape adds an output's terms in the same order.
template <size_t Pixels, size_t Vectors>
IDATEN_INLINE void add_tap(Tile<Pixels, Vectors>& tile, const float* const (&inputs)[Pixels],
                           ptrdiff_t offset, const float* weights, const PanelProduct& product,
                           Cursor& cursor) {
  const float* const end = weights + product.depth * Vectors * lanes;
  const ptrdiff_t channel_step = product.channel_step;
  do {
    F32 factors[Vectors];
    repeat<Vectors>([&](size_t vector) { factors[vector] = load<F32>(weights + vector * lanes); });
    __builtin_prefetch(cursor.upcoming, 0, 2);
    if constexpr (Vectors * vector_bytes > 2 * cache_line) {
      __builtin_prefetch(cursor.upcoming + cache_line, 0, 2);
    }
    cursor.upcoming += cursor.upcoming_step;
    tile.for_each([&](F32& sum, size_t pixel, size_t vector) {
      sum = multiply_add(broadcast(inputs[pixel][offset]), factors[vector], sum);
    });
    offset += channel_step;
    weights += Vectors * lanes;
  } while (weights != end);
}

template <size_t Pixels, size_t Vectors>
[[gnu::noinline, gnu::flatten]] void multiply_tiles(const PanelProduct& product, const Patch& patch,
                                                    Cursor& shared_cursor, size_t tiles) {
  const Span& rows = patch.rows;
  const Span& columns = patch.columns;
  const size_t tail = product.channels - (Vectors - 1) * lanes;
  const auto tap_floats = static_cast<ptrdiff_t>(product.depth * Vectors * lanes);
  Cursor cursor = shared_cursor;
  for (; tiles != 0; --tiles) {
    const float* inputs[Pixels];
    size_t outputs[Pixels];
    take_pixels(patch, cursor, inputs, outputs);
    Tile<Pixels, Vectors> tile;
    tile.start(product.bias, 0, tail);
    for (ptrdiff_t y = 0; y < static_cast<ptrdiff_t>(rows.taps); ++y) {
      for (ptrdiff_t x = 0; x < static_cast<ptrdiff_t>(columns.taps); ++x) {
        const ptrdiff_t tap =
            rows.weight + y * rows.weight_step + columns.weight + x * columns.weight_step;
        add_tap(tile, inputs, y * rows.tap_step + x * columns.tap_step,
                product.weights + tap * tap_floats, product, cursor);
      }
    }
    tile.finish(
        product.destination, [&](size_t pixel) { return outputs[pixel]; }, ~0U, 0, tail);
  }
  shared_cursor = cursor;
}

// The tiles differ by one pixel at most, so that none is left too short to hide its latencies.
template <size_t Vectors>
void multiply_patch(const PanelProduct& product, const Patch& patch) {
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

void multiply(const PanelProduct& product, const Patch& patch) {
  with_count<panel_vectors>(pieces(product.channels, lanes),
                            [&](auto vectors) { multiply_patch<vectors.value>(product, patch); });
}

}  // namespace idaten::kernels::IDATEN_ISA::convolution
