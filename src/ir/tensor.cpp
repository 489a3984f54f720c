#include "ir/tensor.h"

#include "base/arithmetic.h"

namespace idaten::ir {

size_t TensorType::bytes() const {
  return checked_multiply(shape.elements(), size_of(dtype));
}

}  // namespace idaten::ir
