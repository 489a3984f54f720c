// How codes and 16-bit floats get to the f32 kernels and back: in pieces, through scratch.
#pragma once

#include "base/dtype.h"
#include "kernels/elementwise/kernels.h"
#include "kernels/kernel_sets.h"

namespace idaten::lowering {

inline bool is_code(DType dtype) {
  return dtype == DType::I8 || dtype == DType::U8;
}

inline bool is_narrow_float(DType dtype) {
  return dtype == DType::F16 || dtype == DType::BF16;
}

// Whether the f32 kernels compute on this dtype, by way of a Converter if need be.
inline bool is_kernel_float(DType dtype) {
  return dtype == DType::F32 || is_narrow_float(dtype);
}

inline bool is_convertible(const Coding& coding) {
  return is_kernel_float(coding.dtype) || is_code(coding.dtype);
}

// A coding, and the bounds that a result is clamped to on its way there.
struct BoundedCoding : Coding {
  float low = -__builtin_inff();
  float high = __builtin_inff();

  // The code of a number, which saturates.
  float code_of(float number) const;
};

// The elements of a plane.
struct Extents {
  size_t rows;
  size_t columns;
};

class Converter {
 public:
  // For a coding that is_convertible.
  Converter(const kernels::Isa& isa, const BoundedCoding& coding);

  DType dtype() const { return dtype_; }
  // Whether the elements are the floats themselves.
  bool is_identity() const { return dtype_ == DType::F32 && clamp_ == nullptr; }

  // The floats are dense. The plane's columns are adjacent, unless it is f32 that is read.
  void widen(Extents extents, const kernels::Plane& from, float* to) const;
  // It may change the floats.
  void narrow(Extents extents, float* from, const kernels::Plane& to) const;

  // The same, for elements that follow each other.
  void widen(size_t count, const std::byte* from, float* to) const;
  void narrow(size_t count, float* from, std::byte* to) const;

 private:
  kernels::Patch patch_of(Extents extents, const kernels::Plane& to,
                          const kernels::Plane& from) const;

  DType dtype_;
  float scale_;
  std::byte zero_;
  float low_;
  float high_;
  kernels::PatchKernel widen_;
  kernels::PatchKernel narrow_;
  kernels::PatchKernel clamp_ = nullptr;
};

}  // namespace idaten::lowering
