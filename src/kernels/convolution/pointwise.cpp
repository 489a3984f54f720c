// Pointwise layers with few inputs or outputs, whose tiles are too short to hide the general
// product's bookkeeping.
#include "kernels/convolution/entries.h"
#include "kernels/convolution/store.h"

namespace idaten::kernels::IDATEN_ISA::convolution {
namespace {

using Pairs [[gnu::vector_size(vector_bytes)]] = uint64_t;

// The sum of each pair of lanes, for the pairs of one vector and then of another.
template <typename Vector>
IDATEN_INLINE Vector fold(Vector a, Vector b) {
  return __builtin_shufflevector(a, b, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30) +
         __builtin_shufflevector(a, b, 1, 3, 5, 7, 9, 11, 13, 15, 17, 19, 21, 23, 25, 27, 29, 31);
}

// Each lane takes every input channel or, `InPairs`, every other one. Of fewer pixels than the
// tile's, the last stands in for those that are missing.
template <bool InPairs, size_t Pixels, size_t Vectors>
IDATEN_INLINE void add_channels(Tile<Pixels, Vectors>& tile, const PanelProduct& product,
                                const float* input, ptrdiff_t step, size_t pixels) {
  const float* inputs[Pixels];
  repeat<Pixels>([&](size_t pixel) {
    inputs[pixel] = input;
    input = opaque(input + (pixel + 1 < pixels ? step : 0));
  });
  const float* weights = product.weights;
  size_t channel = 0;
  do {
    F32 columns[Vectors];
    repeat<Vectors>([&](size_t vector) { columns[vector] = load<F32>(weights + vector * lanes); });
    repeat<Pixels>([&](size_t pixel) {
      const float* from = inputs[pixel] + channel;
      const F32 factor = InPairs ? bits_as<F32>(Pairs{} + load<uint64_t>(from)) : broadcast(*from);
      repeat<Vectors>([&](size_t vector) {
        F32& sum = tile.sums[pixel][vector];
        sum = add_product(factor, columns[vector], sum);
      });
    });
    weights += Vectors * lanes;
    channel = opaque(channel + (InPairs ? 2 : 1));
  } while (channel != product.depth);
  // Or g++ would start on the epilogue while all the registers are in use.
  tile.for_each([](F32& sum, size_t, size_t) { sum = in_register(sum); });
}

template <bool InPairs, size_t Pixels, size_t Vectors>
IDATEN_INLINE void multiply_tile(const PanelProduct& shared, const Span& span, size_t first,
                                 size_t pixels) {
  constexpr size_t stored = InPairs ? pieces(Vectors, 2) : Vectors;
  const PanelProduct& product = *opaque(&shared);
  const size_t output = span.output + first;
  const float* input = product.input + span.input + static_cast<ptrdiff_t>(first) * span.input_step;
  const ptrdiff_t stride = product.destination.out_stride;
  const float* out = product.destination.out + static_cast<ptrdiff_t>(output) * stride;
  repeat<Pixels>([&](size_t) {
    repeat<stored>([&](size_t vector) { prefetch_for_store(out + vector * lanes); });
    out = opaque(out + stride);
  });
  const auto tail = [&] { return opaque(&shared)->channels - (stored - 1) * lanes; };
  Tile<Pixels, stored> tile;
  if constexpr (InPairs) {
    Tile<Pixels, Vectors> pairs;
    pairs.for_each([](F32& sum, size_t, size_t) { sum = in_register(F32{}); });
    add_channels<true>(pairs, product, input, span.input_step, pixels);
    tile.start(opaque(&shared)->bias, 0, tail());
    tile.for_each([&](F32& sum, size_t pixel, size_t vector) {
      const F32(&halves)[Vectors] = pairs.sums[pixel];
      sum += fold(halves[2 * vector], halves[smaller(2 * vector + 1, Vectors - 1)]);
    });
  } else {
    tile.start(product.bias, 0, tail());
    add_channels<false>(tile, product, input, span.input_step, pixels);
  }
  tile.finish(
      opaque(&shared)->destination, [own = opaque(output)](size_t pixel) { return own + pixel; },
      (1U << pixels) - 1, 0, tail());
}

template <bool InPairs, size_t Pixels, size_t Vectors>
[[gnu::noinline, gnu::flatten]] void multiply_span(const PanelProduct& product, const Span& span) {
  // Without pairs, the general product has the same sums, and shares the last pixels evenly
  // between two tiles.
  const size_t left = span.count % Pixels;
  const size_t tiles = span.count / Pixels - (!InPairs && left != 0 && span.count > Pixels);
  const size_t upcoming_floats = product.upcoming_floats / pieces(span.count, Pixels);
  const float* upcoming = product.upcoming;
  for (size_t tile = 0; tile < tiles; ++tile) {
    for (const float* end = upcoming + upcoming_floats; upcoming < end;
         upcoming += cache_line / 4) {
      __builtin_prefetch(upcoming, 0, 2);
    }
    multiply_tile<InPairs, Pixels, Vectors>(product, span, tile * Pixels, Pixels);
  }
  const size_t done = tiles * Pixels;
  if (left == 0) {
    return;
  }
  if constexpr (InPairs) {
    multiply_tile<true, Pixels, Vectors>(product, span, done, left);
  } else {
    PanelProduct last = product;
    last.upcoming += tiles * upcoming_floats;
    last.upcoming_floats -= tiles * upcoming_floats;
    multiply(last, {{},
                    {.count = span.count - done,
                     .input = span.input + static_cast<ptrdiff_t>(done) * span.input_step,
                     .input_step = span.input_step,
                     .output = span.output + done}});
  }
}

// These two are templates, so that tiers compile only what they use.
template <size_t Lanes>
void multiply_in_pairs(const PanelProduct& product, const Span& span) {
  if constexpr (Lanes == paired_lanes) {
    const size_t halves = pieces(product.channels, Lanes / 2);
    (halves == 1   ? multiply_span<true, 8, 1>
     : halves == 2 ? multiply_span<true, 8, 2>
     : halves == 3 ? multiply_span<true, 7, 3>
                   : multiply_span<true, 4, 5>)(product, span);
  }
}

template <size_t Lanes>
void multiply_if_shallow(const PanelProduct& product, const OutputPatch& patch) {
  constexpr size_t deepest = 96;
  // Arm's multiplications name a lane, which only the general product makes use of.
  if constexpr (Lanes >= 8) {
    // A tile fetches its share of the upcoming floats in one burst, which must be a short one.
    if (product.depth <= deepest && product.depth != 0 &&
        product.upcoming_floats <= 3 * Lanes * patch.columns.count) {
      with_count<panel_vectors>(pieces(product.channels, Lanes), [&](auto vectors) {
        multiply_span<false, tallest_tile<vectors.value>, vectors.value>(product, patch.columns);
      });
      return;
    }
  }
  multiply(product, patch);
}

}  // namespace

void multiply_pointwise(const PanelProduct& product, const OutputPatch& patch) {
  multiply_if_shallow<lanes>(product, patch);
}

void multiply_pairs(const PanelProduct& product, const OutputPatch& patch) {
  multiply_in_pairs<lanes>(product, patch.columns);
}

}  // namespace idaten::kernels::IDATEN_ISA::convolution
