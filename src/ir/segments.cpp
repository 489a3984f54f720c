#include "ir/segments.h"

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"

namespace idaten::ir {
namespace {

constexpr size_t tree_leaves = 8;

// The most segments in a subtree that starts here, short of one that joins several trees.
size_t widest_from(size_t segment) {
  return size_t{1} << std::countr_zero(segment | tree_leaves);
}

bool are_siblings(SegmentRange left, SegmentRange right, size_t segments) {
  const size_t width = widest_from(right.begin);
  return left.begin == (width == tree_leaves ? 0 : right.begin - width) &&
         right.end == std::min(right.begin + width, segments);
}

}  // namespace

std::vector<size_t> segment_ends(size_t depth, size_t wanted) {
  const size_t granules = divide_up(depth, segment_granule);
  std::vector<size_t> ends(std::min(granules, wanted));
  for (size_t segment = 0; segment < ends.size(); ++segment) {
    ends[segment] = std::min(depth, (segment + 1) * granules / ends.size() * segment_granule);
  }
  return ends;
}

std::vector<SegmentRange> subtrees_of(SegmentRange range, size_t segments) {
  std::vector<SegmentRange> subtrees;
  for (size_t segment = range.begin; segment < range.end; ++segment) {
    SegmentRange joined = {segment, segment + 1};
    for (; !subtrees.empty() && are_siblings(subtrees.back(), joined, segments);
         subtrees.pop_back()) {
      joined.begin = subtrees.back().begin;
    }
    subtrees.push_back(joined);
  }
  return subtrees;
}

std::vector<size_t> merge_order(std::span<const SegmentRange> subtrees) {
  std::vector<size_t> merges;
  size_t pending = 0;
  for (const SegmentRange& subtree : subtrees) {
    const size_t left = subtrees_of({0, subtree.end}, subtrees.back().end).size();
    merges.push_back(pending + 1 - left);
    pending = left;
  }
  return merges;
}

}  // namespace idaten::ir
