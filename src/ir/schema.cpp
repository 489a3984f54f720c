#include "ir/schema.h"

#include "base/arithmetic.h"
#include "ir/overflow.h"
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
    if (overflows(type)) {
      in.require(false, "a result that does not overflow a {}-bit address space, not {}",
                 address_bits, type.shape.to_string());
    }
  }
  return out;
}

}  // namespace idaten::ir
