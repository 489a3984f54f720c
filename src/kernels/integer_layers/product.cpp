// The register tile of every dense integer layer.
#include "kernels/integer_layers/entries.h"

namespace idaten::kernels::IDATEN_ISA::integer_layers {
namespace {

// A tile leaves a register for each vector of weights, one for x and one for a product.
template <size_t Vectors>
constexpr size_t tallest_tile = smaller(most_pixels, (vector_registers - 2) / Vectors - 1);

// What the tiles of a panel share, and a place in the grid, whose pixels are taken row by row.
struct Pass {
  I32 start[panel_vectors];
  const std::byte* input;
  size_t output;
  size_t column;
  const int32_t* window_sums;
  const std::byte* upcoming;
  size_t upcoming_step;  // In bytes, for each step in depth.
};

template <typename Dot, size_t Pixels, size_t Vectors>
class Tile {
 public:
  IDATEN_INLINE void take_pixels(const PixelGrid& grid, Pass& pass) {
    const PixelGrid::Axis columns = grid.columns;
    size_t column = pass.column;
    repeat<Pixels>([&](size_t pixel) {
      inputs_[pixel] = opaque(pass.input + static_cast<ptrdiff_t>(column) * columns.input_step);
      outputs_[pixel] = pass.output + column * columns.output_step;
      if (__builtin_expect(++column == columns.count, 0)) {
        column = 0;
        pass.input += grid.rows.input_step;
        pass.output += grid.rows.output_step;
      }
    });
    pass.column = column;
  }

  IDATEN_INLINE void accumulate(const IntegerProduct& product, Pass& pass) {
    for_each_pair<Pixels, Vectors>(
        [&](size_t pixel, size_t vector) { sums_[pixel][vector] = pass.start[vector]; });
    const std::byte* weights = product.panel + Vectors * lanes * channel_header_bytes;
    const std::byte* upcoming = pass.upcoming;
    const size_t upcoming_step = pass.upcoming_step;
    ptrdiff_t first = 0;
    size_t runs = product.runs;
    do {
      ptrdiff_t offset = first;
      const std::byte* const end = weights + product.steps * Vectors * Dot::weight_bytes;
      do {
        __builtin_prefetch(upcoming, 0, 2);
        upcoming += upcoming_step;
        add_step(weights, offset);
        offset = opaque(offset + 4);
        weights += Vectors * Dot::weight_bytes;
      } while (weights != end);
      first += product.run_step;
    } while (--runs != 0);
    pass.upcoming = upcoming;
  }

  IDATEN_INLINE void remove_weight_zeros(const IntegerProduct& product, Pass& pass) {
    for_each_pair<Pixels, Vectors>([&](size_t pixel, size_t vector) {
      const I32 zeros = load<I32>(product.panel + (Vectors + vector) * vector_bytes);
      sums_[pixel][vector] = less_product(sums_[pixel][vector], zeros, pass.window_sums[pixel]);
    });
    pass.window_sums += Pixels;
  }

  IDATEN_INLINE void round_to_codes(const IntegerProduct& product) const {
    const IntegerDestination& to = product.destination;
    const Narrower narrower(*to.rule);
    std::byte* const out = to.out;
    const ptrdiff_t stride = to.out_stride;
    const float* const scales = to.scales;
    const size_t channels = has_masked_bytes ? product.channels : Vectors * lanes;
    repeat<Pixels>([&](size_t pixel) {
      I32 codes[Vectors];
      repeat<Vectors>([&](size_t vector) {
        codes[vector] = rescaled(sums_[pixel][vector], load<F32>(scales + vector * lanes));
      });
      store_bytes(out + outputs_[pixel] * stride, narrower.from_channel_order(codes), channels);
    });
  }

  // A copy, because sums whose address is taken would not stay in registers.
  IDATEN_INLINE void hand_over(const IntegerProduct& product) const {
    constexpr size_t width = Vectors == 3 ? 4 : Vectors;
    I32 values[Pixels * width];
    size_t outputs[Pixels];
    for_each_pair<Pixels, width>([&](size_t pixel, size_t vector) {
      values[pixel * width + vector] = sums_[pixel][vector % Vectors];
      outputs[pixel] = outputs_[pixel];
    });
    finish<width>(product.destination,
                  {values, outputs, Pixels, 0, product.channels, product.panel});
  }

 private:
  IDATEN_INLINE void add_step(const std::byte* weights, ptrdiff_t offset) {
    I32 columns[Vectors];
    repeat<Vectors>([&](size_t vector) {
      columns[vector] = held(Dot::weights(weights + vector * Dot::weight_bytes));
    });
    repeat<Pixels>([&](size_t pixel) {
      const I32 x = broadcast(load<int32_t>(inputs_[pixel] + offset));
      repeat<Vectors>([&](size_t vector) {
        sums_[pixel][vector] = Dot::add(sums_[pixel][vector], x, columns[vector]);
      });
    });
  }

  I32 sums_[Pixels][Vectors];
  const std::byte* inputs_[Pixels];
  size_t outputs_[Pixels];
};

template <typename Dot, size_t Pixels, size_t Vectors>
[[gnu::noinline, gnu::flatten]] void multiply_tiles(const IntegerProduct& product,
                                                    const PixelGrid& grid, Pass& pass,
                                                    size_t tiles) {
  for (; tiles != 0; --tiles) {
    Tile<Dot, Pixels, Vectors> tile;
    tile.take_pixels(grid, pass);
    tile.accumulate(product, pass);
    // Read before the loops, the epilogue's constants would take registers from the sums.
    const IntegerProduct& late = *opaque(&product);
    if (pass.window_sums != nullptr) {
      tile.remove_weight_zeros(late, pass);
    }
    if (late.destination.rule->only_rounds &&
        (has_masked_bytes || late.channels == Vectors * lanes)) {
      tile.round_to_codes(late);
    } else {
      tile.hand_over(late);
    }
  }
}

// The tiles differ by one pixel at most, so that none is left too short to hide its latencies.
template <typename Dot, size_t Vectors>
void multiply_grid(const IntegerProduct& product, const PixelGrid& grid) {
  const size_t pixels = grid.rows.count * grid.columns.count;
  const size_t tiles = pieces(pixels, tallest_tile<Vectors>);
  const size_t steps = product.runs * product.steps;
  Pass pass = {.input = product.input,
               .window_sums = product.window_sums,
               .upcoming = product.panel +
                           Vectors * (lanes * channel_header_bytes + steps * Dot::weight_bytes),
               .upcoming_step = smaller(pieces(product.upcoming_bytes, tiles * steps), cache_line)};
  repeat<Vectors>([&](size_t vector) {
    pass.start[vector] =
        starting_sums(product.destination, vector * lanes, product.panel + vector * vector_bytes);
  });
  const auto run = [&](size_t height, size_t count) {
    if (count != 0) {
      with_count<tallest_tile<Vectors>>(height, [&](auto known) {
        multiply_tiles<Dot, known.value, Vectors>(product, grid, pass, count);
      });
    }
  };
  run(pixels / tiles + 1, pixels % tiles);
  run(pixels / tiles, tiles - pixels % tiles);
}

}  // namespace

void multiply(const IntegerProduct& product, const PixelGrid& grid) {
  with_count<panel_vectors>(pieces(product.channels, lanes), [&](auto vectors) {
    multiply_grid<ProductDot, vectors.value>(product, grid);
  });
}

}  // namespace idaten::kernels::IDATEN_ISA::integer_layers
