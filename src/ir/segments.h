// The order in which a Linear sums its depth, and the ways to cut that sum without changing it.
//
// Segments add up as binary trees of eight, and the trees from left to right.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace idaten::ir {

// A segment starts at a multiple of this, where a block of quantised activations does.
inline constexpr size_t segment_granule = 32;

// As equal as whole granules allow, and fewer than wanted if the depth is short.
std::vector<size_t> segment_ends(size_t depth, size_t wanted);

struct SegmentRange {
  size_t begin;
  size_t end;
};

// Cuts some of a sum's segments into the fewest ranges that are each a subtree of it.
std::vector<SegmentRange> subtrees_of(SegmentRange range, size_t segments);

// GatherSum::merges for subtrees that cover a sum, in order.
std::vector<size_t> merge_order(std::span<const SegmentRange> subtrees);

}  // namespace idaten::ir
