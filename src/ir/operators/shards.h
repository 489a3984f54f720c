// The operators of a graph that is cut into shards, one for each NUMA node. A value belongs to the
// shard of the values that it is made from: only Scatter and the Gathers cross between shards.
#pragma once

#include <cstddef>
#include <limits>
#include <vector>

#include "base/shape.h"

namespace idaten::ir {

using Shard = size_t;
// Of a value that belongs to the machine as a whole.
inline constexpr Shard unsharded = std::numeric_limits<Shard>::max();

// Result i is shard i's copy of an unsharded value.
struct Scatter {
  enum Input { X };
  size_t shards;
};

// Some segments of a Linear's depth, for x [rows, depth]. Each result is the sum of one part's
// segments, in the Linear's order, and the parts follow each other through x.
struct PartialLinear {
  enum Input { X, Weight };
  // For each part, the columns of x at which its segments end.
  std::vector<std::vector<size_t>> parts;
  // The weight's columns before those that meet x. A format with long blocks cannot be cut at
  // every segment, so the weight may reach past x at both ends.
  size_t skipped = 0;
};

// Result i is shard i's copy of the sum of some parts [rows, columns], plus its own addends. The
// parts come first, then equally many addends for each shard: such matrices, or vectors [columns].
struct GatherSum {
  enum Input { Terms };
  static constexpr size_t max_pending = 8;

  size_t shards;
  // The order of the sum. Part i is pushed on a stack, and then its top two entries are added
  // merges[i] times. The stack never holds more than `max_pending`.
  std::vector<size_t> merges;

  size_t parts() const { return merges.size(); }
  size_t addends(size_t inputs) const { return (inputs - parts()) / shards; }
};

// Joins the shards' columns along the last axis. Result i is shard i's copy; without `shards`, the
// one result is unsharded.
struct GatherColumns {
  enum Input { Parts };
  size_t shards = 0;
};

// Result i is shard i's copy of the slots [tokens, chosen, width] of experts that are placed whole.
// A slot comes from the part that holds its expert. The parts come first, then each shard's
// choices.
struct GatherExperts {
  enum Input { Terms };
  size_t shards;
  std::vector<size_t> ends;  // Of each part's experts.
};

// One collective, in a graph that holds one rank's shards. Result i is part i of those that the
// ranks send each other, in shard 0. The inputs are a guide for each part, which has as many rows,
// and then this rank's own parts.
struct AllGather {
  enum Input { Terms };

  struct Part {
    size_t rank;
    Shape shape;  // Its first extent is its guide's.
    // A GatherExperts' part has the choices as its guide, and only these experts' slots travel.
    size_t first_expert = 0;
    size_t end_expert = 0;

    bool is_of_experts() const { return end_expert != 0; }
  };

  std::vector<Part> parts;
  size_t rank;
  bool is_for_first_rank = false;  // The results on the others then mean nothing.
};

}  // namespace idaten::ir
