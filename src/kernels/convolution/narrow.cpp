// Layers with so few output channels, in all or in a group, that a panel of them would leave most
// lanes idle or have a broadcast for every product.
#include "kernels/convolution/entries.h"
#include "kernels/convolution/store.h"
#include "kernels/simd/transpose.h"

namespace idaten::kernels::IDATEN_ISA::convolution {
namespace {

constexpr size_t pixels = narrow_tile;
using Column = Tile<pixels, 1>;
using Inputs = const float* [pixels];

template <size_t Depth, size_t Channel>
IDATEN_INLINE F32 channel_of_each_group(F32 x) {
  return shuffle(x, x, [](size_t lane) { return lane / Depth * Depth + Channel; });
}

// read(pixel) gives a vector of whole groups.
template <size_t Depth, typename Read, size_t... Channel>
IDATEN_INLINE void add_groups(Column& tile, const Read& read, const float* weights,
                              std::index_sequence<Channel...> /*channels*/) {
  const F32 columns[] = {load<F32>(weights + Channel * lanes)...};
  tile.for_each([&](F32& sum, size_t pixel, size_t /*vector*/) {
    const F32 x = read(pixel);
    ((sum = add_product(channel_of_each_group<Depth, Channel>(x), columns[Channel], sum)), ...);
  });
}

template <size_t Depth = least_group, typename Read>
IDATEN_INLINE void add_groups(Column& tile, const Read& read, const float* weights, size_t depth) {
  if constexpr (Depth < lanes) {
    if (depth == Depth) {
      add_groups<Depth>(tile, read, weights, std::make_index_sequence<Depth>());
    } else {
      add_groups<2 * Depth>(tile, read, weights, depth);
    }
  }
}

// Calls body(offset of the input, tap of the whole window).
template <typename Body>
IDATEN_INLINE void for_each_tap(const OutputPatch& patch, const Body& body) {
  const auto& [rows, columns] = patch;
  for (ptrdiff_t y = 0; y < static_cast<ptrdiff_t>(rows.taps); ++y) {
    for (ptrdiff_t x = 0; x < static_cast<ptrdiff_t>(columns.taps); ++x) {
      body(opaque(y * rows.tap_step + x * columns.tap_step),
           rows.weight + y * rows.weight_step + columns.weight + x * columns.weight_step);
    }
  }
}

// Calls add(tile, inputs) between the bias and the epilogue. The patch's last pixel stands in for
// those that its last tile lacks.
template <typename Add>
IDATEN_INLINE void for_each_tile(const PanelProduct& product, const OutputPatch& patch,
                                 const Add& add) {
  const Span& rows = patch.rows;
  const Span& columns = patch.columns;
  const float* row_input = product.input + rows.input + columns.input;
  size_t row_output = rows.output + columns.output;
  size_t column = 0;
  for (size_t left = rows.count * columns.count; left != 0;) {
    const size_t count = smaller(left, pixels);
    Inputs inputs;
    size_t outputs[pixels];
    repeat<pixels>([&](size_t pixel) {
      inputs[pixel] = row_input + static_cast<ptrdiff_t>(column) * columns.input_step;
      outputs[pixel] = row_output + column * columns.output_step;
      if (pixel + 1 < left && ++column == columns.count) {
        column = 0;
        row_input += rows.input_step;
        row_output += rows.output_step;
      }
    });
    Column tile;
    tile.start(product.bias, 0, product.channels);
    add(tile, inputs);
    tile.finish(
        *opaque(&product.destination), [&](size_t pixel) { return outputs[pixel]; },
        (1U << count) - 1, 0, product.channels);
    left -= count;
  }
}

[[maybe_unused]] IDATEN_INLINE void add_dots(Column& tile, const Inputs& inputs,
                                             const PanelProduct& product,
                                             const OutputPatch& patch) {
  const size_t depth = product.depth;
  for (size_t channel = 0; channel < product.channels; ++channel) {
    Column dots = {};
    for_each_tap(patch, [&](ptrdiff_t offset, ptrdiff_t tap) {
      const float* weights = product.weights + (tap * product.channels + channel) * depth;
      for (size_t first = 0; first < depth; first += lanes) {
        const size_t count = smaller(lanes, depth - first);
        const auto add = [&](const auto& read) {
          const F32 factors = read(weights + first);
          dots.for_each([&](F32& dot, size_t pixel, size_t /*vector*/) {
            dot = add_product(read(inputs[pixel] + offset + first), factors, dot);
          });
        };
#ifdef __AVX512F__
        // A masked load would still straddle two cache lines.
        if (count == lanes / 2) {
          add([](const float* from) {
            const auto half = _mm256_loadu_ps(from);
            return __builtin_shufflevector(half, __m256{}, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12,
                                           13, 14, 15);
          });
          continue;
        }
#endif
        add([&](const float* from) { return load_first(from, count); });
      }
    });
    const auto is_own = lane_indices() == static_cast<int32_t>(channel);
    tile.for_each([&](F32& sum, size_t pixel, size_t /*vector*/) {
      sum = is_own ? sum + sum_of_lanes(dots.sums[pixel][0]) : sum;
    });
  }
}

// A template, so that tiers compile only what they use.
template <size_t Lanes>
IDATEN_INLINE void multiply_if_wide(const PanelProduct& product, const OutputPatch& patch,
                                    NarrowLayout layout) {
  if constexpr (Lanes > least_group) {
    for_each_tile(product, patch, [&](Column& tile, const Inputs& inputs) {
      if (layout == NarrowLayout::Dots) {
        add_dots(tile, inputs, product, patch);
        return;
      }
      for_each_tap(patch, [&](ptrdiff_t offset, ptrdiff_t tap) {
        add_groups(
            tile,
            [&](size_t pixel) { return load_first(inputs[pixel] + offset, product.channels); },
            product.weights + tap * product.depth * Lanes, product.depth);
      });
    });
  }
}

IDATEN_INLINE void add_one_group(Column& tile, const float* terms, const float* weights,
                                 const GroupPoints& product, const std::byte*& upcoming) {
  for (size_t first = 0; first < product.depth; first += lanes, terms += product.vector_stride) {
    const size_t count = smaller(lanes, product.depth - first);
    for (size_t lane = 0; lane < count; lane += least_group) {
      repeat<least_group>([&](size_t channel) {
        __builtin_prefetch(upcoming, 0, 2);
        upcoming += product.upcoming_step;
        const F32 column = load<F32>(weights + (first + lane + channel) * lanes);
        tile.for_each([&](F32& sum, size_t pixel, size_t /*vector*/) {
          sum = multiply_add_from(terms + pixel * lanes + lane + channel, column, sum);
        });
      });
    }
  }
}

}  // namespace

[[gnu::flatten]] void multiply_narrow(const PanelProduct& product, const OutputPatch& patch,
                                      NarrowLayout layout) {
  multiply_if_wide<lanes>(product, patch, layout);
}

[[gnu::flatten]] void multiply_group_points(const GroupPoints& shared) {
  const GroupPoints product = shared;  // A copy, which the stores cannot alias.
  const std::byte* upcoming = product.upcoming;
  for (size_t point = 0; point < product.points; ++point) {
    const float* terms = product.terms + point * pixels * lanes;
    const float* weights = product.weights + point * product.depth * lanes;
    Column tile;
    tile.start(point == product.bias_point ? product.bias : nullptr, 0, product.channels);
    if (product.shares_vector) {
      add_groups(
          tile, [&](size_t pixel) { return load<F32>(terms + pixel * lanes); }, weights,
          product.depth);
    } else {
      add_one_group(tile, terms, weights, product, upcoming);
    }
    tile.for_each([&](const F32& sum, size_t pixel, size_t /*vector*/) {
      store(product.sums + (point * pixels + pixel) * lanes, sum);
    });
  }
}

}  // namespace idaten::kernels::IDATEN_ISA::convolution
