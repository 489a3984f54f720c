#include "ir/rules/rules.h"

namespace idaten::ir {
namespace {

void expect_bytes(const Inputs& in, size_t input) {
  if (in.dtype(input) != DType::U8) {
    in.expect(input, DType::I8);
  }
}

bool is_single(const Inputs& in, size_t input) {
  const size_t elements = in.shape(input).elements();
  return elements == 1 || elements == dynamic;
}

// It passes a parameter with one element, whatever its rank.
void expect_single_or(const Inputs& in, size_t input, const Shape& wanted) {
  if (in.has(input) && !is_single(in, input)) {
    in.expect(input, wanted);
  }
}

void infer_scaled(const Scaled& op, const Inputs& in, DType codes, Results& out) {
  in.require(is_integer(codes) && size_of(codes) <= sizeof(int32_t),
             "codes that are integers of up to 32 bits, not {}", name_of(codes));
  in.expect(Scaled::Scale, DType::F32);
  in.expect(Scaled::Zero, codes);
  const Shape& x = out[0].shape = in.shape(Scaled::X);
  for (const size_t input : {Scaled::Scale, Scaled::Zero}) {
    if (!in.has(input) || is_single(in, input)) {
      continue;
    }
    const size_t axis = in.axis(op.axis, x.rank());
    Shape blocks = x;
    if (op.block != 0 && x[axis] != dynamic) {
      blocks[axis] = x[axis] == 0 ? 0 : (x[axis] - 1) / op.block + 1;
    }
    in.expect(input, op.block == 0 ? Shape{x[axis]} : blocks);
  }
}

template <typename Op>
Schema describe_coded(std::string_view name) {
  return {name, describe<Op>().inputs};
}

template <typename Op>
void infer_coded(const Coded<Op>& op, const Inputs& in, Results& out) {
  out[0].dtype = op.result.dtype;
  in.expect(Op::X, op.x.dtype);
  infer(op.op, in, out);
}

Schema describe_layer(std::string_view name) {
  Schema schema = {name, {{"x"}, {"weight"}}};
  for (const char* input :
       {"bias", "residual", "x_scale", "x_zero", "weight_scale", "weight_zero"}) {
    schema.inputs.push_back({input, Role::Data, optional});
  }
  return schema;
}

void check_layer_types(const IntegerLayer& op, const Inputs& in, Results& out) {
  using Layer = IntegerLayer;
  out[0].dtype = op.result.dtype;
  expect_bytes(in, Layer::X);
  expect_bytes(in, Layer::Weight);
  if (in.has(Layer::Bias) && in.dtype(Layer::Bias) != DType::F32) {
    in.expect(Layer::Bias, DType::I32);
  }
  in.expect(Layer::Residual, op.residual.dtype);
  in.expect(Layer::XScale, DType::F32);
  in.expect(Layer::XZero, in.dtype(Layer::X));
  in.expect(Layer::WeightScale, DType::F32);
  in.expect(Layer::WeightZero, in.dtype(Layer::Weight));
}

// X's scale and zero may differ along its first `free_axes` axes.
void check_layer_shapes(const Inputs& in, const Shape& result, size_t channels, size_t free_axes) {
  using Layer = IntegerLayer;
  Shape rows = in.shape(Layer::X);
  for (size_t axis = free_axes; axis < rows.rank(); ++axis) {
    rows[axis] = 1;
  }
  expect_single_or(in, Layer::XScale, rows);
  expect_single_or(in, Layer::XZero, rows);
  expect_single_or(in, Layer::WeightScale, {channels});
  expect_single_or(in, Layer::WeightZero, {channels});
  in.expect(Layer::Bias, {channels});
  in.expect(Layer::Residual, result);
}

}  // namespace

template <>
Schema describe<Quantise>() {
  return {"quantise", {{"x"}, {"scale"}, {"zero", Role::Data, optional}}};
}

template <>
void infer(const Quantise& op, const Inputs& in, Results& out) {
  out[0].dtype = op.dtype;
  in.expect(Quantise::X, DType::F32);
  infer_scaled(op, in, op.dtype, out);
}

template <>
Schema describe<Dequantise>() {
  return {"dequantise", describe<Quantise>().inputs};
}

template <>
void infer(const Dequantise& op, const Inputs& in, Results& out) {
  out[0].dtype = DType::F32;
  infer_scaled(op, in, in.dtype(Dequantise::X), out);
}

template <>
Schema describe<QuantiseToRange>() {
  return {"quantise_to_range", {{"x"}}};
}

template <>
void infer(const QuantiseToRange& op, const Inputs& in, Results& out) {
  in.require(op.dtype == DType::I8 || op.dtype == DType::U8, "to give i8 or u8");
  in.expect(QuantiseToRange::X, DType::F32);
  out.assign(3, {op.dtype, Shape::unranked()});
  out[1].dtype = DType::F32;
  Shape shape = out[0].shape = in.shape(QuantiseToRange::X);
  for (size_t axis = op.first_axis == 0 ? 0 : in.axis(op.first_axis, shape.rank());
       axis < shape.rank(); ++axis) {
    shape[axis] = 1;
  }
  out[1].shape = out[2].shape = shape;
}

template <>
Schema describe<LookUp>() {
  return {"look_up", {{"x"}, {"table"}}};
}

template <>
void infer(const LookUp& /*op*/, const Inputs& in, Results& out) {
  out[0].dtype = in.dtype(LookUp::Table);
  expect_bytes(in, LookUp::X);
  expect_bytes(in, LookUp::Table);
  in.expect(LookUp::Table, {256});
  out[0].shape = in.shape(LookUp::X);
}

template <>
Schema describe<Coded<Binary>>() {
  return describe_coded<Binary>("coded_binary");
}

template <>
void infer(const Coded<Binary>& op, const Inputs& in, Results& out) {
  out[0].dtype = op.result.dtype;
  in.expect(Binary::Left, op.x.dtype);
  in.expect(Binary::Right, op.right.dtype);
  out[0].shape = in.broadcast(in.shape(Binary::Left), in.shape(Binary::Right));
}

template <>
Schema describe<Coded<Pool>>() {
  return describe_coded<Pool>("coded_pool");
}

template <>
void infer(const Coded<Pool>& op, const Inputs& in, Results& out) {
  infer_coded(op, in, out);
}

template <>
Schema describe<Coded<Reduce>>() {
  return describe_coded<Reduce>("coded_reduce");
}

template <>
void infer(const Coded<Reduce>& op, const Inputs& in, Results& out) {
  infer_coded(op, in, out);
}

template <>
Schema describe<Coded<Resize>>() {
  return describe_coded<Resize>("coded_resize");
}

template <>
void infer(const Coded<Resize>& op, const Inputs& in, Results& out) {
  infer_coded(op, in, out);
}

template <>
Schema describe<IntegerLinear>() {
  return describe_layer("integer_linear");
}

template <>
void infer(const IntegerLinear& op, const Inputs& in, Results& out) {
  check_layer_types(op, in, out);
  Shape right = in.shape(IntegerLayer::Weight);
  in.require(right.rank() >= 2, "a weight that is a matrix");
  std::swap(right[right.rank() - 2], right.back());
  const Shape& x = in.shape(IntegerLayer::X);
  out[0].shape = product_shape(in, x, right);
  check_layer_shapes(in, out[0].shape, right.back(), x.rank() - 1);
}

template <>
Schema describe<IntegerConvolution>() {
  return describe_layer("integer_convolution");
}

template <>
void infer(const IntegerConvolution& op, const Inputs& in, Results& out) {
  check_layer_types(op, in, out);
  infer_convolved_shape(op.convolution, in, out[0].shape);
  check_layer_shapes(in, out[0].shape, out[0].shape[1], 1);
}

}  // namespace idaten::ir
