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

template <UnaryKind Kind>
[[gnu::flatten]] void apply(const Patch& patch) {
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
