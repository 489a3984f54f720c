#include "ir/rules/rules.h"

namespace idaten::ir {

template <>
Schema describe<Unary>() {
  return {"unary", {{"x"}}};
}

template <>
void infer(const Unary& op, const Inputs& in, Results& out) {
  if (op.function.kind == UnaryKind::IsNan || op.function.kind == UnaryKind::IsInf) {
    out[0].dtype = DType::Bool;
  }
  in.require(op.function.kind != UnaryKind::Not || !is_float(in.dtype(Unary::X)),
             "integers or booleans to invert");
  out[0].shape = in.shape(Unary::X);
}

template <>
Schema describe<Binary>() {
  return {"binary", {{"left"}, {"right"}}};
}

template <>
void infer(const Binary& op, const Inputs& in, Results& out) {
  in.expect(Binary::Right, in.dtype(Binary::Left));
  const bool on_bits = op.kind >= BinaryKind::And && op.kind <= BinaryKind::ShiftRight;
  in.require(!on_bits || !is_float(in.dtype(Binary::Left)), "integers or booleans to work on bits");
  if (op.kind >= BinaryKind::Equal) {
    out[0].dtype = DType::Bool;
  }
  out[0].shape = in.broadcast(in.shape(Binary::Left), in.shape(Binary::Right));
}

template <>
Schema describe<Select>() {
  return {"select", {{"condition"}, {"if_true"}, {"if_false"}}};
}

template <>
void infer(const Select& /*op*/, const Inputs& in, Results& out) {
  in.expect(Select::Condition, DType::Bool);
  in.expect(Select::IfFalse, in.dtype(Select::IfTrue));
  out[0].dtype = in.dtype(Select::IfTrue);
  out[0].shape = in.broadcast(in.shape(Select::Condition),
                              in.broadcast(in.shape(Select::IfTrue), in.shape(Select::IfFalse)));
}

template <>
Schema describe<Cast>() {
  return {"cast", {{"x"}}};
}

template <>
void infer(const Cast& op, const Inputs& in, Results& out) {
  out[0].dtype = op.dtype;
  out[0].shape = in.shape(Cast::X);
}

template <>
Schema describe<Reseed>() {
  return {"reseed", {{"seed"}}};
}

template <>
void infer(const Reseed& /*op*/, const Inputs& in, Results& out) {
  in.expect(Reseed::Seed, DType::U64);
  in.expect(Reseed::Seed, Shape{});
  out[0].shape = {};
}

}  // namespace idaten::ir
