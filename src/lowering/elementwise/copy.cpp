#include "lowering/elementwise/family.h"
#include "reference/strided_copy.h"

namespace idaten::lowering {

void emit_copy(Emission& steps, const ir::TensorType& type, const Tensor& from, const Tensor& to) {
  steps.add({"copy"}, std::array{from, to}, 1, 0, [=](size_t /*task*/, std::byte* /*scratch*/) {
    reference::strided_copy(type, from.data<std::byte>(), from.strides, to.data<std::byte>(), to.strides);
  });
}

}  // namespace idaten::lowering
