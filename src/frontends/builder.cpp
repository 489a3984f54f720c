#include "frontends/builder.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "ir/layout.h"

namespace idaten::frontends {
namespace {

Value combine(BinaryKind kind, const Term& left, const Term& right) {
  return binary(kind, left.value ? left.value : scalar_like(right.value, left.number),
                right.value ? right.value : scalar_like(left.value, right.number));
}

}  // namespace

const ir::ValueInfo& Value::info() const {
  return builder->graph.value(id);
}

int64_t Value::rank() const {
  if (!shape().is_ranked()) {
    fail(ErrorCode::Unsupported, "an input whose rank is known only at run time");
  }
  return static_cast<int64_t>(shape().rank());
}

int64_t Value::axis(int64_t index) const {
  if (index < -rank() || index >= rank()) {
    fail(ErrorCode::InvalidArgument, "a tensor of shape {} has no axis {}", shape().to_string(),
         index);
  }
  return index < 0 ? index + rank() : index;
}

int64_t Value::fixed_extent(int64_t index) const {
  const size_t size = shape()[axis(index)];
  if (size == dynamic) {
    fail(ErrorCode::Unsupported, "an input whose extent on axis {} is known only at run time",
         index);
  }
  return static_cast<int64_t>(size);
}

Value Builder::input(std::string name, const ir::TensorType& type) {
  return {this, graph.add_input(std::move(name), type)};
}

Value Builder::constant(const ir::TensorType& type, const void* data) {
  return {this, graph.add_constant({}, ir::Literal(ir::TensorView::of(type, data)))};
}

Value Builder::scalar(DType dtype, double value) {
  uint64_t storage = 0;
  store_scalar(dtype, &storage, 0, value);
  return constant({dtype, {}}, &storage);
}

Value Builder::integers(const std::vector<int64_t>& values) {
  return constant({DType::I64, {values.size()}}, values.data());
}

Value Builder::join(const std::vector<Integers>& parts) {
  Values vectors(parts.size());
  std::ranges::transform(parts, vectors.begin(), [&](const Integers& part) {
    return part.value ? part.value : integers({part.number});
  });
  return vectors.empty() ? integers({}) : concat(vectors, 0);
}

Values Builder::add_node(const ir::Operator& op, const Values& inputs) {
  std::vector<ir::ValueId> ids(inputs.size());
  std::ranges::transform(inputs, ids.begin(), &Value::id);
  if (std::holds_alternative<ir::Reshape>(op)) {
    if (const auto numbers = arithmetic_.constant_extents(ids.at(0), ids.at(1))) {
      return add_node(ir::Reshape{}, {inputs[0], integers(*numbers)});
    }
  }
  const ir::Node& node = graph.add_node(op, std::move(ids), node_name);
  if (std::optional<ir::Literal> known = arithmetic_.follow(graph, node)) {
    return {Value{this, graph.add_constant({}, std::move(*known))}};
  }
  Values results(node.outputs.size());
  std::ranges::transform(node.outputs, results.begin(),
                         [&](ir::ValueId id) { return Value{this, id}; });
  return results;
}

Value emit(const ir::Operator& op, std::initializer_list<Value> inputs) {
  return inputs.begin()->builder->add_node(op, inputs).front();
}

Value scalar_like(Value x, double value) {
  return x.builder->scalar(x.dtype(), value);
}

Value cast(Value x, DType dtype) {
  return x.dtype() == dtype ? x : emit(ir::Cast{dtype}, {x});
}

Value widen(Value x) {
  return x && (x.dtype() == DType::F16 || x.dtype() == DType::BF16) ? cast(x, DType::F32) : x;
}

Value quantise(Value x, DType dtype, Value scale, Value zero, int64_t axis, size_t block) {
  return emit(ir::Quantise{{axis, block}, dtype}, {x, scale, zero});
}

Value dequantise(Value codes, Value scale, Value zero, int64_t axis, size_t block) {
  return emit(ir::Dequantise{{axis, block}}, {codes, scale, zero});
}

Value unary(UnaryKind kind, Value x, float alpha, float beta) {
  return emit(ir::Unary{{kind, alpha, beta}}, {x});
}

Value binary(BinaryKind kind, Value left, Value right) {
  return emit(ir::Binary{kind}, {left, right});
}

Value select(Value condition, Value if_true, Value if_false) {
  return emit(ir::Select{}, {condition, if_true, if_false});
}

Value operator+(Term left, Term right) {
  return combine(BinaryKind::Add, left, right);
}

Value operator-(Term left, Term right) {
  return combine(BinaryKind::Subtract, left, right);
}

Value operator*(Term left, Term right) {
  return combine(BinaryKind::Multiply, left, right);
}

Value operator/(Term left, Term right) {
  return combine(BinaryKind::Divide, left, right);
}

Value less(Term left, Term right) {
  return combine(BinaryKind::Less, left, right);
}

Value less_or_equal(Term left, Term right) {
  return combine(BinaryKind::LessOrEqual, left, right);
}

Value equal(Term left, Term right) {
  return combine(BinaryKind::Equal, left, right);
}

Value minimum(Term left, Term right) {
  return combine(BinaryKind::Minimum, left, right);
}

Value maximum(Term left, Term right) {
  return combine(BinaryKind::Maximum, left, right);
}

Value both(Value left, Value right) {
  return binary(BinaryKind::And, left, right);
}

Value extents(Value x, int64_t begin, int64_t end) {
  const Value all = emit(ir::ShapeOf{}, {x});
  return begin == 0 && end == to_end ? all : slice(all, 0, begin, end);
}

Value extent(Value x, int64_t axis) {
  return gather(extents(x), x.builder->integers({axis}));
}

Value product(Value numbers) {
  return numbers.shape() == Shape{0} ? numbers.builder->integers({1})
                                     : reduce(ReduceKind::Product, numbers, {0});
}

Value iota(Value count) {
  return emit(ir::Range{}, {scalar_like(count, 0), reshape(count, {}), scalar_like(count, 1)});
}

std::vector<int64_t> axis_range(int64_t begin, int64_t end) {
  std::vector<int64_t> axes;
  for (int64_t axis = begin; axis < end; ++axis) {
    axes.push_back(axis);
  }
  return axes;
}

Value reshape(Value x, const std::vector<Integers>& shape) {
  return emit(ir::Reshape{.allow_zero = true}, {x, x.builder->join(shape)});
}

Value flatten(Value x, int64_t axis) {
  return reshape(x, {product(extents(x, 0, axis)), product(extents(x, axis))});
}

Value expand(Value x, const std::vector<Integers>& shape) {
  return emit(ir::Expand{}, {x, x.builder->join(shape)});
}

Value squeeze(Value x, const std::vector<int64_t>& axes) {
  return axes.empty() ? x : emit(ir::Squeeze{}, {x, x.builder->integers(axes)});
}

Value unsqueeze(Value x, const std::vector<int64_t>& axes) {
  return axes.empty() ? x : emit(ir::Unsqueeze{}, {x, x.builder->integers(axes)});
}

Value transpose(Value x, std::vector<size_t> permutation) {
  return emit(ir::Transpose{std::move(permutation)}, {x});
}

Value move_axis(Value x, int64_t from, int64_t to) {
  if (from == to || x.axis(from) == x.axis(to)) {
    return x;
  }
  const ir::AxisOrder axes = ir::row_major_order(x.rank());
  std::vector<size_t> permutation(axes.begin(), axes.end());
  permutation.erase(permutation.begin() + x.axis(from));
  permutation.insert(permutation.begin() + x.axis(to), x.axis(from));
  return transpose(x, std::move(permutation));
}

Value slice(Value x, int64_t axis, Integers begin, Integers end, int64_t step) {
  Builder& builder = *x.builder;
  return emit(ir::Slice{}, {x, builder.join({begin}), builder.join({end}), builder.integers({axis}),
                            step == 1 ? Value{} : builder.integers({step})});
}

Value concat(const Values& parts, int64_t axis) {
  return parts.size() == 1 ? parts[0] : parts[0].builder->add_node(ir::Concat{axis}, parts).front();
}

Value gather(Value x, Value indices, int64_t axis) {
  return emit(ir::Gather{axis}, {x, indices});
}

Value along_axis(Value vector, int64_t axis, int64_t rank) {
  return unsqueeze(vector, axis_range(1, rank - axis));
}

Value reduce(ReduceKind kind, Value x, const std::vector<int64_t>& axes) {
  return axes.empty() ? x : emit(ir::Reduce{kind}, {x, x.builder->integers(axes)});
}

Value sorting_order(Value keys, bool descending) {
  return keys.builder->add_node(ir::TopK{0, descending}, {keys, extents(keys)})[1];
}

Value matmul(Value left, Value right) {
  return emit(ir::MatMul{}, {left, right});
}

Value log_one_plus(Value x) {
  const Value wide = cast(x, DType::F64);
  const Value near_zero = unary(UnaryKind::Asinh, wide * ((wide + 2) / (wide * 2 + 2)));
  const Value far = unary(UnaryKind::Log, wide + 1);
  return cast(select(less(unary(UnaryKind::Abs, wide), 0.5), near_zero, far), x.dtype());
}

// The largest element's weight is 1, which would absorb the small ones if it were summed with them.
Value log_softmax(Value x, int64_t axis) {
  const Value wide = widen(x);
  const Value below = wide - reduce(ReduceKind::Maximum, wide, {axis});
  const Value weights = unary(UnaryKind::Exp, below);
  const Value ones = unary(UnaryKind::Floor, weights);
  const Value rest =
      reduce(ReduceKind::Sum, weights - ones, {axis}) + (reduce(ReduceKind::Sum, ones, {axis}) - 1);
  return cast(below - log_one_plus(rest), x.dtype());
}

}  // namespace idaten::frontends
