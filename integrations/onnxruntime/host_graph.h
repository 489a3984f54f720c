// Shows an OrtGraph, or some of its nodes, to the ONNX front end.
#pragma once

#include <deque>
#include <span>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "common/partitioner.h"
#include "frontends/onnx/view.h"
#include "onnxruntime/api.h"

namespace idaten::integrations::ort {

using NameSet = std::unordered_set<std::string>;

// Its name, or else that of its first result.
std::string_view label_of(const OrtNode* node);

// It is valid, as are the graphs that it makes, only while the OrtGraph is.
class HostGraph {
 public:
  explicit HostGraph(const OrtGraph* graph);

  // Nodes are numbered in an order they can run in.
  const OrtNode* node(size_t index) const { return nodes_[index].host; }
  bool has_nodes_of(std::string_view provider) const;
  std::vector<Candidate> candidates() const;

  // The host checks only the shapes of a model's own inputs, so models run whose other shapes are
  // out of date: a loop's state grows, or a batch was opened after the export. This adds the values
  // that are declared fixed though they come from something that varies.
  void add_doubtful_values(NameSet& doubtful) const;

  // Both open the extents of doubtful inputs, unless a mapping needs them. In this one, every
  // result is an output.
  ir::Graph import(const Group& group, const NameSet& doubtful = {}) const;

  // All the nodes, with the ports of the node that replaces them. `places` receives the position
  // among that node's inputs of each input of the result.
  ir::Graph import_as(const OrtNode* fused, const NameSet& doubtful,
                      std::vector<size_t>& places) const;

 private:
  using Names = frontends::onnx::Names;

  struct Node {
    const OrtNode* host;
    frontends::onnx::NodeView view;
    std::string refusal;  // One that the front end cannot know of.
  };

  Names note(std::span<const OrtValueInfo* const> values);
  frontends::onnx::NodeView view_of(const OrtNode* node);
  frontends::onnx::AttributeView view_of(const OrtOpAttr* attribute);
  bool is_constant(std::string_view name) const;
  ir::Graph import(const Group& group, const Names& inputs, const Names& outputs,
                   const NameSet& doubtful) const;

  const OrtGraph* graph_;
  int64_t opset_;
  std::vector<Node> nodes_;
  std::unordered_map<std::string_view, const OrtValueInfo*> values_;
  // What attributes' views point to.
  std::deque<std::vector<char>> texts_;
  std::vector<Owned<OrtValue>> tensors_;
};

}  // namespace idaten::integrations::ort
