// The convolution kernels of one ISA, and the arguments that they take.
// Kernel objects include this header, so it defines no functions.
#pragma once

#include <cstddef>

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
};

// One panel of output channels, each a sum over taps and input channels.
struct PanelProduct {
  const float* input;
  size_t depth;  // Input channels.
  ptrdiff_t channel_step;
  const float* weights;  // [tap][depth][channels, rounded up to whole vectors]
  const float* bias;     // Optional.
  size_t channels;
  Destination destination;
  // Weights to fetch meanwhile.
  const float* upcoming;
  size_t upcoming_floats;
};

struct Depthwise {
  const float* input;
  const float* weights;  // [vector of channels][tap][lane]
  size_t window_taps;
  const float* bias;  // Optional.
  size_t channels;
  Destination destination;
  // A sliding kernel takes a whole row of the window as one tap, and so has to skip padding itself:
  // of the input columns from the patch's first on, it reads only these.
  ptrdiff_t first_column;
  ptrdiff_t end_column;
};

using DepthwiseKernel = void (*)(const Depthwise&, const OutputPatch&);

// Its patches step through the input one column at a time, whatever the stride.
struct SlidingKernel {
  size_t width;
  size_t stride;
  DepthwiseKernel run;
};

// Consecutive square tiles of a batch of images, which are counted row by row.
struct WinogradTiles {
  struct Axis {
    size_t input;
    size_t output;
    ptrdiff_t padding;
    size_t tiles;
  };
  Axis rows;
  Axis columns;
  size_t first;
  size_t count;
};

// A matrix [tile][channel] for each point of the transformed tile.
struct WinogradMatrices {
  float* data;
  size_t channels;
  size_t tile_stride;
  size_t point_stride;
};

// F(size x size, 3 x 3), which has (size + 2)^2 points.
struct WinogradKernels {
  size_t size;
  // From [9][floats] to [point][floats], in whole vectors.
  void (*transform_weights)(const float* taps, size_t floats, float* points);
  void (*transform_input)(const WinogradTiles&, const float* input, ptrdiff_t pixel_stride,
                          const WinogradMatrices& to);
  void (*transform_output)(const WinogradTiles&, const WinogradMatrices& from, const Destination&);
};

// The weights of some output channels as models store them: [channel][depth][tap].
struct Filters {
  const float* data;
  size_t channels;
  size_t depth;
  size_t taps;
};

struct ConvolutionKernels {
  size_t lanes;
  size_t panel_vectors;  // The most that a panel may have.
  size_t tile_pixels;    // Of a tile as wide as that.
  void (*pack_panel)(const Filters&, float* panel);
  void (*multiply)(const PanelProduct&, const OutputPatch&);
  DepthwiseKernel depthwise;
  SlidingKernel sliding[4];
  WinogradKernels winograd_2;
  WinogradKernels winograd_4;
};

}  // namespace idaten::kernels
