// The functions behind one ISA's table of convolution kernels.
#pragma once

#include "kernels/convolution/kernels.h"
#include "kernels/simd/factors.h"

namespace idaten::kernels::IDATEN_ISA::convolution {

// A wider tile would be too short to repay the loads of its weights.
inline constexpr size_t panel_vectors = vector_registers >= 32 ? 4 : vector_registers > 8 ? 3 : 2;

// A tile leaves a register for each vector of weights, and those that its inputs need.
template <size_t Vectors>
constexpr size_t tallest_tile = [] {
  size_t pixels = most_tile_pixels;
  while ((pixels + 1) * Vectors + factor_registers(pixels) > vector_registers) {
    --pixels;
  }
  return pixels;
}();

void pack_panel(const Filters& filters, float* panel);
void multiply(const PanelProduct& product, const OutputPatch& patch);

template <size_t Width, size_t Stride>
void depthwise(const Depthwise& layer, const OutputPatch& patch);

template <size_t Size>
struct Winograd {
  static void transform_weights(const float* taps, size_t floats, float* points);
  static void transform_input(const WinogradTiles& tiles, const float* input,
                              ptrdiff_t pixel_stride, const WinogradMatrices& to);
  static void transform_output(const WinogradTiles& tiles, const WinogradMatrices& from,
                               const Destination& destination);
};

}  // namespace idaten::kernels::IDATEN_ISA::convolution
