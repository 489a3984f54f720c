// ATen's operators that compute each element by itself, and Python's on symbolic integers.
#include <cmath>

#include "frontends/aten/node.h"
#include "frontends/compositions.h"

namespace idaten::frontends::aten {
namespace {

using enum BinaryKind;
using enum UnaryKind;

// One in which both operands compare as they do in PyTorch. Within a kind of number, a tensor
// outranks a tensor of rank 0, which outranks a number.
DType compared_dtype(const Node& node) {
  const DType left = dtype_of(node.tensor(0));
  if (!node.is_tensor(1)) {
    const double number = node.real(1);
    return is_float(left) ? left : number == std::trunc(number) ? DType::I64 : DType::F32;
  }
  const DType right = dtype_of(node.tensor(1));
  if (left == right || is_float(left) != is_float(right)) {
    return is_float(left) ? left : right;
  }
  if (!is_float(left)) {
    return DType::I64;
  }
  const bool is_left_scalar = node.tensor(0).shape.rank() == 0;
  if (is_left_scalar != (node.tensor(1).shape.rank() == 0)) {
    return is_left_scalar ? right : left;
  }
  return left == DType::F64 || right == DType::F64 ? DType::F64 : DType::F32;
}

Value promoted(const Node& node) {
  return node.operand(0, node.result_dtype());
}

template <UnaryKind Kind>
Results map_unary(const Node& node) {
  return unary(Kind, promoted(node));
}

template <UnaryKind Kind>
Results map_test(const Node& node) {
  return unary(Kind, node.input(0));
}

template <BinaryKind Kind>
Results map_binary(const Node& node) {
  const DType dtype = node.result_dtype();
  return binary(Kind, node.operand(0, dtype), node.operand(1, dtype));
}

template <BinaryKind Kind>
Results map_sum(const Node& node) {
  const DType dtype = node.result_dtype();
  const Value right = node.operand(1, dtype);
  const bool is_scaled = node.is_tensor(2) || node.real(2, 1) != 1;
  return binary(Kind, node.operand(0, dtype), is_scaled ? right * node.operand(2, dtype) : right);
}

template <BinaryKind Kind, bool Swapped = false, bool Negated = false>
Results map_comparison(const Node& node) {
  const DType dtype = compared_dtype(node);
  const Value y =
      binary(Kind, node.operand(Swapped ? 1 : 0, dtype), node.operand(Swapped ? 0 : 1, dtype));
  return Negated ? unary(Not, y) : y;
}

Results map_floor_divide(const Node& node) {
  refuse_if(is_float(node.result_dtype()), "floats that are rounded down");
  const Value left = promoted(node);
  const Value right = node.operand(1, left.dtype());
  return (left - binary(Modulus, left, right)) / right;
}

Results map_rounded_divide(const Node& node) {
  if (node.text(2) == "floor") {
    return map_floor_divide(node);
  }
  const Value y = map_binary<Divide>(node)[0];
  return node.text(2) == "trunc" && is_float(y.dtype()) ? unary(Truncate, y) : y;
}

Results map_clamp(const Node& node) {
  Value x = promoted(node);
  if (is_float(x.dtype()) && x.dtype() != DType::F64 && !node.is_tensor(1) && !node.is_tensor(2)) {
    return unary(Clamp, x, node.real(1, -INFINITY), node.real(2, INFINITY));
  }
  x = node.has(1) ? maximum(x, node.operand(1, x.dtype())) : x;
  return node.has(2) ? minimum(x, node.operand(2, x.dtype())) : x;
}

Results map_relu(const Node& node) {
  return relu(node.input(0));
}

Results map_leaky_relu(const Node& node) {
  return unary(LeakyRelu, node.input(0), node.real(1));
}

Results map_elu(const Node& node) {
  enum { X, Alpha, Scale, InputScale };
  refuse_if(node.real(InputScale) != 1, "a scale for its input");
  const Value y = unary(Elu, node.input(X), node.real(Alpha));
  return node.real(Scale) == 1 ? y : y * node.real(Scale);
}

Results map_gelu(const Node& node) {
  return unary(node.text(1) == "tanh" ? GeluTanh : Gelu, node.input(0));
}

Results map_log1p(const Node& node) {
  return log_one_plus(promoted(node));
}

Results map_where(const Node& node) {
  const DType dtype = node.result_dtype();
  return select(node.operand(0, DType::Bool), node.operand(1, dtype), node.operand(2, dtype));
}

Results map_masked_fill(const Node& node) {
  return select(node.input(1), node.operand(2, node.result_dtype()), node.input(0));
}

// Dtypes and dim orders are the results' own: the first is applied to every result, and the second
// matters only where the host's memory is bound.
Results map_copy(const Node& node) {
  return node.input(0);
}

constexpr Mapping elementwise_table[] = {
    {".abs", map_unary<Abs>},
    {".acos", map_unary<Acos>},
    {".acosh", map_unary<Acosh>},
    {".add.Tensor .add.Scalar operator.add", map_sum<Add>},
    {".alias_copy .clone .detach_copy ._to_copy dim_order_ops._clone_dim_order "
     "dim_order_ops._to_dim_order_copy",
     map_copy},
    {".asin", map_unary<Asin>},
    {".asinh", map_unary<Asinh>},
    {".atan", map_unary<Atan>},
    {".atan2", map_binary<Atan2>},
    {".atanh", map_unary<Atanh>},
    {".bitwise_and.Tensor .bitwise_and.Scalar .logical_and", map_binary<And>},
    {".bitwise_not .logical_not", map_unary<Not>},
    {".bitwise_or.Tensor .bitwise_or.Scalar .logical_or", map_binary<Or>},
    {".bitwise_xor.Tensor .bitwise_xor.Scalar .logical_xor", map_binary<Xor>},
    {".ceil", map_unary<Ceil>},
    {".clamp .clamp.Tensor .hardtanh", map_clamp},
    {".cos", map_unary<Cos>},
    {".cosh", map_unary<Cosh>},
    {".div.Tensor .div.Scalar", map_binary<Divide>},
    {".div.Tensor_mode .div.Scalar_mode", map_rounded_divide},
    {".elu", map_elu},
    {".eq.Tensor .eq.Scalar", map_comparison<Equal>},
    {".erf", map_unary<Erf>},
    {".exp", map_unary<Exp>},
    {".floor", map_unary<Floor>},
    {".floor_divide operator.floordiv", map_floor_divide},
    {".fmod.Tensor .fmod.Scalar", map_binary<Remainder>},
    {".ge.Tensor .ge.Scalar", map_comparison<LessOrEqual, true>},
    {".gelu", map_gelu},
    {".gt.Tensor .gt.Scalar", map_comparison<Less, true>},
    {".hardswish", map_unary<HardSwish>},
    {".isinf", map_test<IsInf>},
    {".isnan", map_test<IsNan>},
    {".le.Tensor .le.Scalar", map_comparison<LessOrEqual>},
    {".leaky_relu", map_leaky_relu},
    {".log", map_unary<Log>},
    {".log1p", map_log1p},
    {".lt.Tensor .lt.Scalar", map_comparison<Less>},
    {".masked_fill.Scalar", map_masked_fill},
    {".maximum operator.sym_max", map_binary<Maximum>},
    {".minimum operator.sym_min", map_binary<Minimum>},
    {".mul.Tensor .mul.Scalar operator.mul", map_binary<Multiply>},
    {".ne.Tensor .ne.Scalar", map_comparison<Equal, false, true>},
    {".neg operator.neg", map_unary<Negate>},
    {".pow.Tensor_Tensor .pow.Tensor_Scalar .pow.Scalar", map_binary<Pow>},
    {".reciprocal", map_unary<Reciprocal>},
    {".relu", map_relu},
    {".remainder.Tensor .remainder.Scalar operator.mod", map_binary<Modulus>},
    {".round", map_unary<Round>},
    {".rsqrt", map_unary<Rsqrt>},
    {".sigmoid", map_unary<Sigmoid>},
    {".sign", map_unary<Sign>},
    {".silu", map_unary<Silu>},
    {".sin", map_unary<Sin>},
    {".sinh", map_unary<Sinh>},
    {".sqrt", map_unary<Sqrt>},
    {".sub.Tensor .sub.Scalar operator.sub", map_sum<Subtract>},
    {".tan", map_unary<Tan>},
    {".tanh", map_unary<Tanh>},
    {".trunc", map_unary<Truncate>},
    {".where.self", map_where},
};

}  // namespace

constinit const std::span<const Mapping> elementwise_mappings = elementwise_table;

}  // namespace idaten::frontends::aten
