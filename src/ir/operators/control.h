// Operators that run other graphs. A subgraph sees only its own inputs, so what it needs from the
// graph around it is passed to it, last.
#pragma once

#include <cstddef>
#include <memory>

namespace idaten::ir {

class Graph;

// The inputs after the condition go to whichever branch runs, and its outputs are the node's.
struct If {
  enum Input { Condition, FirstCaptured };
  std::shared_ptr<const Graph> then_branch;
  std::shared_ptr<const Graph> else_branch;
};

// The trip count (i64) and the condition are optional. The body takes the iteration number, the
// condition, the carried values and the captured ones. It gives the condition, the carried values,
// and others, which are stacked along a new first axis. The node's outputs are those after the
// condition.
struct Loop {
  enum Input { TripCount, Condition, FirstCarried };
  std::shared_ptr<const Graph> body;
  size_t carried = 0;
};

}  // namespace idaten::ir
