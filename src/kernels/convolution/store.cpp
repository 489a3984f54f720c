#include "kernels/convolution/store.h"

namespace idaten::kernels::IDATEN_ISA::convolution {

void activate_all(const UnaryFunction& function, F32* values, size_t count) {
  const auto apply = [=](const UnaryFunction known) __attribute__((always_inline)) {
    for (size_t index = 0; index < count; ++index) {
      values[index] = activate(known, values[index]);
    }
  };
  // Detectors apply this one to every layer. With the kind known, its constants stay in registers.
  if (function.kind == UnaryKind::Silu) {
    apply({UnaryKind::Silu});
  } else {
    apply(function);
  }
}

}  // namespace idaten::kernels::IDATEN_ISA::convolution
