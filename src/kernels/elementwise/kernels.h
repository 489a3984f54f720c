// The elementwise kernels of one ISA, and the arguments that they take.
// Kernel objects include this header, so it defines no functions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/coding.h"
#include "base/functions.h"

namespace idaten::kernels {

// One operand of a patch. Strides are in bytes.
struct Plane {
  std::byte* data;
  ptrdiff_t row_stride;
  ptrdiff_t column_stride;
};

// A rectangle of elements, each computed from the inputs' elements at the same place. Except in a
// copy, the result's columns are adjacent, and an input's are adjacent or all one element.
struct Patch {
  static constexpr size_t max_planes = 4;

  size_t rows;
  size_t columns;
  Plane planes[max_planes];  // The result, then the inputs. It may be one of them.
  float alpha;               // Of a UnaryFunction.
  float beta;
};

using PatchKernel = void (*)(const Patch& patch);

// Lines along one axis. If `step` is 1, each is contiguous and follows the one before. Otherwise
// they start at adjacent elements, and each one's elements are `step` apart.
struct Lines {
  const void* in;
  size_t count;
  size_t length;
  size_t step;
};

// Some consecutive pixels of a batch of result images, and the batch that they are computed from.
// Channels are adjacent, and strides count the bytes from one pixel to the next.
struct Pixels {
  const std::byte* in;
  ptrdiff_t in_stride;
  std::byte* out;  // Of pixel `first`.
  ptrdiff_t out_stride;
  size_t channels;
  size_t first;
  size_t count;
  Coding coding;  // Of the input: f32, f16, bf16, i8 or u8.
};

// Output o reads input o * stride + tap * dilation - pad_before, for each tap below `size`.
struct PoolAxis {
  ptrdiff_t input = 1;
  ptrdiff_t output = 1;
  ptrdiff_t size = 1;
  ptrdiff_t stride = 1;
  ptrdiff_t dilation = 1;
  ptrdiff_t pad_before = 0;
  ptrdiff_t pad_after = 0;
};

struct Pooling {
  PoolAxis vertical;
  PoolAxis horizontal;
};

// Where one output of a resized axis reads.
struct Sample {
  size_t first;
  size_t second;
  float share;  // Of the second.
};

struct SampledAxis {
  size_t input;
  size_t output;
  const Sample* samples;
};

struct Resizing {
  SampledAxis vertical;
  SampledAxis horizontal;
};

// Some consecutive rows of dense planes of floats, counted through all planes, and the planes that
// they are computed from.
struct PlaneRows {
  const float* in;
  float* out;  // Of row 0.
  size_t first;
  size_t count;
};

// The samples of a row's outputs, continued to a multiple of `widest_group` with the last one. Each
// aligned group of 4, 8 or 16 reads no more inputs than that, from its first sample on.
struct ColumnSamples {
  static constexpr size_t widest_group = 16;

  size_t input;
  size_t output;
  const int32_t* first;
  const int32_t* second;
  const float* shares;  // Null if only the first is read.
};

// A sum or a product of two tensors of i8 or u8, as one of them. Each operand stands for
// (code - zero) * scale steps of the result, whose own scale is not used.
struct CodedPair {
  Coding result;
  Coding operands[2];
  bool multiplies;
  float low;  // In steps, from the result's zero. Both are whole, and their codes exist.
  float high;
};

struct CodeTable {
  const std::byte* entries;  // The first of the 256 is the lowest code's.
  bool is_signed;            // Whether the codes are.
  bool has_vbmi;             // Whether the CPU has that part of AVX-512.
};

// The least and the greatest of some floats and zero. Both are NaN if any is.
struct Range {
  float low;
  float high;
};

struct PatchKernels {
  // Each gives null if there is no such kernel.
  PatchKernel (*unary)(UnaryKind kind);  // On f32.
  PatchKernel (*binary)(BinaryKind kind, DType dtype);
  PatchKernel (*cast)(DType from, DType to);
  PatchKernel (*copy)(size_t element_bytes);
  PatchKernel (*select)(size_t element_bytes);
  PatchKernel multiply_add;  // On f32.
};

struct CodeKernels {
  // Both read x, an f32 scale and a zero of the codes' dtype, or give null. A code is kept between
  // the patch's alpha and beta.
  PatchKernel (*quantise)(DType dtype);
  PatchKernel (*dequantise)(DType dtype);
  void (*combine)(const Patch& patch, const CodedPair& pair);
  void (*look_up)(const Patch& patch, const CodeTable& table);
  Range (*range)(const float* in, size_t count);
};

// They read and write f32, except as stated.
struct LineKernels {
  // Each line's sum over `divisor`, for f32, f16, bf16, i8 or u8. Codes count from their zero, and
  // their sum is exact in lines of up to 65,536.
  void (*sum)(const Lines& lines, const Coding& coding, float divisor, float* out);
  // Each line's product, minimum or maximum.
  void (*reduce)(ReduceKind kind, const Lines& lines, float* out);
  // The index of each line's largest or smallest, for lines of up to 2^24. NaN wins either way.
  void (*locate)(const Lines& lines, bool largest, bool last_of_equals, int64_t* out);
  // Each line's mean, and the sum of its squared deviations from that.
  void (*moments)(const Lines& lines, float* means, float* squares);
  // The result is laid out like the input, and may be it.
  void (*softmax)(const Lines& lines, bool takes_logarithm, float* out);
};

// The first three write f32.
struct ImageKernels {
  void (*average_pool)(const Pooling& pooling, const Pixels& pixels, bool counts_padding);
  // The optional indices, for f32, are dense with their channels last, and count through a
  // row-major input whose planes have fewer than 2^31 pixels.
  void (*maximum_pool)(const Pooling& pooling, const Pixels& pixels, int64_t* indices);
  void (*linear_resize)(const Resizing& resizing, const Pixels& pixels);
  // For i8 or u8, which it also writes.
  void (*maximum_pool_of_bytes)(const Pooling& pooling, const Pixels& pixels);
  // Copies the first of each sample. Each channel is a byte.
  void (*nearest_resize)(const Resizing& resizing, const Pixels& pixels);
};

// For images whose channels are not last, with a row's pixels in the lanes.
struct PlaneKernels {
  // For square windows of 2 or 3 with no dilation, a horizontal stride of 1 or 2, and padding of
  // less than the window.
  size_t (*pool_scratch_bytes)(const Pooling& pooling);
  void (*average_pool)(const Pooling& pooling, const PlaneRows& rows, bool counts_padding,
                       std::byte* scratch);
  void (*maximum_pool)(const Pooling& pooling, const PlaneRows& rows, std::byte* scratch);
  void (*resize)(const SampledAxis& vertical, const ColumnSamples& columns, const PlaneRows& rows);
};

struct ElementwiseKernels {
  PatchKernels patches;
  CodeKernels codes;
  LineKernels lines;
  ImageKernels images;
  PlaneKernels planes;
};

}  // namespace idaten::kernels
