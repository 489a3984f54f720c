// The register tile of every dense integer layer: pixels by vectors of channels.
#pragma once

#include "kernels/integer_layers/epilogue.h"

namespace idaten::kernels::IDATEN_ISA::integer_layers {

// A tile leaves a register for each vector of weights, one for x and one for a product.
template <size_t Vectors>
constexpr size_t tallest_tile = smaller(most_pixels, (vector_registers - 2) / Vectors - 1);

// Weights that are fetched while others are multiplied.
struct Upcoming {
  const std::byte* next;
  size_t step;  // In bytes, for each step in depth.
};

template <typename Dot, size_t Pixels, size_t Vectors>
struct Tile {
  static constexpr size_t step_bytes = Vectors * Dot::weight_bytes;

  I32 sums[Pixels][Vectors];
  const std::byte* inputs[Pixels];

  // Adds the four bytes at an offset in each pixel's window, and moves the weights on.
  IDATEN_INLINE void add_step(ptrdiff_t offset, const std::byte*& weights) {
    I32 columns[Vectors];
    repeat<Vectors>([&](size_t vector) {
      columns[vector] = held(Dot::weights(weights + vector * Dot::weight_bytes));
    });
    repeat<Pixels>([&](size_t pixel) {
      const I32 x = broadcast(load<int32_t>(inputs[pixel] + offset));
      repeat<Vectors>([&](size_t vector) {
        sums[pixel][vector] = Dot::add(sums[pixel][vector], x, columns[vector]);
      });
    });
    weights += step_bytes;
  }

  IDATEN_INLINE void add_run(ptrdiff_t offset, size_t steps, const std::byte*& weights,
                             Upcoming& upcoming) {
    const std::byte* const end = weights + steps * step_bytes;
    do {
      __builtin_prefetch(upcoming.next, 0, 2);
      upcoming.next += upcoming.step;
      add_step(offset, weights);
      offset = opaque(offset + 4);
    } while (weights != end);
  }
};

// Calls run(Count<height>(), tiles) for the tiles of some pixels. They differ by one pixel at most,
// so that none is left too short to hide its latencies.
template <size_t Vectors, typename Run>
IDATEN_INLINE void for_each_height(size_t pixels, const Run& run) {
  const size_t tiles = pieces(pixels, tallest_tile<Vectors>);
  const size_t taller = pixels % tiles;
  for (size_t extra = taller == 0 ? 1 : 2; extra-- > 0;) {
    with_count<tallest_tile<Vectors>>(pixels / tiles + extra, [&](auto height) {
      run(height, extra == 0 ? tiles - taller : taller);
    });
  }
}

// Spreads the fetching of some bytes over some steps.
IDATEN_INLINE Upcoming spread(const std::byte* from, size_t bytes, size_t steps) {
  return {from, smaller(pieces(bytes, steps), cache_line)};
}

}  // namespace idaten::kernels::IDATEN_ISA::integer_layers
