#include "ir/schema.h"

#include "base/error.h"

namespace idaten::ir {
namespace {

using enum DType;
using enum Role;
constexpr bool optional = true;
constexpr auto any_dtype = std::nullopt;

// The shapes of one node's inputs, and the checks that shape rules are written in.
class Inputs {
 public:
  Inputs(const Schema& schema, const InputTypes& types) : schema_(schema), types_(types) {}

  const TensorType& type(size_t input) const { return *types_[input]; }

  // Passes an absent input.
  void expect(size_t input, const Shape& wanted) const {
    if (types_[input] != nullptr && !types_[input]->shape.matches(wanted)) {
      fail(ErrorCode::InvalidArgument, "{} needs its input {} to have the shape {}, not {}",
           schema_.name, schema_.inputs[input].name, wanted.to_string(),
           types_[input]->shape.to_string());
    }
  }

  // Only the number of rows may be dynamic, and only it may be zero.
  const Shape& shape(size_t input) const {
    const Shape& found = types_[input]->shape;
    require(found.rank() > 0 && found.elements(1) != dynamic && found.elements(1) != 0,
            "rows of a fixed, non-zero size");
    return found;
  }

  const Shape& shape(size_t input, size_t rank) const {
    Shape any;
    while (any.rank() < rank) {
      any.push_back(dynamic);
    }
    expect(input, any);
    return shape(input);
  }

  void require(bool condition, std::string_view need) const {
    if (!condition) {
      fail(ErrorCode::InvalidArgument, "{} needs {}", schema_.name, need);
    }
  }

 private:
  const Schema& schema_;
  const InputTypes& types_;
};

Schema describe(const Unary& /*op*/) {
  return {"unary", {{"x", F32, Rows}}};
}

TensorType infer(const Unary& /*op*/, const Inputs& in) {
  return {F32, in.shape(Unary::X)};
}

Schema describe(const Binary& /*op*/) {
  return {"binary", {{"left", F32, Rows}, {"right", F32, Rows}}};
}

TensorType infer(const Binary& /*op*/, const Inputs& in) {
  in.expect(Binary::Right, in.shape(Binary::Left));
  return in.type(Binary::Left);
}

Schema describe(const Linear& /*op*/) {
  return {"linear",
          {{"x", F32, Rows},
           {"weight", F32, Weight},
           {"bias", F32, Parameter, optional},
           {"residual", F32, Rows, optional}}};
}

TensorType infer(const Linear& op, const Inputs& in) {
  const Shape& x = in.shape(Linear::X, 2);
  in.expect(Linear::Weight, {dynamic, x[1]});
  const size_t columns = in.shape(Linear::Weight)[0];
  in.expect(Linear::Bias, {columns});
  in.require(columns > 0 && op.segments > 0, "at least one column and one segment");
  in.require(!op.gated || columns % 2 == 0, "an even number of columns to be gated");
  const Shape out = {x[0], op.gated ? columns / 2 : columns};
  in.expect(Linear::Residual, out);
  return {F32, out};
}

Schema describe(const Embedding& /*op*/) {
  return {"embedding", {{"table", F32, Weight}, {"indices", I32, Rows}}};
}

TensorType infer(const Embedding& /*op*/, const Inputs& in) {
  return {F32, {in.shape(Embedding::Indices, 1)[0], in.shape(Embedding::Table, 2)[1]}};
}

Schema describe(const TakeRows& /*op*/) {
  return {"take_rows", {{"x", any_dtype, Whole}, {"indices", I32, Rows}}};
}

TensorType infer(const TakeRows& /*op*/, const Inputs& in) {
  Shape out = in.shape(TakeRows::X);
  out[0] = in.shape(TakeRows::Indices, 1)[0];
  return {in.type(TakeRows::X).dtype, out};
}

Schema describe(const Norm& /*op*/) {
  return {"norm",
          {{"x", F32, Rows}, {"scale", F32, Parameter}, {"bias", F32, Parameter, optional}}};
}

TensorType infer(const Norm& /*op*/, const Inputs& in) {
  const Shape& x = in.shape(Norm::X);
  in.require(x.rank() >= 2, "at least two axes");
  in.expect(Norm::Scale, {x.back()});
  in.expect(Norm::Bias, {x.back()});
  return {F32, x};
}

Schema describe(const RotaryTable& /*op*/) {
  return {"rotary_table", {{"positions", I32, Rows}, {"frequencies", F32, Parameter}}};
}

TensorType infer(const RotaryTable& /*op*/, const Inputs& in) {
  const size_t pairs = in.shape(RotaryTable::Frequencies, 1)[0];
  in.require(pairs > 0, "at least one frequency");
  return {F32, {in.shape(RotaryTable::Positions, 1)[0], 2, 2 * pairs}};
}

Schema describe(const Rope& /*op*/) {
  return {"rope", {{"x", F32, Rows}, {"table", F32, Rows}}};
}

TensorType infer(const Rope& /*op*/, const Inputs& in) {
  const Shape& x = in.shape(Rope::X, 3);
  in.require(x[2] % 2 == 0, "an even head size");
  in.expect(Rope::Table, {x[0], 2, x[2]});
  return {F32, x};
}

template <typename Op>
void expect_placement(const Inputs& in, size_t tokens) {
  in.expect(Op::Positions, {tokens});
  in.expect(Op::Sequences, {tokens});
  in.expect(Op::PageTable, {dynamic, dynamic});
}

// Its result has no rows, so no input is read row by row.
Schema describe(const StoreKv& /*op*/) {
  return {"store_kv",
          {{"keys", F32, Whole},
           {"values", F32, Whole},
           {"positions", I32, Whole},
           {"sequences", I32, Whole},
           {"page_table", I32, Whole}}};
}

TensorType infer(const StoreKv& /*op*/, const Inputs& in) {
  const Shape& keys = in.shape(StoreKv::Keys, 3);
  in.expect(StoreKv::Values, keys);
  expect_placement<StoreKv>(in, keys[0]);
  return {F16, {keys[1], keys[2]}};
}

Schema describe(const Attention& /*op*/) {
  return {"attention",
          {{"queries", F32, Rows},
           {"cache", F16, State},
           {"positions", I32, Rows},
           {"sequences", I32, Rows},
           {"page_table", I32, Whole}}};
}

TensorType infer(const Attention& /*op*/, const Inputs& in) {
  const Shape& queries = in.shape(Attention::Queries, 3);
  in.expect(Attention::Cache, {dynamic, queries[2]});
  in.require(queries[1] % in.shape(Attention::Cache)[0] == 0,
             "a whole number of query heads for each KV head");
  expect_placement<Attention>(in, queries[0]);
  return {F32, queries};
}

Schema describe(const ReshapeRows& /*op*/) {
  return {"reshape_rows", {{"x", F32, Rows}}};
}

TensorType infer(const ReshapeRows& op, const Inputs& in) {
  const Shape& x = in.shape(ReshapeRows::X);
  in.require(op.row_shape.elements() == x.elements(1), "rows to keep their size");
  Shape out = {x[0]};
  for (const size_t extent : op.row_shape) {
    out.push_back(extent);
  }
  return {F32, out};
}

Schema describe(const SliceColumns& /*op*/) {
  return {"slice_columns", {{"x", F32, Rows}}};
}

TensorType infer(const SliceColumns& op, const Inputs& in) {
  const Shape& x = in.shape(SliceColumns::X, 2);
  in.require(op.count > 0 && op.count <= x[1] && op.first <= x[1] - op.count,
             "columns inside its input");
  return {F32, {x[0], op.count}};
}

}  // namespace

const Schema& schema_of(const Operator& op) {
  return std::visit(
      [](const auto& specific) -> const Schema& {
        static const Schema schema = describe(specific);
        return schema;
      },
      op);
}

TensorType infer_type(const Operator& op, const InputTypes& inputs) {
  const Inputs in(schema_of(op), inputs);
  return std::visit([&](const auto& specific) { return infer(specific, in); }, op);
}

}  // namespace idaten::ir
