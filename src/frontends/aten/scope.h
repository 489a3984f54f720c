// The values that a graph's tensors have while it is mapped.
#pragma once

#include <unordered_map>

#include "frontends/aten/view.h"
#include "frontends/builder.h"

namespace idaten::frontends::aten {

class Scope {
 public:
  explicit Scope(const GraphView& source) : graph(source) {}

  void add_input(const Port& port);
  void add_output(const Port& port);
  // The decoding of a constant is put off until something reads it, since a layer may rather take
  // the codes as they are.
  void add(const NodeView& node);

  Value value(size_t tensor);
  // Null for an input or a constant.
  const NodeView* producer(size_t tensor) const;

  const GraphView& graph;
  Builder builder;

 private:
  void map(const NodeView& node);
  Value constant(const TensorView& tensor);

  std::unordered_map<size_t, Value> values_;
  std::unordered_map<size_t, const NodeView*> producers_;
};

// Throws unless a constant has the bytes that its type and shape call for.
std::string_view checked_data(const TensorView& tensor);

}  // namespace idaten::frontends::aten
