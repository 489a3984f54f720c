// The functions behind one ISA's table of integer layers, and those that they share.
#pragma once

#include "kernels/integer_layers/bytes.h"
#include "kernels/integer_layers/dots.h"

namespace idaten::kernels::IDATEN_ISA::integer_layers {

#ifdef IDATEN_PORTABLE_VECTORS
inline constexpr size_t panel_vectors = 2;
inline constexpr size_t most_pixels = 2;
#else
inline constexpr size_t panel_vectors = vector_registers >= 32 ? 4 : 2;
inline constexpr size_t most_pixels = vector_registers >= 32 ? 8 : 6;
#endif

template <typename Element>
void copy_codes(const CodeCopy& copy);
void pack_panel(const CodeMatrix& matrix, std::byte* panel);
void multiply(const IntegerProduct& product, const PixelGrid& grid);

template <typename Dot>
struct Depthwise {
  static void pack(const int16_t* weights, size_t taps, std::byte* packed);
  static void run(const IntegerDepthwise& layer, const PixelGrid& grid);
};

struct Winograd {
  // As [point][vector]. One more spreads the tiles over the cache's sets.
  static constexpr size_t tile_sums = 36 * panel_vectors + 1;

  static void transform_weights(const std::byte* taps, size_t bytes, std::byte* points);
  static void transform_input(const std::byte* input, size_t row_pitch,
                              const IntegerWinogradPoints& to);
  static void multiply(const IntegerWinogradPoints& points, const std::byte* panel,
                       std::byte* sums);
  static void transform_output(const IntegerWinogradTile& tile, const IntegerDestination& to);
};

// Sums that have left their registers: some pixels of up to four vectors of channels.
struct Sums {
  I32* values;            // [pixel][vector], which finishing overwrites.
  const size_t* outputs;  // Each pixel's index.
  size_t pixels;
  size_t first_channel;
  size_t channels;
  const std::byte* weight_sums;  // Of these channels.
};

// Any epilogue. It is out of line, so that all kernels share one copy.
template <size_t Vectors>
void finish(const IntegerDestination& to, const Sums& sums);

// What the sums of a vector of channels start from.
IDATEN_INLINE I32 starting_sums(const IntegerDestination& to, size_t channel,
                                const std::byte* weight_sums) {
  return less_product(load<I32>(to.offsets + channel), load<I32>(weight_sums), to.x_zero);
}

// For a layer that only rounds. Its scales are below 1, so nothing overflows.
IDATEN_INLINE I32 rescaled(I32 sums, F32 scales) {
  return nearest(to_float(sums) * scales);
}

}  // namespace idaten::kernels::IDATEN_ISA::integer_layers
