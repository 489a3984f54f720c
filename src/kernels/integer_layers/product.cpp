// Dense integer layers, whose windows are read where they lie.
#include "kernels/integer_layers/tile.h"
#include "kernels/simd/transpose.h"

namespace idaten::kernels::IDATEN_ISA::integer_layers {
namespace {

// What the tiles of a panel share, and a place in the grid, whose pixels are taken row by row.
struct Pass {
  Rounder rounder;
  I32 start[panel_vectors];
  F32 scales[panel_vectors];
  size_t outputs[most_pixels];  // The current tile's.
  const std::byte* input;
  size_t output;
  size_t columns_left;
  const int32_t* window_sums;
  Upcoming upcoming;
};

template <size_t Pixels>
IDATEN_INLINE void take_pixels(const PixelGrid& grid, Pass& pass,
                               const std::byte* (&inputs)[Pixels]) {
  const PixelGrid::Axis columns = grid.columns;
  const std::byte* input = pass.input;
  size_t output = pass.output;
  size_t left = pass.columns_left;
  repeat<Pixels>([&](size_t pixel) {
    inputs[pixel] = opaque(input);
    pass.outputs[pixel] = opaque(output);
    input += columns.input_step;
    output += columns.output_step;
    if (__builtin_expect(--left == 0, 0)) {
      const PixelGrid& whole = *opaque(&grid);
      left = whole.columns.count;
      input += whole.rows.input_step - static_cast<ptrdiff_t>(left) * columns.input_step;
      output += whole.rows.output_step - left * columns.output_step;
    }
  });
  pass.input = input;
  pass.output = output;
  pass.columns_left = left;
}

// A panel of one vector has a load for every dot product, and AVX-512 waits for those.
constexpr bool pairs_steps = has_masked_bytes && ProductDot::depth == 4;
constexpr size_t least_paired_steps = 16;

template <size_t Pixels, size_t Vectors>
class WindowTile {
 public:
  IDATEN_INLINE void take(const PixelGrid& grid, Pass& pass) {
    take_pixels(grid, pass, tile_.inputs);
  }

  IDATEN_INLINE void accumulate(const IntegerProduct& product, Pass& pass) {
    for_each_pair<Pixels, Vectors>(
        [&](size_t pixel, size_t vector) { tile_.sums[pixel][vector] = pass.start[vector]; });
    const std::byte* weights = product.panel + Vectors * lanes * channel_header_bytes;
    if constexpr (Vectors == 1 && pairs_steps) {
      if (product.steps % 2 == 0 && product.runs * product.steps >= least_paired_steps) {
        return add_step_pairs(product, weights, pass.upcoming);
      }
    }
    Upcoming upcoming = pass.upcoming;
    const ptrdiff_t* run = product.run_offsets;
    const ptrdiff_t* const end = run + product.runs;
    do {
      tile_.add_run(*run, product.steps, weights, upcoming);
    } while (++run != end);
    pass.upcoming.next = upcoming.next;
  }

  IDATEN_INLINE void remove_weight_zeros(const IntegerProduct& product, Pass& pass) {
    for_each_pair<Pixels, Vectors>([&](size_t pixel, size_t vector) {
      const I32 zeros = load<I32>(product.panel + (Vectors + vector) * vector_bytes);
      I32& sum = tile_.sums[pixel][vector];
      sum = less_product(sum, zeros, pass.window_sums[pixel]);
    });
    pass.window_sums += Pixels;
  }

  template <bool AddsCodes>
  IDATEN_INLINE void round_to_codes(const IntegerProduct& product, const Pass& pass) const {
    const IntegerDestination& to = product.destination;
    const Rounder rounder = pass.rounder;
    std::byte* const out = to.out;
    const ptrdiff_t stride = to.out_stride;
    const size_t channels = has_masked_bytes && !AddsCodes ? product.channels : Vectors * lanes;
    repeat<Pixels>([&](size_t pixel) {
      const size_t output = pass.outputs[pixel];
      F32 values[Vectors];
      repeat<Vectors>([&](size_t vector) { values[vector] = to_float(tile_.sums[pixel][vector]); });
      const std::byte* const residual =
          AddsCodes ? to.residual + output * to.residual_stride : nullptr;
      store_bytes<Vectors * lanes>(out + output * stride,
                                   rounder.codes<AddsCodes ? Quick::AddsCodes : Quick::Clamps>(
                                       values, pass.scales, residual, channels),
                                   channels);
    });
  }

  // A copy, because sums whose address is taken would not stay in registers.
  IDATEN_INLINE void hand_over(const IntegerProduct& product, const Pass& pass) const {
    constexpr size_t width = Vectors == 3 ? 4 : Vectors;
    I32 values[Pixels * width];
    for_each_pair<Pixels, width>([&](size_t pixel, size_t vector) {
      values[pixel * width + vector] = tile_.sums[pixel][vector % Vectors];
    });
    finish<width>(product.destination,
                  {values, pass.outputs, Pixels, 0, product.channels, product.panel});
  }

 private:
  // One broadcast serves two steps, which each channel sums in neighbouring lanes.
  IDATEN_INLINE void add_step_pairs(const IntegerProduct& product, const std::byte* weights,
                                    Upcoming& shared) {
    using Pairs [[gnu::vector_size(vector_bytes)]] = int64_t;
    I32 halves[Pixels][2];
    for_each_pair<Pixels, 2>([&](size_t pixel, size_t half) { halves[pixel][half] = I32{}; });
    Upcoming upcoming = shared;
    const ptrdiff_t* run = product.run_offsets;
    do {
      ptrdiff_t offset = *run;
      const std::byte* const end = weights + product.steps * vector_bytes;
      do {
        __builtin_prefetch(upcoming.next, 0, 2);
        upcoming.next += 2 * upcoming.step;
        const I32 steps[] = {load<I32>(weights), load<I32>(weights + vector_bytes)};
        const I32 columns[] = {kernels::IDATEN_ISA::interleave<0>(steps),
                               kernels::IDATEN_ISA::interleave<1>(steps)};
        repeat<Pixels>([&](size_t pixel) {
          const auto x = bits_as<I32>(load<int64_t>(tile_.inputs[pixel] + offset) + Pairs{});
          repeat<2>([&](size_t half) {
            halves[pixel][half] = ProductDot::add(halves[pixel][half], x, columns[half]);
          });
        });
        weights += 2 * vector_bytes;
        offset = opaque(offset + 8);
      } while (weights != end);
    } while (++run != product.run_offsets + product.runs);
    shared.next = upcoming.next;
    repeat<Pixels>([&](size_t pixel) {
      const I32 low = halves[pixel][0];
      const I32 high = halves[pixel][1];
      const I32 even = shuffle(low, high, [](size_t lane) { return 2 * lane; });
      const I32 odd = shuffle(low, high, [](size_t lane) { return 2 * lane + 1; });
      I32& sum = tile_.sums[pixel][0];
      sum = bits_as<I32>(bits_as<U32>(sum) + bits_as<U32>(even) + bits_as<U32>(odd));
    });
  }

  Tile<ProductDot, Pixels, Vectors> tile_;
};

template <size_t Pixels, size_t Vectors>
[[gnu::noinline, gnu::flatten]] void multiply_tiles(const IntegerProduct& product,
                                                    const PixelGrid& grid, Pass& pass,
                                                    size_t tiles) {
  const IntegerDestination& to = product.destination;
  const bool is_whole = product.channels == Vectors * lanes;
  const bool only_rounds = to.rule->only_rounds && (has_masked_bytes || is_whole);
  const bool only_adds_codes = Vectors == panel_vectors && to.rule->only_adds_codes && is_whole;
  for (; tiles != 0; --tiles) {
    WindowTile<Pixels, Vectors> tile;
    tile.take(*opaque(&grid), pass);
    repeat<Pixels>([&](size_t pixel) { claim(to.out + pass.outputs[pixel] * to.out_stride); });
    if (only_adds_codes) {
      repeat<Pixels>([&](size_t pixel) {
        __builtin_prefetch(to.residual + pass.outputs[pixel] * to.residual_stride);
      });
    }
    tile.accumulate(*opaque(&product), pass);
    // Read before the loops, the epilogue's constants would take registers from the sums.
    const IntegerProduct& late = *opaque(&product);
    Pass& rest = *opaque(&pass);
    if (rest.window_sums != nullptr) {
      tile.remove_weight_zeros(late, rest);
    }
    if (only_rounds) {
      tile.template round_to_codes<false>(late, rest);
    } else if (only_adds_codes) {
      tile.template round_to_codes<true>(late, rest);
    } else {
      tile.hand_over(late, rest);
    }
  }
}

// Zen's dot products occupy two of its four vector units, and the epilogue mostly the others, but
// one tile's steps are too many for it to look past. So shallow layers, whose panels stay in the L1
// cache, take tiles of half the height and round each tile's sums among the next one's steps.
constexpr bool overlaps_epilogues = has_masked_bytes && ProductDot::depth == 4;
constexpr size_t most_overlapped_steps = 144;
constexpr size_t overlaps = 3;  // The parts that a tile's epilogue is cut into.
template <size_t Vectors>
constexpr size_t overlapped_height = smaller(most_pixels, 12 / Vectors);

// The grid's rows are whole tiles.
template <size_t Vectors, Quick Kind>
[[gnu::noinline, gnu::flatten]] void multiply_overlapped(const IntegerProduct& product,
                                                         const PixelGrid& grid, const Pass& pass) {
  constexpr size_t pixels = overlapped_height<Vectors>;
  constexpr bool adds_codes = Kind == Quick::AddsCodes;
  const IntegerDestination& to = product.destination;
  const size_t channels = product.channels;
  const ptrdiff_t out_step = grid.columns.output_step * to.out_stride;
  const ptrdiff_t residual_step = grid.columns.output_step * to.residual_stride;
  const size_t part_steps = adds_codes ? product.steps / overlaps : 1;
  // In pixels, which take about 400 cycles.
  const size_t ahead = pixels * pieces(64, product.runs * product.steps);
  Upcoming upcoming = pass.upcoming;

  // The first tile has none before it, and rounds zeros into `unused`.
  F32 previous[pixels][Vectors];
  for_each_pair<pixels, Vectors>(
      [&](size_t pixel, size_t vector) { previous[pixel][vector] = F32{}; });
  U8 unused;
  auto* out = reinterpret_cast<std::byte*>(&unused);
  ptrdiff_t step = 0;
  const std::byte* residual = to.residual;
  const auto round_previous = [&](size_t pixel) {
    store_bytes<Vectors * lanes>(
        out, pass.rounder.codes<Kind>(previous[pixel], pass.scales, residual, channels), channels);
    out += step;
    residual += adds_codes ? residual_step : 0;
  };

  for (size_t row = 0; row < grid.rows.count; ++row) {
    Tile<ProductDot, pixels, Vectors> tile;
    repeat<pixels>([&](size_t pixel) {
      tile.inputs[pixel] =
          opaque(product.input + row * grid.rows.input_step + pixel * grid.columns.input_step);
    });
    size_t output = row * grid.rows.output_step;
    for (size_t left = grid.columns.count; left != 0; left -= pixels) {
      for_each_pair<pixels, Vectors>(
          [&](size_t pixel, size_t vector) { tile.sums[pixel][vector] = pass.start[vector]; });
      const std::byte* weights = product.panel + Vectors * lanes * channel_header_bytes;
      repeat<overlaps>([&](size_t part) {
        if constexpr (adds_codes) {
          tile.add_run(4 * part * part_steps, part_steps, weights, upcoming);
        } else {
          tile.add_step(4 * part, weights);
        }
        repeat<pixels>([&](size_t pixel) {
          if (pixel * overlaps / pixels == part) {
            round_previous(pixel);
          }
        });
      });
      out = to.out + output * to.out_stride;
      step = out_step;
      if (left > ahead) {
        repeat<pixels>([&](size_t pixel) {
          if (pixel % (4 / Vectors) == 0) {
            claim(out + (ahead + pixel) * out_step);
          }
        });
      }
      if constexpr (adds_codes) {
        residual = to.residual + output * to.residual_stride;
        repeat<pixels>(
            [&](size_t pixel) { __builtin_prefetch(residual + (pixels + pixel) * residual_step); });
      }
      if (const size_t done = overlaps * part_steps; product.steps != done) {
        tile.add_run(4 * done, product.steps - done, weights, upcoming);
      }
      for (size_t run = 1; run < product.runs; ++run) {
        tile.add_run(product.run_offsets[run], product.steps, weights, upcoming);
      }
      for_each_pair<pixels, Vectors>([&](size_t pixel, size_t vector) {
        previous[pixel][vector] = in_register(to_float(tile.sums[pixel][vector]));
      });
      repeat<pixels>([&](size_t pixel) {
        tile.inputs[pixel] = opaque(tile.inputs[pixel] + pixels * grid.columns.input_step);
      });
      output += pixels * grid.columns.output_step;
    }
  }
  repeat<pixels>(round_previous);
}

// Takes the columns that it can, and leaves the grid and the pass at the rest.
template <size_t Vectors>
void overlap_columns(const IntegerProduct& product, PixelGrid& grid, Pass& pass) {
  constexpr size_t height = overlapped_height<Vectors>;
  const Requantisation& rule = *product.destination.rule;
  if (product.steps < overlaps || product.runs * product.steps > most_overlapped_steps ||
      grid.columns.count < 4 * height || product.window_sums != nullptr ||
      !(rule.only_rounds || rule.only_adds_codes)) {
    return;
  }
  // A single pixel would take as long as a tile.
  size_t rest = grid.columns.count % height;
  rest += rest * grid.rows.count == 1 ? height : 0;
  const size_t taken = grid.columns.count -= rest;
  if (rule.only_adds_codes) {
    multiply_overlapped<Vectors, Quick::AddsCodes>(product, grid, pass);
  } else if (rule.lowest == 0 && rule.highest == UINT8_MAX) {
    multiply_overlapped<Vectors, Quick::Saturates>(product, grid, pass);
  } else {
    multiply_overlapped<Vectors, Quick::Clamps>(product, grid, pass);
  }
  grid.columns.count = pass.columns_left = rest;
  pass.input += static_cast<ptrdiff_t>(taken) * grid.columns.input_step;
  pass.output += taken * grid.columns.output_step;
}

template <size_t Vectors>
void multiply_grid(const IntegerProduct& product, PixelGrid grid) {
  const size_t pixels = grid.rows.count * grid.columns.count;
  const size_t steps = product.runs * product.steps;
  const size_t bytes = Vectors * (lanes * channel_header_bytes + steps * ProductDot::weight_bytes);
  // Behind a panel lies the next, or the weights of the next layer.
  Pass pass = {.rounder = Rounder(*product.destination.rule),
               .input = product.input,
               .columns_left = grid.columns.count,
               .window_sums = product.window_sums,
               .upcoming = spread(product.panel + bytes, bytes,
                                  pieces(pixels, tallest_tile<Vectors>) * steps)};
  repeat<Vectors>([&](size_t vector) {
    pass.start[vector] =
        starting_sums(product.destination, vector * lanes, product.panel + vector * vector_bytes);
    pass.scales[vector] = load<F32>(product.destination.scales + vector * lanes);
  });
  if constexpr (overlaps_epilogues) {
    overlap_columns<Vectors>(product, grid, pass);
    if (grid.columns.count == 0) {
      return;
    }
  }
  for_each_height<Vectors>(grid.rows.count * grid.columns.count, [&](auto height, size_t tiles) {
    multiply_tiles<height.value, Vectors>(product, grid, pass, tiles);
  });
}

}  // namespace

void multiply(const IntegerProduct& product, const PixelGrid& grid) {
  with_count<panel_vectors>(pieces(product.channels, lanes),
                            [&](auto vectors) { multiply_grid<vectors.value>(product, grid); });
}

}  // namespace idaten::kernels::IDATEN_ISA::integer_layers
