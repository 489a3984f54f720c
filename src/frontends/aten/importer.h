// Maps a graph of ATen operators to the IR.
#pragma once

#include "frontends/aten/view.h"
#include "ir/graph.h"

namespace idaten::frontends::aten {

// Throws an Error that names the node. Float and sub-byte weights are read from the view's bytes
// when they are packed.
ir::Graph import_graph(const GraphView& graph);

// A dry run: maps one node, with an input for each tensor that it reads. Throws the reason if the
// node cannot run, in which case no graph with it can.
ir::Graph import_node(const GraphView& graph, const NodeView& node);

}  // namespace idaten::frontends::aten
