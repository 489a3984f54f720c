// Weights from the order of a model to that of a panel, a square of vectors at a time.
#include "kernels/convolution/entries.h"
#include "kernels/convolution/store.h"

namespace idaten::kernels::IDATEN_ISA::convolution {
namespace {

// Alternates the lanes of two vectors, from lane `first` of each.
IDATEN_INLINE F32 interleave(F32 even, F32 odd, int32_t first) {
  const I32 source = (lane_indices() >> 1) + first;
#ifdef __clang__
  return (lane_indices() & 1) == 0 ? __builtin_shufflevector(even, source)
                                   : __builtin_shufflevector(odd, source);
#else
  return __builtin_shuffle(even, odd, source + (lane_indices() & 1) * static_cast<int32_t>(lanes));
#endif
}

// A perfect shuffle rotates the bits of an element's index by one.
IDATEN_INLINE void transpose(F32 (&square)[lanes]) {
  repeat<__builtin_ctz(lanes)>([&](size_t /*round*/) {
    F32 next[lanes];
    repeat<lanes>([&](size_t row) {
      next[row] = interleave(square[row / 2], square[(row + lanes) / 2], row % 2 * lanes / 2);
    });
    repeat<lanes>([&](size_t row) { square[row] = next[row]; });
  });
}

}  // namespace

[[gnu::flatten]] void pack_panel(const Filters& filters, float* panel) {
  const size_t length = filters.depth * filters.taps;
  const size_t width = pieces(filters.channels, lanes) * lanes;
  size_t input = 0;
  size_t tap = 0;
  for (size_t first = 0; first < length; first += lanes) {
    const size_t count = smaller(lanes, length - first);
    size_t places[lanes];
    for (size_t& place : places) {
      place = (tap * filters.depth + input) * width;
      if (++tap == filters.taps) {
        tap = 0;
        ++input;
      }
    }
    for (size_t channel = 0; channel < width; channel += lanes) {
      F32 square[lanes];
      repeat<lanes>([&](size_t row) {
        square[row] = channel + row < filters.channels
                          ? load_floats(filters.data + (channel + row) * length + first, count)
                          : F32{};
      });
      transpose(square);
      repeat<lanes>([&](size_t row) {
        if (row < count) {
          store(panel + places[row] + channel, square[row]);
        }
      });
    }
  }
}

}  // namespace idaten::kernels::IDATEN_ISA::convolution
