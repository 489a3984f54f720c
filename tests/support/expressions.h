// Short ways to write the operators that exported graphs are made of.
#pragma once

#include <cmath>
#include <vector>

#include "ir/builder.h"

namespace idaten::testing {

inline ir::Value relu(ir::Value x) {
  return unary(UnaryKind::Clamp, x, 0, INFINITY);
}

inline ir::Value matmul(ir::Value left, ir::Value right) {
  return apply(ir::MatMul{}, {left, right});
}

inline ir::Value transpose(ir::Value x, const std::vector<size_t>& permutation = {}) {
  return apply(ir::Transpose{permutation}, {x});
}

inline ir::Value reshape(ir::Value x, const std::vector<int64_t>& extents) {
  return apply(ir::Reshape{}, {x, integers(*x.graph, extents)});
}

inline ir::Value slice(ir::Value x, int64_t axis, int64_t start, int64_t end, int64_t step = 1) {
  const auto list = [&](int64_t value) { return integers(*x.graph, {value}); };
  return apply(ir::Slice{}, {x, list(start), list(end), list(axis), list(step)});
}

inline ir::Value reduce(ReduceKind kind, ir::Value x, const std::vector<int64_t>& axes,
                        bool keep_axes = true) {
  return apply(ir::Reduce{kind, keep_axes}, {x, integers(*x.graph, axes)});
}

}  // namespace idaten::testing
