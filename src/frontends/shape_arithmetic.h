// Follows the small integer tensors that exported graphs compute shapes with, while a graph is
// built. Unlike constant folding it copes with tensors of which only some elements are known.
#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace idaten::frontends {

class ShapeArithmetic {
 public:
  // A number, or else the extent of one axis of a value, or else nothing that is known.
  struct Element {
    std::optional<int64_t> number;
    ir::ValueId extent_of = ir::absent;
    size_t axis = 0;
  };
  using Elements = std::vector<Element>;

  // Takes note of a new node, and returns its result if all of it is known.
  std::optional<ir::Literal> follow(const ir::Graph& graph, const ir::Node& node);

  // Constant extents that reshape x as these computed ones do, with 0 for an extent that x keeps
  // and -1 for the rest.
  std::optional<std::vector<int64_t>> constant_extents(ir::ValueId x, ir::ValueId extents) const;

 private:
  Elements elements_of(const ir::Graph& graph, ir::ValueId id) const;

  std::unordered_map<ir::ValueId, Elements> partly_known_;
};

}  // namespace idaten::frontends
