// Rewrites from graph to graph. Each keeps the inputs and outputs, in their order.
#pragma once

#include "ir/graph.h"

namespace idaten::passes {

// All of the passes, in the order that lets each find the most.
ir::Graph optimise(const ir::Graph& graph);

// Drops what no output needs. Writes to state stay.
ir::Graph remove_dead_nodes(const ir::Graph& graph);

// Moves TakeRows up through the row-by-row operators that feed it alone. A decoder's last layer
// then computes only keys and values for the tokens whose logits nobody asked for.
ir::Graph hoist_row_selection(const ir::Graph& graph);

// Folds an activation, a gate and a residual sum into the Linear before them.
ir::Graph fuse_epilogues(const ir::Graph& graph);

// Makes Linears of one input, such as Q, K and V, into one whose result is sliced.
ir::Graph merge_linears(const ir::Graph& graph);

}  // namespace idaten::passes
