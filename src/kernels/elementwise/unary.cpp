// The functions of one f32.
#include "kernels/elementwise/patch.h"
#include "kernels/simd/scaling.h"
#include "kernels/simd/trigonometry.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {
namespace {

template <UnaryKind Kind>
IDATEN_INLINE F32 evaluate(F32 x, float alpha, float beta) {
  switch (Kind) {
    case UnaryKind::Abs:
      return absolute(x);
    case UnaryKind::Negate:
      return -x;
    case UnaryKind::Sign:
      return absolute(x) > 0.0F ? copy_sign(broadcast(1.0F), x) : x;
    case UnaryKind::Square:
      return x * x;
    case UnaryKind::Sqrt:
      return square_root(x);
    case UnaryKind::Rsqrt:
      return 1.0F / square_root(x);
    case UnaryKind::Cbrt:
      return cube_root(x);
    case UnaryKind::Reciprocal:
      return 1.0F / x;
    case UnaryKind::Exp:
      return quick_full_exponential(x);
    case UnaryKind::Log:
      return logarithm(x);
    case UnaryKind::Sin:
      return sine(x);
    case UnaryKind::Cos:
      return cosine(x);
    case UnaryKind::Floor:
      return round_down(x);
    case UnaryKind::Ceil:
      return -round_down(-x);
    case UnaryKind::Round:
      return round_nearest(x);
    case UnaryKind::Truncate:
      return copy_sign(round_down(absolute(x)), x);
    case UnaryKind::Elu:
      return x > 0.0F ? x : alpha * exponential_minus_one(x);
    case UnaryKind::Erf:
      return error_function(x);
    case UnaryKind::Softplus:
      return softplus(x);
    default:
      return activate({Kind, alpha, beta}, x);
  }
}

// The common functions that are one long chain of dependent instructions.
constexpr bool is_long_chain(UnaryKind kind) {
  using enum UnaryKind;
  return kind == Exp || kind == Gelu || kind == GeluTanh || kind == Sigmoid || kind == Silu ||
         kind == Tanh;
}

// With several vectors in each pass these are a tenth faster. It returns what is left of the patch.
template <UnaryKind Kind>
IDATEN_INLINE Patch apply_interleaved(Patch patch) {
  constexpr size_t together = vector_registers >= 32 ? 4 : 2;
  const size_t whole = patch.planes[1].column_stride == 0
                           ? 0
                           : patch.columns / (together * lanes) * together * lanes;
  for (size_t row = 0; row < patch.rows; ++row) {
    const std::byte* const in = address(patch.planes[1], row, 0);
    std::byte* const out = address(patch.planes[0], row, 0);
    for (size_t offset = 0; offset < whole * sizeof(float); offset += together * vector_bytes) {
      F32 values[together];
      IDATEN_UNROLL
      for (size_t vector = 0; vector < together; ++vector) {
        values[vector] = evaluate<Kind>(load<F32>(in + offset + vector * vector_bytes), 0, 0);
      }
      IDATEN_UNROLL
      for (size_t vector = 0; vector < together; ++vector) {
        store(out + offset + vector * vector_bytes, values[vector]);
      }
    }
  }
  patch.planes[0].data = address(patch.planes[0], 0, whole);
  patch.planes[1].data = address(patch.planes[1], 0, whole);
  patch.columns -= whole;
  patch.rows = patch.columns == 0 ? 0 : patch.rows;
  return patch;
}

template <UnaryKind Kind>
[[gnu::flatten]] void apply(const Patch& given) {
  Patch patch = given;
  if constexpr (is_long_chain(Kind) && lanes >= 8) {
    patch = apply_interleaved<Kind>(patch);
  }
  map<Floats, Floats>(patch, [alpha = patch.alpha, beta = patch.beta](F32 x) {
    return evaluate<Kind>(x, alpha, beta);
  });
}

template <size_t... Kind>
PatchKernel kernel_at(size_t kind, std::index_sequence<Kind...> /*kinds*/) {
  static constexpr PatchKernel kernels[] = {apply<static_cast<UnaryKind>(Kind)>...};
  return kind < sizeof...(Kind) ? kernels[kind] : nullptr;
}

}  // namespace

PatchKernel unary(UnaryKind kind) {
  return kernel_at(static_cast<size_t>(kind),
                   std::make_index_sequence<static_cast<size_t>(UnaryKind::Tanh) + 1>());
}

}  // namespace idaten::kernels::IDATEN_ISA::elementwise
