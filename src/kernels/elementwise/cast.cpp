// Conversions between element types, by way of f32.
#include "kernels/elementwise/patch.h"
#include "kernels/simd/bf16_stores.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {
namespace {

// 2^16 is the first power of two that rounds to infinity.
IDATEN_INLINE void store_any_f16(void* to, F32 values) {
  store_f16(to, clamp(values, -0x1p16F, 0x1p16F));
}

IDATEN_INLINE F32 load_u8(const void* from) {
  return to_float(load_i8(from) & 0xff);
}

using Halves = Narrow<2, load_f16, store_any_f16>;
using BrainHalves = Narrow<2, load_bf16, store_bf16>;
using UnsignedBytes = Narrow<1, load_u8, nullptr>;

struct IntegersAsFloats {
  static constexpr size_t bytes = 4;

  static IDATEN_INLINE F32 read(const std::byte* from, size_t count) {
    return to_float(Integers::read(from, count));
  }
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
    case DType::U8:
    case DType::Bool:
      return kernel_of<To, UnsignedBytes>(same);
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
