// Shows one of an interpreter's subgraphs, or some of its nodes, to the TFLite front end.
#pragma once

#include <span>
#include <vector>

#include "common/partitioner.h"
#include "frontends/tflite/view.h"
#include "litert/abi.h"

namespace idaten::integrations::litert {

// Nodes of a HostGraph, with the host's indices of the tensors that they take and give.
struct Piece {
  Group nodes;
  std::vector<int32_t> inputs;
  std::vector<int32_t> outputs;
};

// It is made while a delegate is applied, and stays valid as long as the interpreter.
class HostGraph {
 public:
  // Throws if the host's structures are not as abi.h has them.
  explicit HostGraph(Context& context);

  // Nodes are numbered as in the execution plan, which gives the host's own index of each.
  std::span<const int> plan() const { return plan_; }
  std::span<const Candidate> candidates() const { return candidates_; }
  // With the declared shapes, and every result as an output.
  ir::Graph import(const Group& group);

  // It includes whatever prepares the subset's constants, wherever the host has placed that.
  Piece piece_of(const Subset& subset) const;
  // With the extents open that the model declares so.
  Shape declared_shape(int32_t tensor) const;
  DType dtype(int32_t tensor) const;
  ir::Graph import(const Piece& piece, const std::vector<Shape>& input_shapes);

 private:
  static constexpr size_t nobody = SIZE_MAX;

  const std::vector<frontends::tflite::TensorView>& tensors() const {
    return model_.subgraphs[0].tensors;
  }
  void add_node(const Node& node, const Registration& registration);
  Piece with_ports(Group group) const;

  frontends::tflite::ModelView model_;  // All the tensors, and the nodes of the latest import.
  std::vector<int> plan_;
  std::vector<frontends::tflite::NodeView> nodes_;
  std::vector<Candidate> candidates_;
  std::vector<bool> prepares_constant_;
  std::vector<size_t> node_at_;   // For each of the host's indices.
  std::vector<size_t> producer_;  // For each tensor.
  std::vector<Shape> inferred_;   // Likewise. Files may leave out an intermediate tensor's shape.
};

}  // namespace idaten::integrations::litert
