// Tensors of 16-bit floats meet the kernels a block at a time, through the worker's scratch, so
// they are seldom whole in f32 and no kernel is compiled once for each type.
#pragma once

#include <utility>

#include "kernels/elementwise/kernels.h"
#include "lowering/cache_line.h"
#include "lowering/convolution/geometry.h"
#include "lowering/emission.h"

namespace idaten::lowering::convolution {

// From one float type to another. It is false if they are the same.
class Conversion {
 public:
  // Strides count elements.
  struct Rows {
    const void* data;
    ptrdiff_t stride;
  };

  Conversion(const kernels::Isa& isa, DType from, DType to);

  explicit operator bool() const { return kernel_ != nullptr; }
  void operator()(Rows in, Rows out, size_t rows, size_t columns) const;
  void operator()(const void* in, void* out, size_t count) const {
    (*this)({in, 0}, {out, 0}, 1, count);
  }

 private:
  kernels::PatchKernel kernel_;
  size_t in_bytes_;
  size_t out_bytes_;
};

// Where the elements of a batch of images lie.
struct ImageSteps {
  ptrdiff_t image;
  ptrdiff_t channel;
  ptrdiff_t row;
  ptrdiff_t column;
};

// A layer's input, in the type that its kernel reads.
class InputImage {
 public:
  struct Source {
    Tensor tensor;
    DType type;
    ImageSteps steps;  // The channels are adjacent unless it has the kernel's type.
    size_t width;
    size_t channels;
  };

  InputImage(const Source& source, DType wanted, const kernels::Isa& isa);

  const Tensor& tensor() const { return source_.tensor; }
  // Of what read() gives.
  const ImageSteps& steps() const { return steps_; }
  // For a block of at most this many rows and columns.
  size_t scratch_bytes(size_t rows, size_t columns) const;

  // The first channel of the image's first pixel. Only the block may be read from there.
  template <typename Scalar = float>
  const Scalar* read(const Block& block, std::byte* scratch) const {
    return reinterpret_cast<const Scalar*>(read_bytes(block, scratch));
  }

 private:
  const std::byte* read_bytes(const Block& block, std::byte* scratch) const;

  Source source_;
  DType wanted_;
  Conversion convert_;
  ImageSteps steps_;
};

// Adds a step that converts a source whose pixels are evenly spaced.
InputImage::Source converted_whole(const InputImage::Source& source, size_t images, size_t height,
                                   DType wanted, Emission& steps);

// The inputs that some outputs read, and a bound on how many that is for `outputs` of them.
Range inputs_of(const ir::PlacedAxis& axis, bool transposed, Range outputs);
size_t most_inputs(const ir::PlacedAxis& axis, bool transposed, size_t outputs);

// Hands out the parts of a task's scratch, each aligned to a cache line.
class ScratchLayout {
 public:
  size_t add(size_t bytes) {
    return std::exchange(bytes_, checked_add(bytes_, round_up(bytes, cache_line)));
  }
  size_t bytes() const { return bytes_; }

 private:
  size_t bytes_ = 0;
};

}  // namespace idaten::lowering::convolution
