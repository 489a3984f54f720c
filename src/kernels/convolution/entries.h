// The functions behind one ISA's table of convolution kernels.
#pragma once

#include "kernels/convolution/kernels.h"
#include "kernels/convolution/winograd_schemes.h"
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
void multiply_halves(const PanelProductOf<uint16_t>& product, const OutputPatch& patch);

void multiply_pointwise(const PanelProduct& product, const OutputPatch& patch);
// Narrower vectors fit the usual layers, whose channels are a multiple of 8.
inline constexpr size_t paired_lanes = 16;
void multiply_pairs(const PanelProduct& product, const OutputPatch& patch);

void multiply_narrow(const PanelProduct& product, const OutputPatch& patch, NarrowLayout layout);
void multiply_group_points(const GroupPoints& shared);

void depthwise(const Depthwise& layer, const OutputPatch& patch);
// With narrower vectors, the plain product has several of them for each input that it loads.
inline constexpr bool slides_dense_layers = lanes == 16;
template <size_t Width, size_t Stride, bool Dense>
void slide(const SlidingLayer& layer);

template <typename Scheme>
struct Winograd {
  static void transform_weights(const void* taps, DType type, size_t floats, size_t row,
                                float* weights);
  static void transform_input(const WinogradTiles& tiles, const float* image,
                              ptrdiff_t pixel_stride, const WinogradMatrices& matrices);
  static void transform_output(const WinogradTiles& tiles, const WinogradMatrices& from,
                               const Destination& destination);
};

// It needs 32 registers and a multiply that broadcasts from memory. Narrower vectors are also slow
// enough for memory to keep up with transformed weights.
inline constexpr bool multiplies_small_images = lanes == 16;
void multiply_small_image(const SmallImageProduct& product);

}  // namespace idaten::kernels::IDATEN_ISA::convolution
