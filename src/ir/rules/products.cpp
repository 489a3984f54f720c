#include "ir/rules/rules.h"

namespace idaten::ir {
namespace {

Shape leading_axes(const Shape& shape) {
  Shape leading;
  while (leading.rank() + 2 < shape.rank()) {
    leading.push_back(shape[leading.rank()]);
  }
  return leading;
}

}  // namespace

Shape product_shape(const Inputs& in, const Shape& left, const Shape& right) {
  in.require(left.rank() > 0 && right.rank() > 0, "vectors or matrices, not scalars");
  if (!Shape{left.back()}.matches({right[right.rank() - std::min<size_t>(2, right.rank())]})) {
    in.require(false, "shapes that multiply, not {} and {}", left.to_string(), right.to_string());
  }
  Shape shape = in.broadcast(leading_axes(left), leading_axes(right));
  if (left.rank() > 1) {
    shape.push_back(left[left.rank() - 2]);
  }
  if (right.rank() > 1) {
    shape.push_back(right.back());
  }
  return shape;
}

template <>
Schema describe<Linear>() {
  return {"linear",
          {{"x"},
           {"weight", Role::Weight},
           {"bias", Role::Weight, optional},
           {"residual", Role::Data, optional}}};
}

template <>
void infer(const Linear& op, const Inputs& in, Results& out) {
  in.expect(Linear::X, DType::F32);
  in.expect(Linear::Residual, DType::F32);
  const Shape& weight = in.shape(Linear::Weight, 2);
  in.expect(Linear::Bias, {weight[0]});
  in.require(weight.elements() > 0 && op.segments > 0, "at least one weight and one segment");
  in.require(!op.gated || weight[0] % 2 == 0, "an even number of columns to be gated");
  out[0].shape =
      product_shape(in, in.shape(Linear::X), {weight[1], weight[0] / (op.gated ? 2 : 1)});
  in.expect(Linear::Residual, out[0].shape);
}

template <>
Schema describe<MatMul>() {
  return {"matmul", {{"left"}, {"right"}}};
}

template <>
void infer(const MatMul& /*op*/, const Inputs& in, Results& out) {
  in.expect(MatMul::Right, in.dtype(MatMul::Left));
  out[0].shape = product_shape(in, in.shape(MatMul::Left), in.shape(MatMul::Right));
}

template <>
Schema describe<DotProductAttention>() {
  return {"dot_product_attention",
          {{"queries"}, {"keys"}, {"values"}, {"mask", Role::Data, optional}}};
}

template <>
void infer(const DotProductAttention& /*op*/, const Inputs& in, Results& out) {
  using Op = DotProductAttention;
  for (const size_t input : {Op::Queries, Op::Keys, Op::Values}) {
    in.expect(input, DType::F32);
    in.require(in.shape(input).rank() >= 2, "matrices");
  }
  in.expect(Op::Mask, DType::F32);
  const Shape scores = product_shape(in, in.shape(Op::Queries), in.shape(Op::Keys));
  out[0].shape =
      product_shape(in, in.has(Op::Mask) ? in.broadcast(scores, in.shape(Op::Mask)) : scores,
                    in.shape(Op::Values));
}

template <>
Schema describe<TextAttention>() {
  return {"text_attention", {{"queries"}, {"keys"}, {"values"}, {"offsets"}}};
}

template <>
void infer(const TextAttention& /*op*/, const Inputs& in, Results& out) {
  using Op = TextAttention;
  const Shape& queries = in.shape(Op::Queries, 3);
  for (const size_t input : {Op::Queries, Op::Keys, Op::Values}) {
    in.expect(input, DType::F32);
    in.expect(input, queries);
  }
  in.expect(Op::Offsets, DType::I32);
  in.require(in.shape(Op::Offsets, 1)[0] > 1, "the offsets of at least one text");
  out[0].shape = queries;
}

template <>
Schema describe<Recurrent>() {
  return {"recurrent",
          {{"x"},
           {"input_weights"},
           {"state_weights"},
           {"bias", Role::Data, optional},
           {"lengths", Role::Data, optional},
           {"state", Role::Data, optional},
           {"cell_state", Role::Data, optional},
           {"peepholes", Role::Data, optional}}};
}

template <>
void infer(const Recurrent& op, const Inputs& in, Results& out) {
  const size_t directions = op.direction == Direction::Both ? 2 : 1;
  const size_t gates = op.cell == Cell::Lstm ? 4 : op.cell == Cell::Gru ? 3 : 1;
  in.require(op.activations.size() == directions * std::max<size_t>(gates - 1, 1),
             "the right number of activations");
  for (size_t input = 1; input < in.size(); ++input) {
    in.expect(input, input == Recurrent::Lengths ? DType::I32 : in.dtype(Recurrent::X));
  }
  out.assign(op.cell == Cell::Lstm ? 3 : 2,
             {in.dtype(Recurrent::X), {directions, dynamic, dynamic}});
  out[0].shape = {dynamic, directions, dynamic, dynamic};
  const Shape& x = in.shape(Recurrent::X, 3);
  const size_t width = in.shape(Recurrent::StateWeights, 3)[2];
  if (width == dynamic) {
    return;
  }
  in.expect(Recurrent::InputWeights, {directions, gates * width, x[2]});
  in.expect(Recurrent::StateWeights, {directions, gates * width, width});
  in.expect(Recurrent::Bias, {directions, 2 * gates * width});
  in.expect(Recurrent::Lengths, {x[1]});
  in.expect(Recurrent::Peepholes, {directions, 3 * width});
  out[1].shape = out.back().shape = {directions, x[1], width};
  in.expect(Recurrent::State, out[1].shape);
  in.expect(Recurrent::CellState, out[1].shape);
  out[0].shape = {x[0], directions, x[1], width};
}

}  // namespace idaten::ir
