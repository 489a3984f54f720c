#include "lowering/elementwise/converter.h"

#include <algorithm>
#include <cmath>

#include "lowering/elementwise/plane.h"

namespace idaten::lowering {

float BoundedCoding::code_of(float number) const {
  const float lowest = dtype == DType::I8 ? INT8_MIN : 0;
  return std::clamp(std::nearbyint(number / scale) + static_cast<float>(zero), lowest,
                    lowest + UINT8_MAX);
}

Converter::Converter(const kernels::Isa& isa, const BoundedCoding& coding)
    : dtype_(coding.dtype),
      scale_(coding.scale),
      zero_(static_cast<std::byte>(coding.zero)),
      low_(is_code(dtype_) ? coding.code_of(coding.low) : coding.low),
      high_(is_code(dtype_) ? coding.code_of(coding.high) : coding.high) {
  const kernels::ElementwiseKernels& all = isa.elementwise();
  if (is_code(dtype_)) {
    widen_ = all.codes.dequantise(dtype_);
    narrow_ = all.codes.quantise(dtype_);
    return;
  }
  const kernels::PatchKernel copy = all.patches.copy(sizeof(float));
  widen_ = dtype_ == DType::F32 ? copy : all.patches.cast(dtype_, DType::F32);
  narrow_ = dtype_ == DType::F32 ? copy : all.patches.cast(DType::F32, dtype_);
  if (low_ != BoundedCoding().low || high_ != BoundedCoding().high) {
    clamp_ = all.patches.unary(UnaryKind::Clamp);
  }
}

kernels::Patch Converter::patch_of(Extents extents, const kernels::Plane& to,
                                   const kernels::Plane& from) const {
  const auto runs_on = [&](const kernels::Plane& one) {
    return one.row_stride == static_cast<ptrdiff_t>(extents.columns) * one.column_stride;
  };
  if (runs_on(to) && runs_on(from)) {
    extents = {1, extents.rows * extents.columns};
  }
  return {extents.rows,
          extents.columns,
          {to, from, single_plane(&scale_), single_plane(&zero_)},
          low_,
          high_};
}

void Converter::widen(Extents extents, const kernels::Plane& from, float* to) const {
  widen_(patch_of(extents, plane(to, extents.columns), from));
}

void Converter::narrow(Extents extents, float* from, const kernels::Plane& to) const {
  const kernels::Plane floats = plane(from, extents.columns);
  if (clamp_ != nullptr) {
    clamp_(patch_of(extents, floats, floats));
  }
  narrow_(patch_of(extents, to, floats));
}

void Converter::widen(size_t count, const std::byte* from, float* to) const {
  widen({1, count}, {const_cast<std::byte*>(from), 0, static_cast<ptrdiff_t>(size_of(dtype_))}, to);
}

void Converter::narrow(size_t count, float* from, std::byte* to) const {
  narrow({1, count}, from, {to, 0, static_cast<ptrdiff_t>(size_of(dtype_))});
}

}  // namespace idaten::lowering
