// Dense integer layers, whose windows are read where they lie.
#include "kernels/integer_layers/tile.h"

namespace idaten::kernels::IDATEN_ISA::integer_layers {
namespace {

// What the tiles of a panel share, and a place in the grid, whose pixels are taken row by row.
struct Pass {
  I32 start[panel_vectors];
  const std::byte* input;
  size_t output;
  size_t column;
  const int32_t* window_sums;
  Upcoming upcoming;
};

template <size_t Pixels, size_t Vectors>
class WindowTile {
 public:
  IDATEN_INLINE void take_pixels(const PixelGrid& grid, Pass& pass) {
    const PixelGrid::Axis columns = grid.columns;
    size_t column = pass.column;
    repeat<Pixels>([&](size_t pixel) {
      tile_.inputs[pixel] =
          opaque(pass.input + static_cast<ptrdiff_t>(column) * columns.input_step);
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
        [&](size_t pixel, size_t vector) { tile_.sums[pixel][vector] = pass.start[vector]; });
    const std::byte* weights = product.panel + Vectors * lanes * channel_header_bytes;
    Upcoming upcoming = pass.upcoming;
    ptrdiff_t offset = 0;
    size_t runs = product.runs;
    do {
      tile_.add_run(offset, product.steps, weights, upcoming);
      offset += product.run_step;
    } while (--runs != 0);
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
        codes[vector] = rescaled(tile_.sums[pixel][vector], load<F32>(scales + vector * lanes));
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
      values[pixel * width + vector] = tile_.sums[pixel][vector % Vectors];
      outputs[pixel] = outputs_[pixel];
    });
    finish<width>(product.destination,
                  {values, outputs, Pixels, 0, product.channels, product.panel});
  }

 private:
  Tile<ProductDot, Pixels, Vectors> tile_;
  size_t outputs_[Pixels];
};

template <size_t Pixels, size_t Vectors>
[[gnu::noinline, gnu::flatten]] void multiply_tiles(const IntegerProduct& product,
                                                    const PixelGrid& grid, Pass& pass,
                                                    size_t tiles) {
  for (; tiles != 0; --tiles) {
    WindowTile<Pixels, Vectors> tile;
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

template <size_t Vectors>
void multiply_grid(const IntegerProduct& product, const PixelGrid& grid) {
  const size_t pixels = grid.rows.count * grid.columns.count;
  const size_t steps = product.runs * product.steps;
  const size_t bytes = Vectors * (lanes * channel_header_bytes + steps * ProductDot::weight_bytes);
  // Behind a panel lies the next, or the weights of the next layer.
  Pass pass = {.input = product.input,
               .window_sums = product.window_sums,
               .upcoming = spread<Vectors>(product.panel + bytes, bytes, pixels, steps)};
  repeat<Vectors>([&](size_t vector) {
    pass.start[vector] =
        starting_sums(product.destination, vector * lanes, product.panel + vector * vector_bytes);
  });
  for_each_height<Vectors>(pixels, [&](auto height, size_t tiles) {
    multiply_tiles<height.value, Vectors>(product, grid, pass, tiles);
  });
}

}  // namespace

void multiply(const IntegerProduct& product, const PixelGrid& grid) {
  with_count<panel_vectors>(pieces(product.channels, lanes),
                            [&](auto vectors) { multiply_grid<vectors.value>(product, grid); });
}

}  // namespace idaten::kernels::IDATEN_ISA::integer_layers
