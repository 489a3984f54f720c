// A computation as values and the nodes that make them, in an order they can run in.
#pragma once

#include <cstddef>
#include <functional>
#include <limits>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ir/operators.h"
#include "ir/tensor.h"
#include "quant/stored_tensor.h"

namespace idaten::ir {

using ValueId = size_t;
// In place of an optional input.
inline constexpr ValueId absent = std::numeric_limits<ValueId>::max();

struct ValueInfo {
  TensorType type;
  std::string name;  // For messages; inputs and weights have one.
  // Every f32 constant has this, whatever format stores it. It is read only when it is packed.
  std::optional<quant::StoredTensor> stored;
  // Every constant of another dtype has this, and so do small f32 ones.
  std::shared_ptr<const Literal> literal;
  bool is_state = false;  // It lives in the KV pages, not in a tensor.
  Shard shard = unsharded;

  bool is_constant() const { return stored || literal; }
  // Of a constant.
  std::shared_ptr<const Literal> read() const;
};

struct Node {
  Operator op;
  std::vector<ValueId> inputs;  // Indexed by the operator's Input enumeration.
  std::vector<ValueId> outputs;
  std::string name;  // For messages and profiles; may be empty.

  ValueId output() const { return outputs.front(); }
};

// Any value may be an output, more than once too.
class Graph {
 public:
  ValueId add_input(std::string name, const TensorType& type);
  ValueId add_constant(std::string name, quant::StoredTensor tensor, Shard shard = unsharded);
  ValueId add_constant(std::string name, Literal literal);
  // A constant of another graph.
  ValueId add_constant(const ValueInfo& constant);
  // Throws if the inputs do not fit the operator. Optional inputs at the end may be left out. The
  // result is valid until the next node is added.
  const Node& add_node(const Operator& op, std::vector<ValueId> inputs, std::string name = {});
  void add_output(ValueId value, std::string name = {});

  const ValueInfo& value(ValueId id) const { return values_[id]; }
  const std::vector<ValueInfo>& values() const { return values_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  const std::vector<ValueId>& inputs() const { return inputs_; }
  const std::vector<ValueId>& outputs() const { return outputs_; }
  const std::vector<std::string>& output_names() const { return output_names_; }

  // Zero unless it has been cut into shards.
  size_t shards() const { return shards_; }

  // The files that the whole graph was read from, as its loader says. Any later change forgets
  // them.
  const std::vector<FileStamp>& source_files() const { return source_files_; }
  void set_source_files(std::vector<FileStamp> files) { source_files_ = std::move(files); }

  // Lets `share` swap each constant's literal for an equal one.
  void share_literals(const std::function<void(std::shared_ptr<const Literal>&)>& share);
  // Lets go of what the f32 constants are read from, once they have been read.
  void release_sources();

  // Throws unless an input may have this fixed type.
  void check_input(size_t index, const TensorType& type) const;

 private:
  ValueId add_value(ValueInfo info);
  Shard shard_of_result(const Node& node, size_t result) const;

  std::vector<ValueInfo> values_;
  std::vector<Node> nodes_;
  std::vector<ValueId> inputs_;
  std::vector<ValueId> outputs_;
  std::vector<std::string> output_names_;
  std::vector<FileStamp> source_files_;
  size_t shards_ = 0;
};

}  // namespace idaten::ir
