// Conversions between element types, by way of f32.
#include "kernels/elementwise/patch.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {
namespace {

template <typename Element>
struct AsFloats {
  static constexpr size_t bytes = Element::bytes;

  static IDATEN_INLINE F32 read(const std::byte* from, size_t count) {
    return to_float(Element::read(from, count));
  }
};

struct IntegersAsFloats : AsFloats<Integers> {
  // Saturates, and NaN becomes zero.
  static IDATEN_INLINE void write(std::byte* to, F32 values, size_t count) {
    const F32 bounded = is_nan(values) ? F32{} : clamp(values, -0x1p31F, 0x1.fffffep30F);
    const I32 truncated = __builtin_convertvector(bounded, I32);
    Integers::write(to, values >= 0x1p31F ? broadcast(INT32_MAX) : truncated, count);
  }
};

template <typename To>
PatchKernel cast_to(DType from) {
  constexpr auto same = [](F32 values) { return values; };
  switch (from) {
    case DType::F32:
      return kernel_of<To, Floats>(same);
    case DType::F16:
      return kernel_of<To, Halves>(same);
    case DType::BF16:
      return kernel_of<To, BrainHalves>(same);
    case DType::I32:
      return kernel_of<To, IntegersAsFloats>(same);
    case DType::I8:
      return kernel_of<To, AsFloats<Bytes>>(same);
    case DType::U8:
    case DType::Bool:
      return kernel_of<To, AsFloats<UnsignedBytes>>(same);
    default:
      return nullptr;
  }
}

}  // namespace

PatchKernel cast(DType from, DType to) {
  if (from == to) {
    return nullptr;
  }
  switch (to) {
    case DType::F32:
      return cast_to<Floats>(from);
    case DType::F16:
      return cast_to<Halves>(from);
    case DType::BF16:
      return cast_to<BrainHalves>(from);
    case DType::I32:
      return cast_to<IntegersAsFloats>(from);
    default:
      return nullptr;
  }
}

}  // namespace idaten::kernels::IDATEN_ISA::elementwise
