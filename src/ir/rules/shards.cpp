#include "ir/rules/rules.h"
#include "ir/segments.h"

namespace idaten::ir {

template <>
Schema describe<Scatter>() {
  return {"scatter", {{"x"}}};
}

template <>
void infer(const Scatter& op, const Inputs& in, Results& out) {
  in.require(op.shards != 0, "at least one shard");
  out.assign(op.shards, {in.dtype(Scatter::X), Shape::unranked()});
  out.assign(op.shards, {in.dtype(Scatter::X), in.shape(Scatter::X)});
}

template <>
Schema describe<PartialLinear>() {
  return {"partial_linear", {{"x"}, {"weight", Role::Weight}}};
}

template <>
void infer(const PartialLinear& op, const Inputs& in, Results& out) {
  in.expect(PartialLinear::X, DType::F32);
  size_t depth = 0;
  for (const std::vector<size_t>& ends : op.parts) {
    in.require(!ends.empty(), "a segment in every part");
    for (const size_t end : ends) {
      in.require(end > depth && (op.skipped + depth) % segment_granule == 0,
                 "segments that follow each other and start at multiples of {}", segment_granule);
      depth = end;
    }
  }
  const Shape& weight = in.shape(PartialLinear::Weight, 2);
  in.require(depth != 0 && weight[0] != 0 && op.skipped + depth <= weight[1],
             "a weight that covers its segments");
  out.assign(op.parts.size(), {DType::F32, Shape::unranked()});
  in.expect(PartialLinear::X, {dynamic, depth});
  out.assign(op.parts.size(), {DType::F32, {in.shape(PartialLinear::X, 2)[0], weight[0]}});
}

template <>
Schema describe<GatherSum>() {
  return {"gather_sum", {{"terms"}}, true};
}

template <>
void infer(const GatherSum& op, const Inputs& in, Results& out) {
  size_t pending = 0;
  for (const size_t merges : op.merges) {
    ++pending;
    in.require(pending <= GatherSum::max_pending && merges < pending, "an order that can be kept");
    pending -= merges;
  }
  in.require(pending == 1, "an order that adds up all parts");
  in.require(op.shards != 0 && in.size() >= op.parts() && (in.size() - op.parts()) % op.shards == 0,
             "its parts, and equally many addends for each shard");
  out.assign(op.shards, {DType::F32, Shape::unranked()});
  const Shape& shape = in.shape(GatherSum::Terms, 2);
  for (size_t input = 0; input < in.size(); ++input) {
    in.expect(input, DType::F32);
    in.expect(input, input >= op.parts() && in.shape(input).rank() == 1 ? Shape{shape[1]} : shape);
  }
  out.assign(op.shards, {DType::F32, shape});
}

template <>
Schema describe<GatherColumns>() {
  return {"gather_columns", {{"parts"}}, true};
}

template <>
void infer(const GatherColumns& op, const Inputs& in, Results& out) {
  in.require(in.size() != 0, "at least one part");
  out.assign(std::max<size_t>(op.shards, 1), {DType::F32, Shape::unranked()});
  Shape shape = in.shape(GatherColumns::Parts);
  in.require(shape.rank() >= 2, "parts that have rows");
  const size_t last = shape.rank() - 1;
  shape[last] = dynamic;
  size_t columns = 0;
  for (size_t input = 0; input < in.size(); ++input) {
    in.expect(input, DType::F32);
    in.expect(input, shape);
    in.require(in.shape(input)[last] != dynamic, "parts of fixed widths");
    columns += in.shape(input)[last];
  }
  shape[last] = columns;
  out.assign(out.size(), {DType::F32, shape});
}

template <>
Schema describe<GatherExperts>() {
  return {"gather_experts", {{"terms"}}, true};
}

template <>
void infer(const GatherExperts& op, const Inputs& in, Results& out) {
  const size_t parts = op.ends.size();
  in.require(parts != 0 && op.shards != 0 && in.size() == parts + op.shards,
             "its parts, and the choices for each shard");
  in.require(std::ranges::is_sorted(op.ends), "parts in the order of their experts");
  out.assign(op.shards, {DType::F32, Shape::unranked()});
  const Shape& shape = in.shape(GatherExperts::Terms, 3);
  for (size_t input = 0; input < in.size(); ++input) {
    in.expect(input, input < parts ? DType::F32 : DType::I32);
    in.expect(input, input < parts ? shape : Shape{shape[0], shape[1]});
  }
  out.assign(op.shards, {DType::F32, shape});
}

template <>
Schema describe<AllGather>() {
  return {"all_gather", {{"terms"}}, true};
}

template <>
void infer(const AllGather& op, const Inputs& in, Results& out) {
  const size_t own_parts = std::ranges::count(op.parts, op.rank, &AllGather::Part::rank);
  in.require(!op.parts.empty() && in.size() == op.parts.size() + own_parts,
             "a guide for each part, and its own rank's parts");
  out.assign(op.parts.size(), {DType::F32, Shape::unranked()});
  for (size_t index = 0, own = op.parts.size(); index < op.parts.size(); ++index) {
    Shape shape = op.parts[index].shape;
    in.require(shape.rank() >= 2 && shape.elements(1) != dynamic && in.shape(index).rank() != 0,
               "parts that have rows of a fixed size");
    shape[0] = in.shape(index)[0];
    if (op.parts[index].is_of_experts()) {
      in.expect(index, DType::I32);
      in.expect(index, {shape[0], shape[1]});
    }
    if (op.parts[index].rank == op.rank) {
      in.expect(own, DType::F32);
      in.expect(own++, shape);
    }
    out[index].shape = shape;
  }
}

}  // namespace idaten::ir
