// A graph that a caller builds call by call. Every argument is checked, and a call that throws
// leaves the graph meaning what it did.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "api/attributes.h"
#include "ir/graph.h"

namespace idaten::api {

// The builder's serial number and a place in its list, so that no other builder's is taken for it.
using Value = uint64_t;
inline constexpr Value no_value = 0;

class GraphBuilder {
 public:
  static constexpr size_t max_nesting = 16;  // Of conditionals and loops.

  explicit GraphBuilder(ir::Graph graph = {});

  // An input or output without a name is named after its number.
  Value add_input(std::string name, const ir::TensorType& type);
  void add_output(std::string name, Value value);
  Value add_constant(const ir::TensorType& type, std::span<const std::byte> data);
  // The name of the format is GGUF's, in either case.
  Value add_weights(std::string_view format, const Shape& shape, std::span<const std::byte> data);
  // An input that is a list of numbers, such as a reshape's extents, may be an attribute instead.
  std::vector<Value> add_node(std::string_view op, std::span<const Value> inputs,
                              std::span<const Attribute> attributes);

  const ir::ValueInfo& info(Value value) const { return graph_.value(id_of(value)); }
  // Throws if it has no outputs.
  const ir::Graph& finished() const;

 private:
  ir::ValueId id_of(Value value) const;
  Value publish(ir::ValueId id);

  ir::Graph graph_;
  uint32_t serial_;
  // A failed call may leave values in the graph, but no caller learns of them.
  std::vector<ir::ValueId> published_;
};

}  // namespace idaten::api
