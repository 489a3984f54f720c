#include "ir/rules/rules.h"

namespace idaten::ir {
namespace {

// [tokens, heads, head_size], of which only the first may be dynamic or zero.
const Shape& heads_shape(const Inputs& in, size_t input) {
  in.expect(input, DType::F32);
  const Shape& shape = in.shape(input, 3);
  in.require(shape.elements(1) != dynamic && shape.elements(1) != 0,
             "heads of a fixed, non-zero number and size");
  return shape;
}

template <typename Op>
void expect_placement(const Inputs& in, size_t tokens) {
  for (const size_t input : {Op::Positions, Op::Sequences, Op::PageTable}) {
    in.expect(input, DType::I32);
    in.expect(input, input == Op::PageTable ? Shape{dynamic, dynamic} : Shape{tokens});
  }
}

}  // namespace

template <>
Schema describe<Embedding>() {
  return {"embedding", {{"table", Role::Weight}, {"indices"}}};
}

template <>
void infer(const Embedding& /*op*/, const Inputs& in, Results& out) {
  in.expect(Embedding::Indices, DType::I32);
  const Shape& table = in.shape(Embedding::Table, 2);
  in.require(table.elements() != 0, "a table that is not empty");
  out[0].shape = {in.shape(Embedding::Indices, 1)[0], table[1]};
}

template <>
Schema describe<StoreKv>() {
  return {"store_kv", {{"keys"}, {"values"}, {"positions"}, {"sequences"}, {"page_table"}}};
}

template <>
void infer(const StoreKv& op, const Inputs& in, Results& out) {
  in.require(op.format == quant::Format::F16 || op.format == quant::Format::Q8_0,
             "a cache of F16 or Q8_0");
  out[0].dtype = DType::F16;
  const Shape& keys = heads_shape(in, StoreKv::Keys);
  in.expect(StoreKv::Values, DType::F32);
  in.expect(StoreKv::Values, keys);
  expect_placement<StoreKv>(in, keys[0]);
  out[0].shape = {keys[1], keys[2]};
}

template <>
Schema describe<Attention>() {
  return {"attention",
          {{"queries"},
           {"cache", Role::State},
           {"positions"},
           {"sequences"},
           {"page_table"},
           {"sinks", Role::Data, optional}}};
}

template <>
void infer(const Attention& /*op*/, const Inputs& in, Results& out) {
  const Shape& queries = heads_shape(in, Attention::Queries);
  in.expect(Attention::Cache, {dynamic, queries[2]});
  in.require(queries[1] % in.shape(Attention::Cache)[0] == 0,
             "a whole number of query heads for each KV head");
  expect_placement<Attention>(in, queries[0]);
  in.expect(Attention::Sinks, DType::F32);
  in.expect(Attention::Sinks, {queries[1]});
  out[0].shape = queries;
}

}  // namespace idaten::ir
