// Follows which values are elementwise functions of one tensor of bytes, by computing each for all
// 256 of them.
#pragma once

#include <map>

#include "ir/graph.h"

namespace idaten::passes {

class CodeTables {
 public:
  struct Table {
    ir::ValueId codes;
    ir::Literal entries;  // From the lowest code up.

    bool is_identity(const ir::Graph& graph) const;
  };

  explicit CodeTables(const ir::Graph& graph) : graph_(graph) {}

  // Call it for each node in order. Null unless the node's result is such a function.
  const Table* follow(const ir::Node& node);

 private:
  const ir::Graph& graph_;
  std::map<ir::ValueId, Table> tables_;
};

}  // namespace idaten::passes
