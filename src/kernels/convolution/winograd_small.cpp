// The products of F(4 x 4, 3 x 3) for an image of four tiles. Transformed weights would take longer
// to read than to multiply, so the plain ones are transformed in registers, a row at a time.
#include "kernels/convolution/entries.h"
#include "kernels/convolution/hints.h"

namespace idaten::kernels::IDATEN_ISA::convolution {
namespace {

using Scheme = SixPoints<4>;
constexpr size_t side = Scheme::shape.points;
constexpr size_t tiles = 4;

template <bool Trimmed, size_t Row>
IDATEN_INLINE void add_row(const SmallImageProduct& product, const std::byte*& upcoming) {
  F32 sums[side][tiles] = {};
  const auto for_each_sum = [&](const auto& body) {
    for_each_pair<side, tiles>([&](size_t x, size_t tile) {
      const bool is_unwanted =
          (Row == side - 1 && tile / 2 == 1) || (x == side - 1 && tile % 2 == 1);
      if (!Trimmed || !is_unwanted) {
        body(sums[x][tile], x, ((Row * side + x) * tiles + tile) * lanes);
      }
    });
  };
  const float* weights = product.weights;
  const size_t upcoming_step = product.upcoming_step;
  for (size_t first = 0; first < product.depth; first += lanes) {
    const float* terms = product.terms + first * side * side * tiles;
    const float* const end = terms + smaller(lanes, product.depth - first);
    do {
      __builtin_prefetch(upcoming, 0, 2);
      __builtin_prefetch(upcoming + cache_line, 0, 2);
      upcoming += upcoming_step;
      F32 combined[3];
      repeat<3>([&](size_t x) {
        F32 column[3];
        repeat<3>([&](size_t y) { column[y] = load<F32>(weights + (y * 3 + x) * lanes); });
        combined[x] = in_register(Scheme::unscaled_weights(column).at[Row]);
      });
      const Line<side> row = Scheme::unscaled_weights(combined);
      for_each_sum([&](F32& sum, size_t x, size_t place) {
        sum = multiply_add_from(terms + place, row.at[x], sum);
      });
      weights += 9 * lanes;
    } while (++terms != end);
  }
  float* const totals = product.sums;
  for_each_sum([&](F32& sum, size_t x, size_t place) {
    store(totals + place,
          scale_add(Scheme::scales[Row] * Scheme::scales[x], sum, load<F32>(totals + place)));
  });
}

template <bool Trimmed, size_t Row = 0>
IDATEN_INLINE void add_rows(const SmallImageProduct& product, const std::byte* upcoming) {
  add_row<Trimmed, Row>(product, upcoming);
  if constexpr (Row + 1 < side) {
    add_rows<Trimmed, Row + 1>(product, upcoming);
  }
}

template <bool Trimmed>
[[gnu::flatten]] IDATEN_INLINE void add_if_compiled(const SmallImageProduct& product) {
  if constexpr (multiplies_small_images) {
    add_rows<Trimmed>(product, product.upcoming);
  }
}

}  // namespace

[[gnu::flatten]] void multiply_small_image(const SmallImageProduct& product) {
  if (product.trimmed) {
    add_if_compiled<true>(product);
  } else {
    add_if_compiled<false>(product);
  }
}

}  // namespace idaten::kernels::IDATEN_ISA::convolution
