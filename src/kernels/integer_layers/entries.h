// The functions behind one ISA's table of integer layers.
#pragma once

#include "kernels/integer_layers/bytes.h"
#include "kernels/integer_layers/dots.h"

namespace idaten::kernels::IDATEN_ISA::integer_layers {

inline constexpr size_t panel_vectors = has_tall_integer_tiles && vector_registers >= 32 ? 4 : 2;
inline constexpr size_t most_pixels = !has_tall_integer_tiles ? 2 : vector_registers >= 32 ? 8 : 6;

template <typename Element>
void copy_codes(const CodeCopy& shared);
void pack_panel(const CodeMatrix& matrix, std::byte* panel);
void multiply(const IntegerProduct& product, const PixelGrid& grid);

template <typename Dot>
struct Depthwise {
  static void pack(const int16_t* weights, size_t taps, std::byte* packed);
  static void run(const IntegerDepthwise& layer, const PixelGrid& grid);
};

// It needs a register for each vector of weights.
inline constexpr bool has_slide = DepthwiseDot::depth == 4 && vector_registers >= 32;
void slide(const IntegerSlide& layer);

struct Winograd {
  // As [point][vector]. One more spreads the tiles over the cache's sets.
  static constexpr size_t tile_sums = 36 * panel_vectors + 1;

  static void transform_weights(const std::byte* taps, size_t bytes, std::byte* points);
  static void transform_input(const std::byte* input, size_t row_pitch,
                              const IntegerWinogradPoints& to);
  static void multiply(const IntegerWinogradPoints& points, const std::byte* panel, size_t channels,
                       std::byte* sums);
  static void transform_output(const IntegerWinogradTile& tile, const IntegerDestination& to);
};

}  // namespace idaten::kernels::IDATEN_ISA::integer_layers
