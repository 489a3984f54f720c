// The kernels of one ISA for layers on 8-bit codes, and the arguments that they take.
// Kernel objects include this header, so it defines no functions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype_id.h"
#include "base/functions.h"

namespace idaten::kernels {

// How a layer's scaled sums become its results, in the order of the members.
struct Requantisation {
  // Whether the results are codes, and rounding the scaled sums is all that there is to do.
  bool only_rounds = false;
  // The same, but for a residual of codes.
  bool only_adds_codes = false;

  UnaryFunction activation;
  float activation_gain = 1;

  // These apply if there is a residual.
  float addend_low = -__builtin_inff();
  float addend_high = __builtin_inff();
  bool rounds_addend = false;
  float addend_gain = 1;
  DType residual = DType::F32;
  float residual_gain = 1;
  float residual_offset = 0;

  DType result = DType::F32;
  float low = -__builtin_inff();  // Of f32 results.
  float high = __builtin_inff();
  uint8_t zero = 0;  // Of codes, as if they were unsigned.
  uint8_t lowest = 0;
  uint8_t highest = UINT8_MAX;
};

// Where sums go, and what happens to them on the way. The pointers are to the first pixel and
// channel. Arrays of channels can be read for a vector of bytes beyond the last.
struct IntegerDestination {
  const Requantisation* rule;
  std::byte* out;
  ptrdiff_t out_stride;                 // In bytes, like the residual's.
  const std::byte* residual = nullptr;  // Optional; it may be `out`.
  ptrdiff_t residual_stride = 0;

  // For each channel: what is added to the sum, its scale, and optionally what is added then.
  const int32_t* offsets;
  const float* scales;
  const float* biases = nullptr;

  // The zero of x, as the kernel reads x.
  int32_t x_zero = 0;
  // Optional, for each pixel: an addition to that zero, as unsigned bytes after a flip.
  const uint8_t* pixel_zeros = nullptr;
  uint8_t zero_flip = 0;
  // Optional: a further scale, for each pixel or with a step of 0 for all.
  const float* pixel_scales = nullptr;
  size_t scale_step = 0;
};

// A rectangle of outputs, none of whose windows reaches outside the input.
struct PixelGrid {
  struct Axis {
    size_t count;
    ptrdiff_t input_step;  // In bytes.
    size_t output_step;    // In pixels.
  };
  Axis rows;
  Axis columns;
};

// The codes of some output channels, in a matrix with any strides.
struct CodeMatrix {
  const uint8_t* codes;
  size_t channels;
  size_t depth;
  ptrdiff_t channel_step;
  ptrdiff_t depth_step;
  uint8_t flip;          // Makes them signed.
  const int32_t* zeros;  // Signed, for each channel of whole vectors.
  size_t terms;          // The depth without its padding, which is a signed 0.
};

// One panel of output channels. A window is `runs` contiguous runs of the input, each of `steps`
// times four bytes.
struct IntegerProduct {
  const std::byte* input;
  size_t runs;
  const ptrdiff_t* run_offsets;  // The first is 0.
  size_t steps;
  const std::byte* panel;
  size_t channels;
  // Each window's sum, in the grid's order. Only weights with zeros need it.
  const int32_t* window_sums;
  IntegerDestination destination;
};

struct IntegerDepthwise {
  const std::byte* input;  // Bytes, which can be read for a vector beyond the last.
  const ptrdiff_t* tap_offsets;
  size_t taps;
  const std::byte* weights;
  size_t channels;
  IntegerDestination destination;
};

// A 3x3 depthwise layer that reads x where it lies. Its weights have four taps in each row.
struct IntegerSlide {
  struct Axis {
    size_t outputs;
    ptrdiff_t first;  // The input that the first output's first tap reads.
    size_t stride;
    size_t inputs;
    ptrdiff_t input_step;  // In bytes.
    size_t output_step;    // In pixels.
  };
  const std::byte* input;
  uint8_t flip;
  Axis rows;  // With a stride of 1 or 2.
  Axis columns;
  const std::byte* weights;
  size_t channels;
  IntegerDestination destination;  // Whose rule only rounds.
};

struct IntegerDepthwiseKernels {
  size_t taps_per_step;
  bool is_signed;  // How it reads x.
  // One vector of bytes' channels, from [tap][channel] less their zeros and with whole steps.
  void (*pack)(const int16_t* weights, size_t taps, std::byte* packed);
  void (*run)(const IntegerDepthwise&, const PixelGrid&);
  void (*slide)(const IntegerSlide&);  // Optional.
};

// The transformed input of some tiles: words, as [point][tile][channel].
struct IntegerWinogradPoints {
  std::byte* data;
  size_t tiles;
  size_t depth;
  size_t tile_step;  // In bytes, like the next.
  size_t point_step;
};

// One tile's products with a panel, and the part of it that lies within the image.
struct IntegerWinogradTile {
  const std::byte* sums;
  const std::byte* panel;
  size_t channels;
  size_t output;  // In pixels, like the next.
  size_t row_step;
  size_t rows;
  size_t columns;
};

// F(4x4, 3x3). Its panels hold [point][step][channel][2] words.
struct IntegerWinogradKernels {
  static constexpr size_t size = 4;

  size_t tile_bytes;  // Of sums.
  // From [9][bytes] to [36][bytes].
  void (*transform_weights)(const std::byte* taps, size_t bytes, std::byte* points);
  // Of a row of tiles, from signed bytes.
  void (*transform_input)(const std::byte* input, size_t row_pitch,
                          const IntegerWinogradPoints& to);
  void (*multiply)(const IntegerWinogradPoints&, const std::byte* panel, size_t channels,
                   std::byte* sums);
  void (*transform_output)(const IntegerWinogradTile&, const IntegerDestination&);
};

// Pixels on their way into the form that a kernel reads.
struct CodeCopy {
  const uint8_t* from;
  size_t pixels;
  size_t channels;
  ptrdiff_t pixel_step;
  ptrdiff_t channel_step;
  uint8_t flip;
  std::byte* to;
  size_t to_step;  // In bytes.
};

// Packed weights start with two i32 for each channel: the sum of its weights less their zero, and
// that zero.
inline constexpr size_t channel_header_bytes = 8;

struct IntegerLayerKernels {
  size_t lanes;
  size_t panel_vectors;  // The most that a panel may have.
  size_t step_depth;     // A product reads x as 4 bytes at a time, or as 2 words.
  bool is_signed;        // How it reads x.
  void (*copy_bytes)(const CodeCopy&);
  void (*copy_words)(const CodeCopy&);
  // The panel has a byte for each weight, in whole vectors and whole steps.
  void (*pack_panel)(const CodeMatrix&, std::byte* panel);
  void (*multiply)(const IntegerProduct&, const PixelGrid&);
  IntegerDepthwiseKernels depthwise;       // For weights that, less their zeros, fit a signed byte.
  IntegerDepthwiseKernels wide_depthwise;  // For any.
  IntegerWinogradKernels winograd;
};

}  // namespace idaten::kernels
