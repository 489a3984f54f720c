// The elementwise kernels of one ISA, and the arguments that they take.
// Kernel objects include this header, so it defines no functions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/dtype.h"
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

// Lines of floats along one axis. If `step` is 1, each is contiguous and follows the one before.
// Otherwise they start at adjacent floats, and each one's elements are `step` apart.
struct Lines {
  const float* in;
  size_t count;
  size_t length;
  size_t step;
};

// Some consecutive pixels of a batch of result images, and the batch that they are computed from.
// Channels are adjacent, and strides count the floats from one pixel to the next.
struct Pixels {
  const float* in;
  ptrdiff_t in_stride;
  float* out;
  ptrdiff_t out_stride;
  size_t channels;
  size_t first;
  size_t count;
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
  bool blends;  // If not, only the first of each sample is read.
};

struct PatchKernels {
  // Each gives null if there is no such kernel.
  PatchKernel (*unary)(UnaryKind kind);  // On f32.
  PatchKernel (*binary)(BinaryKind kind, DType dtype);
  PatchKernel (*cast)(DType from, DType to);
  PatchKernel (*copy)(size_t element_bytes);
  PatchKernel select;        // Between four-byte elements.
  PatchKernel multiply_add;  // On f32.
};

struct LineKernels {
  // One result for each line. A mean is the sum divided by `population`.
  void (*reduce)(ReduceKind kind, const Lines& lines, float population, float* out);
  // Each line's mean, and the sum of its squared deviations from that.
  void (*moments)(const Lines& lines, float* means, float* squares);
  // The result is laid out like the input, and may be it.
  void (*softmax)(const Lines& lines, bool takes_logarithm, float* out);
};

struct ImageKernels {
  void (*average_pool)(const Pooling& pooling, const Pixels& pixels, bool counts_padding);
  // The optional indices are dense with their channels last, and count through a row-major input
  // whose planes have fewer than 2^31 pixels.
  void (*maximum_pool)(const Pooling& pooling, const Pixels& pixels, int64_t* indices);
  void (*resize)(const Resizing& resizing, const Pixels& pixels);
};

struct ElementwiseKernels {
  PatchKernels patches;
  LineKernels lines;
  ImageKernels images;
};

}  // namespace idaten::kernels
