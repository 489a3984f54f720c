// The expressions that front ends write foreign operators in. They work on dynamic shapes, and
// leave constants where shapes are fixed.
#pragma once

#include <cstdint>
#include <limits>
#include <string>
#include <vector>

#include "frontends/shape_arithmetic.h"
#include "ir/graph.h"

namespace idaten::frontends {

class Builder;

// A default one stands for an absent optional input.
struct Value {
  Builder* builder = nullptr;
  ir::ValueId id = ir::absent;

  explicit operator bool() const { return id != ir::absent; }
  // Valid until the graph grows.
  const ir::ValueInfo& info() const;
  Shape shape() const { return info().type.shape; }
  DType dtype() const { return info().type.dtype; }

  // These throw Unsupported if the answer is known only at run time. Axes may be negative.
  int64_t rank() const;
  int64_t axis(int64_t index) const;
  int64_t fixed_extent(int64_t index) const;
};

using Values = std::vector<Value>;

// A number, or a vector of i64 that is computed: a part of a list of extents or axes.
struct Integers {
  Integers(int64_t constant) : number(constant) {}
  Integers(Value computed) : value(computed) {}

  int64_t number = 0;
  Value value;
};

class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  Value input(std::string name, const ir::TensorType& type);
  Value constant(const ir::TensorType& type, const void* data);
  Value scalar(DType dtype, double value);
  Value integers(const std::vector<int64_t>& values);
  Value join(const std::vector<Integers>& parts);
  Values add_node(const ir::Operator& op, const Values& inputs);

  ir::Graph graph;
  std::string node_name;  // Given to the nodes that are added.

 private:
  ShapeArithmetic arithmetic_;
};

// The first input is never absent.
Value emit(const ir::Operator& op, std::initializer_list<Value> inputs);

Value scalar_like(Value x, double value);
Value cast(Value x, DType dtype);
// Sixteen-bit floats as f32, for a chain of operators that would round too often in them.
Value widen(Value x);
Value unary(UnaryKind kind, Value x, float alpha = 0, float beta = 0);
Value binary(BinaryKind kind, Value left, Value right);
Value select(Value condition, Value if_true, Value if_false);

// As ir::Scaled describes them; the zero may be absent. Passes fold these into integer operators.
Value quantise(Value x, DType dtype, Value scale, Value zero, int64_t axis = 1, size_t block = 0);
Value dequantise(Value codes, Value scale, Value zero, int64_t axis = 1, size_t block = 0);

// A number beside a tensor takes the tensor's dtype.
struct Term {
  Term(double constant) : number(constant) {}
  Term(Value tensor) : value(tensor) {}

  double number = 0;
  Value value;
};

Value operator+(Term left, Term right);
Value operator-(Term left, Term right);
Value operator*(Term left, Term right);
Value operator/(Term left, Term right);
Value less(Term left, Term right);
Value less_or_equal(Term left, Term right);
Value equal(Term left, Term right);
Value minimum(Term left, Term right);
Value maximum(Term left, Term right);
Value both(Value left, Value right);

inline constexpr int64_t to_end = std::numeric_limits<int64_t>::max();

// Each gives a vector of i64. The bounds are those of a Python slice.
Value extents(Value x, int64_t begin = 0, int64_t end = to_end);
Value extent(Value x, int64_t axis);
Value product(Value numbers);
// 0, 1, ... up to a count that is given as one element.
Value iota(Value count);
std::vector<int64_t> axis_range(int64_t begin, int64_t end);

// Here an extent of zero means zero.
Value reshape(Value x, const std::vector<Integers>& shape);
// A matrix whose rows count the axes before this one.
Value flatten(Value x, int64_t axis);
Value expand(Value x, const std::vector<Integers>& shape);
Value squeeze(Value x, const std::vector<int64_t>& axes);
Value unsqueeze(Value x, const std::vector<int64_t>& axes);
Value transpose(Value x, std::vector<size_t> permutation);
Value move_axis(Value x, int64_t from, int64_t to);
Value slice(Value x, int64_t axis, Integers begin, Integers end, int64_t step = 1);
Value concat(const Values& parts, int64_t axis);
Value gather(Value x, Value indices, int64_t axis = 0);
// A vector as a tensor of this rank that runs along one axis.
Value along_axis(Value vector, int64_t axis, int64_t rank);
// Keeps the reduced axes. With none listed it reduces none.
Value reduce(ReduceKind kind, Value x, const std::vector<int64_t>& axes);
// The indices that sort a vector. Equal keys keep their order.
Value sorting_order(Value keys, bool descending = false);
Value matmul(Value left, Value right);

// Both keep their relative precision where the result is near zero.
Value log_one_plus(Value x);
Value log_softmax(Value x, int64_t axis);

}  // namespace idaten::frontends
