// What every ISA provides: tables of stateless functions, and the arguments they take.
// Kernel objects include this header, so it defines no functions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/functions.h"
#include "quant/format.h"

namespace idaten::kernels {

// Matmuls walk their depth in blocks of this many elements, whatever the weight format.
inline constexpr size_t block_depth = 32;

// out = epilogue(x W + bias). If gated, activation(x W0 + b0) * (x W1 + b1) takes the place of the
// activation.
//
// Packed weights are a run of panels, each holding `panel_width` columns at full depth. Panel p is
// always worked on with its counterpart in the other half of the run, which is what lets a gate
// meet its operand in registers. A bundle is two such pairs. Which two is the kernel's choice, the
// same for all tasks of the same rows: a thread that takes consecutive bundles then reads two or
// four long streams, as DRAM needs.
struct Matmul {
  const std::byte* activations;  // Consecutive tiles, from pack_activations.
  const std::byte* weights;
  size_t bundles;
  size_t depth;
  // Each segment's blocks are summed in order; segments then add up as binary trees of eight, and
  // the trees in order. They start at `first_block` and their ends count blocks; no other block of
  // the weights or the activations is used, so a shard can sum a part of the depth.
  size_t first_block;
  const uint32_t* segment_ends;
  size_t segments;
  const float* bias;  // Optional. One value for each lane of each panel, padding included.
  Epilogue epilogue;
  bool gated;
  const float* residual;  // Optional.
  size_t residual_stride;
  float* out;
  size_t out_stride;
  size_t columns;  // Of `out`.
};

struct MatmulTask {
  size_t first_row;  // A multiple of tile_rows.
  size_t rows;       // Likewise, unless it reaches the last row.
  size_t first_bundle;
  size_t bundles;
};

struct MatmulKernel {
  size_t panel_width;
  size_t tile_rows;
  size_t activation_block_bytes;
  int largest_activation;  // The code of a block's largest magnitude; 0 if they stay floats.
  size_t (*panel_bytes)(size_t depth);
  size_t (*scratch_bytes)(size_t depth);
  // Puts up to panel_width consecutive stored rows of the weights into the first lanes of a zeroed
  // panel, exactly. The other lanes then hold weights of zero.
  void (*pack_panel)(const std::byte* stored, size_t columns, size_t depth, std::byte* panel);
  void (*unpack_column)(const std::byte* panel, size_t depth, size_t lane, float* out);
  // Fills one tile from up to tile_rows rows, block after block, with activation_block_bytes for
  // each row of a block. No row affects how another is quantised.
  void (*pack_activations)(const float* in, size_t stride, size_t rows, size_t depth,
                           std::byte* tile);
  void (*multiply)(const Matmul& matmul, const MatmulTask& task, std::byte* scratch);
  // Optional: a faster kernel, with layouts of its own, that rounds activations to bf16.
  const MatmulKernel* rounding;
  // Optional: a kernel with the same layouts and bits that trades multiplications for additions.
  const MatmulKernel* crossing;
};

// A matrix whose rows are contiguous and `stride` elements apart.
struct MatrixView {
  const float* data;
  size_t stride;
};

// out = left right, for operands that are not constant.
struct DenseProduct {
  MatrixView left;   // [rows][depth]
  MatrixView right;  // [depth][columns]. Each row can be read up to a whole number of vectors.
  float* out;
  size_t out_stride;
  size_t rows;
  size_t depth;
  size_t columns;
};

// out = softmax(scale queries keys + mask) values. Keys and values are padded like `right`.
struct DenseAttention {
  MatrixView queries;  // [rows][depth]
  MatrixView keys;     // [depth][positions]
  MatrixView values;   // [positions][width]
  MatrixView mask;     // [rows][positions]; optional.
  float* out;
  size_t out_stride;
  size_t rows;
  size_t depth;
  size_t positions;
  size_t width;
  float scale;
};

struct DenseKernels {
  size_t lanes;
  size_t tile_rows;
  size_t tile_columns;
  void (*multiply)(const DenseProduct& product);
  size_t (*attention_scratch_bytes)(size_t positions, size_t width);
  void (*attend)(const DenseAttention& attention, std::byte* scratch);
};

struct Norm {
  size_t width;
  bool centred;  // Layer norm subtracts the mean; RMS norm does not.
  float epsilon;
  const float* scale;  // Optional.
  const float* bias;   // Optional.
};

struct Rotation {
  size_t width;
  bool interleaved;  // Whether element 2i turns with 2i + 1, or element i with i + width / 2.
  // out = in * cosines + partner * sines
  const float* cosines;
  const float* sines;
};

// Both take `count` consecutive runs of `width` floats, and may work in place.
struct RowKernels {
  void (*normalize)(const Norm& norm, const float* in, size_t count, float* out);
  void (*rotate)(const Rotation& rotation, const float* in, size_t count, float* out);
  // The largest value; NaN is passed over.
  float (*maximum)(const float* in, size_t count);
  // The sum of exp((value - shift) * scale), for a shift no less than any value.
  double (*sum_exponentials)(const float* in, size_t count, float shift, float scale);
  // Reads `streams` equal parts of a buffer in step, to measure bandwidth. Returns their XOR.
  uint32_t (*read_streams)(const std::byte* data, size_t bytes, size_t streams);
};

struct FloatMatmulKernels {
  MatmulKernel f32;
  MatmulKernel f16;
};

// The formats from this one on are block-quantised.
inline constexpr quant::Format first_integer_format = quant::Format::Q8_0;

struct IntegerMatmulKernels {
  MatmulKernel by_format[quant::formats.size() - static_cast<size_t>(first_integer_format)];
};

}  // namespace idaten::kernels
