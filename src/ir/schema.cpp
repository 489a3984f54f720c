#include "ir/schema.h"

#include "ir/rules/rules.h"

namespace idaten::ir {

const Schema& schema_of(const Operator& op) {
  return std::visit(
      []<typename Op>(const Op& /*specific*/) -> const Schema& {
        static const Schema schema = describe<Op>();
        return schema;
      },
      op);
}

std::vector<TensorType> infer_types(const Operator& op, std::span<const Operand> inputs) {
  const Inputs in(schema_of(op), inputs);
  Results out = {{in.has(0) ? in.dtype(0) : DType::F32, Shape::unranked()}};
  try {
    std::visit([&](const auto& specific) { infer(specific, in, out); }, op);
  } catch (const Inputs::NotYetKnown&) {
    return out;
  }
  for (const TensorType& type : out) {
    // Strides are signed, and an empty tensor's other extents must still multiply safely.
    size_t span = size_of(type.dtype);
    for (const size_t extent : type.shape) {
      const bool overflows = extent != 0 && extent != dynamic &&
                             (__builtin_mul_overflow(span, extent, &span) || span > PTRDIFF_MAX);
      if (overflows) {
        in.require(false, "a result whose size does not overflow, not {}", type.shape.to_string());
      }
    }
  }
  return out;
}

}  // namespace idaten::ir
