// The convolution kernels of one ISA, and the arguments that they take.
// Kernel objects include this header, so it defines no functions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.h"
#include "base/functions.h"

namespace idaten::kernels {

// Evenly spaced outputs along one axis, for all of which the same taps fall inside the input.
struct Span {
  size_t count = 1;
  size_t taps = 1;
  // In floats: where the first output's first tap reads, and the way to the next of either.
  ptrdiff_t input = 0;
  ptrdiff_t input_step = 0;
  ptrdiff_t tap_step = 0;
  // In pixels.
  size_t output = 0;
  size_t output_step = 1;
  // In taps of the whole window.
  ptrdiff_t weight = 0;
  ptrdiff_t weight_step = 0;
};

// Outputs that share their taps. Padding is never read or multiplied, since the borders of an
// image are patches with fewer taps; so are the phases of a transposed convolution.
struct OutputPatch {
  Span rows;
  Span columns;
};

// Where sums go, and what happens to them on the way. The pointers are to the first channel.
struct Destination {
  float* out = nullptr;
  ptrdiff_t out_stride = 0;
  const float* residual = nullptr;  // Optional; it may be `out`.
  ptrdiff_t residual_stride = 0;
  Epilogue epilogue;
  const float* slopes = nullptr;  // Optional: a PRelu of each channel, after the epilogue.
  // The residual is zero from this channel on, which is the first of a vector or lies in the last.
  size_t residual_channels = ~size_t{0};
};

// One panel of output channels, each a sum over taps and input channels.
template <typename Scalar>
struct PanelProductOf {
  const Scalar* input;
  size_t depth;  // Input channels.
  ptrdiff_t channel_step;
  const Scalar* weights;  // [tap][depth][channels, rounded up to whole vectors]
  const float* bias;      // Optional.
  size_t channels;
  Destination destination;
  // Weights to fetch meanwhile.
  const float* upcoming;
  size_t upcoming_floats;
};

using PanelProduct = PanelProductOf<float>;

struct Depthwise {
  const float* input;
  const float* weights;  // [vector of channels][tap][lane]
  size_t window_taps;
  const float* bias;  // Optional.
  size_t channels;
  Destination destination;
};

struct SlidingAxis {
  size_t outputs;
  ptrdiff_t step;  // In floats, from one input to the next.
  // Of the inputs from the first output's first tap on, these are not padding.
  ptrdiff_t first;
  ptrdiff_t end;
};

// A block of a depthwise layer, or of a dense one with very few input channels.
struct SlidingLayer {
  // The first output's first tap is `top` floats past `input`. Rows may lie in a ring of so many
  // floats, which then starts at `input`.
  const float* input;
  ptrdiff_t top;
  ptrdiff_t ring;
  SlidingAxis rows;
  SlidingAxis columns;
  size_t height;  // Of the window, which is no higher than it is wide.
  size_t row_stride;
  size_t depth;  // The input channels of a dense layer, and how far apart they are.
  ptrdiff_t channel_step;
  const float* weights;  // [vector of channels][depth][tap][lane]
  const float* bias;     // Optional.
  size_t channels;
  Destination destination;
  size_t output_width;  // In pixels, from one row to the next.
};

struct SlidingKernel {
  size_t width;
  size_t stride;
  bool is_dense;
  void (*run)(const SlidingLayer&);  // Null where the plain product is faster.
};

// One of Winograd's minimal filters, which is applied along both axes.
struct WinogradShape {
  // A sum of consecutive terms times consecutive weights.
  struct Point {
    size_t first_term;
    size_t first_weight;
    size_t products;
  };
  size_t size;  // The outputs of a tile.
  size_t taps;
  size_t stride;
  size_t terms;  // As many as the inputs of a tile.
  size_t weights;
  size_t points;
  Point point[6];
};

// Neighbouring square tiles of one row, in an input or an output image.
struct WinogradTiles {
  size_t count;
  // The first one's corner. Tiles may reach outside the image.
  ptrdiff_t top;
  ptrdiff_t left;
  ptrdiff_t height;
  ptrdiff_t width;
};

// A matrix [tile][channel] for each term or point of the transformed tile.
struct WinogradMatrices {
  float* data;
  size_t channels;
  size_t tile_stride;
  size_t vector_stride;
  size_t point_stride;
};

struct WinogradKernels {
  WinogradShape shape;
  // From [tap][floats] to [weight][floats] for one row of the weights, in whole vectors.
  void (*transform_weights)(const void* taps, DType type, size_t floats, size_t row,
                            float* weights);
  void (*transform_input)(const WinogradTiles&, const float* image, ptrdiff_t pixel_stride,
                          const WinogradMatrices& to);
  void (*transform_output)(const WinogradTiles&, const WinogradMatrices& from, const Destination&);
};

// Some input channels' share of F(4 x 4, 3 x 3)'s points, for 2 x 2 tiles and a vector of outputs.
struct SmallImageProduct {
  const float* terms;  // [vector of channels][term][tile][lane]
  size_t depth;
  const float* weights;  // Not transformed: [depth][tap][lane].
  float* sums;           // [point][tile][lane], which it adds to.
  bool trimmed;          // Whether the eighth row and column of outputs are unwanted.
  // Weights to fetch meanwhile, and how many bytes of them for each sixth of an input channel.
  const std::byte* upcoming;
  size_t upcoming_step;
};

// What the lanes hold in a layer with few output channels, in all or in a group.
enum class NarrowLayout {
  Dots,    // Input channels. The weights are [tap][channel][depth].
  Groups,  // Whole groups, whose inputs are as many as their outputs: a power of two.
};

inline constexpr size_t narrow_tile = 8;  // Pixels, or Winograd's tiles.
inline constexpr size_t least_group = 4;  // Channels.

// Winograd's points in a layer with groups, for `narrow_tile` tiles and a vector of outputs.
struct GroupPoints {
  const float* terms;  // [vector of channels][point][tile][lane]
  size_t vector_stride;
  size_t depth;          // A multiple of `least_group`.
  bool shares_vector;    // As with NarrowLayout::Groups.
  const float* weights;  // [point][depth][lane]
  size_t points;
  size_t bias_point;
  const float* bias;  // Optional.
  size_t channels;
  float* sums;  // [point][tile][lane]
  // Weights to fetch meanwhile, and how many bytes of them for each input channel of a point.
  const std::byte* upcoming;
  size_t upcoming_step;
};

// The weights of some output channels as models store them: [channel][depth][tap].
struct Filters {
  const float* data;
  size_t channels;
  size_t depth;
  size_t taps;
};

// Products and sums in f16, with the bias and the epilogue in f32.
struct HalfProductKernel {
  const char* feature;  // What the CPU needs beyond its tier, if anything.
  size_t lanes;
  size_t panel_vectors;
  void (*multiply)(const PanelProductOf<uint16_t>&, const OutputPatch&);  // Optional.
};

struct ConvolutionKernels {
  size_t lanes;
  size_t panel_vectors;  // The most that a panel may have.
  size_t tile_pixels;    // Of a tile as wide as that.
  void (*pack_panel)(const Filters&, float* panel);
  void (*multiply)(const PanelProduct&, const OutputPatch&);
  // The same sums, for one row of a pointwise layer whose channels are adjacent.
  void (*multiply_pointwise)(const PanelProduct&, const OutputPatch&);
  // Optional: the same with an even depth and 1, 2, 3 or 5 half vectors of outputs, whose weights
  // are [depth / 2][channels, rounded up to half vectors][2]. Alternate terms are summed apart.
  void (*multiply_pairs)(const PanelProduct&, const OutputPatch&);
  // Optional: for adjacent input channels, and one vector of outputs at most.
  void (*multiply_narrow)(const PanelProduct&, const OutputPatch&, NarrowLayout);
  void (*multiply_group_points)(const GroupPoints&);
  void (*depthwise)(const Depthwise&, const OutputPatch&);
  SlidingKernel sliding[7];
  WinogradKernels winograd_2;
  WinogradKernels winograd_4;
  WinogradKernels winograd_four_taps;
  WinogradKernels winograd_five_taps;
  WinogradKernels winograd_strided;
  void (*multiply_small_image)(const SmallImageProduct&);  // Optional.
  HalfProductKernel halves;
};

}  // namespace idaten::kernels
