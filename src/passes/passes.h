// Rewrites from graph to graph. Each keeps the inputs and outputs, in their order, and takes time
// linear in the graph. A pass skips the dead nodes that it is given, and may leave new ones.
#pragma once

#include "ir/graph.h"
#include "passes/division.h"

namespace idaten::passes {

// All of the passes, in the order that lets each find the most. Subgraphs stay as they are.
ir::Graph optimise(const ir::Graph& graph, const Shards& shards = {}, size_t rank = 0);

// Folds constants, merges common subexpressions, drops identities and settles on one spelling:
// MatMul by a constant is Linear, Pow by 2 is Square, and a Reshape's extents are constant if they
// can be.
ir::Graph simplify(const ir::Graph& graph);

// Moves each Dequantise down past the operators that only pick elements, and into the convolution
// or matmul that it feeds. Elementwise functions from codes to codes become a LookUp, and other
// constants with codes become f32 as they are read.
ir::Graph fold_dequantise(const ir::Graph& graph);

// Moves each Quantise into the integer layer before it, or into an operator between it and
// Dequantise nodes. A sum of codes becomes a layer's residual.
ir::Graph fold_quantise(const ir::Graph& graph);

// Makes one integer layer with an f32 result of the bare sums, cast, scales and bias that a
// dynamically quantised ONNX model spells out.
ir::Graph fold_dynamic_products(const ir::Graph& graph);

// Finds the norms, activations and attention that an exporter has taken apart.
ir::Graph recognise_patterns(const ir::Graph& graph);

// Moves per-channel scales and shifts into the constants of the Linear, Convolution or Norm before
// them, and zero padding into the Convolution after it.
ir::Graph fold_into_weights(const ir::Graph& graph);

// Moves a Gather of rows up through the row-by-row operators that feed it alone. A decoder's last
// layer then computes only keys and values for the tokens whose logits nobody asked for.
ir::Graph hoist_row_selection(const ir::Graph& graph);

// Folds an activation, a gate, a residual sum and a clamp into the Linear or Convolution before.
ir::Graph fuse_epilogues(const ir::Graph& graph);

// Makes one node of an RMS norm, the sum that it goes into, and a constant factor on that sum.
ir::Graph fuse_residual_norms(const ir::Graph& graph);

// Tensor parallelism: cuts the matrices and caches into shards, without changing a bit of the
// result. A Linear with segments is cut along its depth and what feeds it by columns or heads, so
// the shards meet only to add up its terms. Any other Linear is cut by columns, and an Embedding by
// rows. The remaining operators are repeated in every shard. A graph whose Linears have no
// segments, such as a CNN, stays whole.
ir::Graph shard(const ir::Graph& graph, const Shards& shards);

// Keeps one rank's shards, and numbers them from 0. A Gather then takes its parts from an
// AllGather. Only rank 0 keeps the outputs, so no pass that skips dead nodes may follow.
ir::Graph keep_rank(const ir::Graph& graph, const Shards& shards, size_t rank);

// Makes Linears of one input, such as Q, K and V, into one whose result is sliced. So it does with
// IntegerLinears that give f32.
ir::Graph merge_linears(const ir::Graph& graph);

// Changes only the order: a layer moves to just before the depthwise layer, the PRelu or the
// convolution that alone reads it, where the lowering looks for nodes to join. It leaves none dead.
ir::Graph gather_layers(const ir::Graph& graph);

}  // namespace idaten::passes
