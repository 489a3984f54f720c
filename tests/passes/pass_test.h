// A fixture that runs passes on a sketch, checks its results, and outlines what is left.
#pragma once

#include <gtest/gtest.h>

#include <map>
#include <string>

#include "ir/schema.h"
#include "passes/dataflow.h"
#include "passes/passes.h"
#include "passes/rewriter.h"
#include "support/expressions.h"
#include "support/graphs.h"

namespace idaten::passes {

using namespace idaten::testing;
using ir::Value;
using Pass = ir::Graph (*)(const ir::Graph&);

// Drops what no output needs. Writes to state stay.
inline ir::Graph remove_dead_nodes(const ir::Graph& graph) {
  const Dataflow flow(graph);
  Rewriter rewriter(graph);
  for (const ir::Node& node : flow.nodes()) {
    rewriter.copy(node);
  }
  return rewriter.finish();
}

inline std::string name_of(UnaryKind kind) {
  using enum UnaryKind;
  static const std::map<UnaryKind, std::string> names = {
      {Clamp, "clamp"}, {Gelu, "gelu"}, {GeluTanh, "gelu_tanh"}, {HardSwish, "hard_swish"},
      {Silu, "silu"},   {Sqrt, "sqrt"}, {Square, "square"}};
  return names.contains(kind) ? names.at(kind) : "unary";
}

inline std::string outline(const ir::Node& node) {
  if (const auto* op = std::get_if<ir::Unary>(&node.op)) {
    return name_of(op->function.kind);
  }
  std::string text(ir::schema_of(node.op).name);
  if (is_layer(node)) {
    const auto [activation, low, high] = epilogue_of(node);
    text += activation.kind == UnaryKind::Identity ? "" : "+" + name_of(activation.kind);
    text += is_gated(node) ? "+gate" : "";
    text += node.inputs[ir::Linear::Residual] != ir::absent ? "+residual" : "";
    text += std::isfinite(low) || std::isfinite(high) ? "+clamp" : "";
  }
  return text;
}

// The operators in order, each layer with its epilogue: "norm linear+silu+gate".
inline std::string outline(const ir::Graph& graph) {
  std::string text;
  for (const ir::Node& node : graph.nodes()) {
    text += (text.empty() ? "" : " ") + outline(node);
  }
  return text;
}

template <Pass... Passes>
class PassTest : public ::testing::Test, protected Sketch {
 protected:
  // The outline after the passes.
  std::string rewritten_unchecked(std::initializer_list<Value> outputs) {
    source = graph;
    for (const Value value : outputs) {
      source.add_output(value.id);
    }
    target = source;
    ((target = Passes(target)), ...);
    target = remove_dead_nodes(target);
    return outline(target);
  }

  // The same, and they must keep the results.
  std::string rewritten(std::initializer_list<Value> outputs) {
    std::string text = rewritten_unchecked(outputs);
    const Feeds data = feeds(rows);
    EXPECT_TRUE(each(near, evaluate(target, data), evaluate(source, data), 1e-5)) << text;
    return text;
  }

  bool keeps_as_it_is(std::initializer_list<Value> outputs) {
    const std::string text = rewritten(outputs);
    return text == outline(remove_dead_nodes(source));
  }

  Value convolve(Value image, size_t channels, const ir::WindowAxis& axis = {}) {
    return apply(ir::Convolution{{{axis, axis}}},
                 {image, constant({channels, image.shape()[1], axis.size, axis.size})});
  }

  // A constant that counts how many of its elements are read.
  Value watched(const Shape& shape) {
    quant::StoredTensor tensor = random.tensor(shape);
    tensor.read = [this, read = tensor.read](const quant::Region& region, std::byte* out) {
      elements_read += region.rows * region.columns;
      read(region, out);
    };
    return ir::constant(graph, "watched", tensor);
  }

  const Value x = matrix(4);
  size_t rows = 7;
  size_t elements_read = 0;
  ir::Graph source;
  ir::Graph target;
};

}  // namespace idaten::passes
