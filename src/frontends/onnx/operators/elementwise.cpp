// ONNX's arithmetic, comparisons, activations and casts.
#include <cmath>

#include "frontends/compositions.h"
#include "frontends/onnx/node.h"

namespace idaten::frontends::onnx {
namespace {

using enum UnaryKind;
using enum BinaryKind;

template <UnaryKind Kind>
Results map_unary(const Node& node) {
  return unary(Kind, node.input(0));
}

template <BinaryKind Kind>
Results map_binary(const Node& node) {
  return binary(Kind, node.input(0), node.input(1));
}

template <BinaryKind Kind>
Results map_swapped(const Node& node) {
  return binary(Kind, node.input(1), node.input(0));
}

template <BinaryKind Kind>
Results map_variadic(const Node& node) {
  Value result = node.input(0);
  for (const Value next : node.inputs_from(1)) {
    result = binary(Kind, result, next);
  }
  return result;
}

Results map_mean(const Node& node) {
  return map_variadic<Add>(node)[0] / static_cast<double>(node.inputs.size());
}

Results map_pow(const Node& node) {
  const Value base = node.input(0);
  const Value exponent = node.input(1);
  const DType common =
      is_float(exponent.dtype()) && !is_float(base.dtype()) ? DType::F64 : base.dtype();
  return cast(binary(Pow, cast(base, common), cast(exponent, common)), base.dtype());
}

Results map_mod(const Node& node) {
  return binary(node.flag("fmod") ? Remainder : Modulus, node.input(0), node.input(1));
}

Results map_bit_shift(const Node& node) {
  const auto kind =
      node.choice<BinaryKind>("direction", {{"LEFT", ShiftLeft}, {"RIGHT", ShiftRight}});
  return binary(kind, node.input(0), node.input(1));
}

Results map_where(const Node& node) {
  return select(node.input(0), node.input(1), node.input(2));
}

Results map_is_inf(const Node& node) {
  const Value x = node.input(0);
  Value found = unary(IsInf, x);
  if (!node.flag("detect_negative", true)) {
    found = both(found, less(0, x));
  }
  if (!node.flag("detect_positive", true)) {
    found = both(found, less(x, 0));
  }
  return found;
}

// The attributes that these two ignore concern only 8-bit floats.
Results map_cast(const Node& node) {
  node.ignore({"saturate", "round_mode"});
  return cast(node.input(0), to_dtype(node.required<int64_t>("to")));
}

Results map_cast_like(const Node& node) {
  node.ignore({"saturate", "round_mode"});
  return cast(node.input(0), node.input(1).dtype());
}

Results map_clip(const Node& node) {
  Value x = node.input(0);
  const Value low = node.optional_input(1);
  const Value high = node.optional_input(2);
  const auto constant = [](Value bound, float otherwise) -> std::optional<float> {
    if (!bound) {
      return otherwise;
    }
    if (bound.info().literal && bound.info().type == ir::TensorType{DType::F32, {}}) {
      return bound.info().literal->view().get<float>(0);
    }
    return std::nullopt;
  };
  const std::optional<float> alpha = constant(low, node.real("min", -INFINITY));
  const std::optional<float> beta = constant(high, node.real("max", INFINITY));
  if (alpha && beta && is_float(x.dtype())) {
    return unary(Clamp, x, *alpha, *beta);
  }
  x = low ? maximum(x, low) : x;
  return high ? minimum(x, high) : x;
}

Results map_relu(const Node& node) {
  return relu(node.input(0));
}

Results map_leaky_relu(const Node& node) {
  return unary(LeakyRelu, node.input(0), node.real("alpha", 0.01F));
}

Results map_thresholded_relu(const Node& node) {
  const Value x = node.input(0);
  return select(less(node.real("alpha", 1), x), x, scalar_like(x, 0));
}

Results map_elu(const Node& node) {
  return unary(Elu, node.input(0), node.real("alpha", 1));
}

Results map_selu(const Node& node) {
  return unary(Elu, node.input(0), node.real("alpha", 1.67326324F)) *
         node.real("gamma", 1.05070099F);
}

Results map_celu(const Node& node) {
  const Value x = widen(node.input(0));
  const float alpha = node.real("alpha", 1);
  return cast(unary(Elu, x / alpha, 1) * alpha, node.input(0).dtype());
}

Results map_hard_sigmoid(const Node& node) {
  return unary(HardSigmoid, node.input(0), node.real("alpha", 0.2F), node.real("beta", 0.5F));
}

Value gelu(const Node& node, Value x) {
  return unary(node.choice<UnaryKind>("approximate", {{"none", Gelu}, {"tanh", GeluTanh}}), x);
}

Value swish(const Node& node, Value x) {
  const float alpha = node.real("alpha", 1);
  return alpha == 1 ? unary(Silu, x) : x * unary(Sigmoid, x * alpha);
}

// Times the second input, if there is one.
template <Value (*Activation)(const Node&, Value)>
Results map_gated(const Node& node) {
  const Value gate = Activation(node, widen(node.input(0)));
  return cast(node.optional_input(1) ? gate * widen(node.input(1)) : gate, node.input(0).dtype());
}

Results map_mish(const Node& node) {
  const Value x = node.input(0);
  return x * unary(Tanh, unary(Softplus, x));
}

Results map_softsign(const Node& node) {
  const Value x = node.input(0);
  return x / (unary(Abs, x) + 1);
}

Results map_shrink(const Node& node) {
  const Value x = node.input(0);
  const Value real = is_float(x.dtype()) ? x : cast(x, DType::F64);
  const float bias = node.real("bias", 0);
  const float threshold = node.real("lambd", 0.5F);
  const Value upper = select(less(threshold, real), real - bias, scalar_like(real, 0));
  return cast(select(less(real, -threshold), real + bias, upper), x.dtype());
}

// Where x is small, an identity that subtracts no nearly equal numbers.
Results map_expm1(const Node& node) {
  const Value x = cast(node.input(0), DType::F64);
  const Value power = unary(Exp, x);
  const Value near_zero = unary(Sinh, x) * 2 * power / (power + 1);
  return cast(select(less(unary(Abs, x), 1), near_zero, power - 1), node.input(0).dtype());
}

Results map_log1p(const Node& node) {
  return log_one_plus(node.input(0));
}

Results map_dropout(const Node& node) {
  node.ignore({"ratio", "seed", "is_test"});
  const auto is_off = [](Value setting) {
    const ir::Literal* known = setting.info().literal.get();
    return known != nullptr && known->view().size() == 1 && known->view().get<double>(0) == 0;
  };
  const Value ratio = node.optional_input(1);
  const Value training = node.optional_input(2);
  refuse_if(training && !is_off(training) && !(ratio && is_off(ratio)), "training mode");
  const Value x = node.input(0);
  const DType mask_type = node.opset < 10 ? x.dtype() : DType::Bool;
  return {x, node.wants(1) ? expand(node.builder.scalar(mask_type, 1), {extents(x)}) : Value{}};
}

constexpr Mapping elementwise_table[] = {
    {"Abs", map_unary<Abs>},
    {"Acos", map_unary<Acos>},
    {"Acosh", map_unary<Acosh>},
    {"Add", map_binary<Add>},
    {"And", map_binary<And>},
    {"Asin", map_unary<Asin>},
    {"Asinh", map_unary<Asinh>},
    {"Atan", map_unary<Atan>},
    {"Atanh", map_unary<Atanh>},
    {"BitShift", map_bit_shift},
    {"BitwiseAnd", map_binary<And>},
    {"BitwiseNot", map_unary<Not>},
    {"BitwiseOr", map_binary<Or>},
    {"BitwiseXor", map_binary<Xor>},
    {"Cast", map_cast, true},
    {"CastLike", map_cast_like},
    {"Ceil", map_unary<Ceil>},
    {"Celu", map_celu},
    {"Clip", map_clip},
    {"Cos", map_unary<Cos>},
    {"Cosh", map_unary<Cosh>},
    {"Div", map_binary<Divide>},
    {"Dropout", map_dropout},
    {"Elu", map_elu},
    {"Equal", map_binary<Equal>},
    {"Erf", map_unary<Erf>},
    {"Exp", map_unary<Exp>},
    {"Expm1", map_expm1},
    {"Floor", map_unary<Floor>},
    {"GeGLU", map_gated<gelu>},
    {"Gelu", map_gated<gelu>},
    {"Greater", map_swapped<Less>},
    {"GreaterOrEqual", map_swapped<LessOrEqual>},
    {"HardSigmoid", map_hard_sigmoid},
    {"HardSwish", map_unary<HardSwish>},
    {"IsInf", map_is_inf},
    {"IsNaN", map_unary<IsNan>},
    {"LeakyRelu", map_leaky_relu},
    {"Less", map_binary<Less>},
    {"LessOrEqual", map_binary<LessOrEqual>},
    {"Log", map_unary<Log>},
    {"Log1p", map_log1p},
    {"Max", map_variadic<Maximum>},
    {"Mean", map_mean},
    {"Min", map_variadic<Minimum>},
    {"Mish", map_mish},
    {"Mod", map_mod},
    {"Mul", map_binary<Multiply>},
    {"Neg", map_unary<Negate>},
    {"Not", map_unary<Not>},
    {"Or", map_binary<Or>},
    {"PRelu", map_binary<Prelu>},
    {"Pow", map_pow},
    {"Reciprocal", map_unary<Reciprocal>},
    {"Relu", map_relu},
    {"Round", map_unary<Round>},
    {"Selu", map_selu},
    {"Shrink", map_shrink},
    {"Sigmoid", map_unary<Sigmoid>},
    {"Sign", map_unary<Sign>},
    {"Sin", map_unary<Sin>},
    {"Sinh", map_unary<Sinh>},
    {"Softplus", map_unary<Softplus>},
    {"Softsign", map_softsign},
    {"Sqrt", map_unary<Sqrt>},
    {"Sub", map_binary<Subtract>},
    {"Sum", map_variadic<Add>},
    {"SwiGLU", map_gated<swish>},
    {"Swish", map_gated<swish>},
    {"Tan", map_unary<Tan>},
    {"Tanh", map_unary<Tanh>},
    {"ThresholdedRelu", map_thresholded_relu},
    {"Where", map_where},
    {"Xor", map_binary<Xor>},
};

}  // namespace

constinit const std::span<const Mapping> elementwise_mappings = elementwise_table;

}  // namespace idaten::frontends::onnx
