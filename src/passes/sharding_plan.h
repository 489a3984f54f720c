// Decides how each node of a graph is computed across shards: replicated, split or partial.
//
// Splits are of a value's rows, counted in elements, so that one means the same before and after a
// row is seen as heads. For a cache they count the elements of one position's keys, and for a
// Linear's constants its columns.
#pragma once

#include <optional>
#include <vector>

#include "passes/dataflow.h"
#include "passes/division.h"

namespace idaten::passes {

enum class Method {
  Replicated,  // Every shard computes all of it.
  InPieces,    // Every shard computes the piece that its readers there need.
  Joined,      // The same, and then the pieces are gathered.
  Partial,     // Every shard computes some terms of all of it, and the terms are gathered.
};

// The pieces of a result, and what they are computed from.
struct Piecework {
  Split split;
  std::vector<std::optional<Split>> inputs;  // Nothing for one that every shard needs whole.
};

struct NodePlan {
  Method method = Method::Replicated;
  // One for each way in which an InPieces node is read, and one otherwise. For a Partial node, the
  // split is of the terms: a Linear's depth, or an Embedding's table.
  std::vector<Piecework> work;
};

// For columns, or the rows of a table: a head and a tied embedding get the same pieces.
Cuts even_cuts(size_t count);

// One plan for each of the flow's nodes.
std::vector<NodePlan> plan_sharding(const Dataflow& flow, const Shards& shards);

}  // namespace idaten::passes
