// Weights from the order of a model to that of a panel, a square of vectors at a time.
#include "kernels/convolution/entries.h"
#include "kernels/convolution/hints.h"
#include "kernels/simd/transpose.h"

namespace idaten::kernels::IDATEN_ISA::convolution {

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
