// Turns nodes whose inputs are constants into constants of the same graph.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ir/graph.h"

namespace idaten::passes {

class ConstantFolder {
 public:
  explicit ConstantFolder(ir::Graph& graph) : graph_(graph) {}

  // The first small constant that equals this value, or else the value itself.
  ir::ValueId canonical(ir::ValueId value);

  // The node's results, unless they would be costly or large, or the data is bad.
  std::optional<std::vector<ir::ValueId>> fold(const ir::Node& node);

  // Of a matrix in a float format. Each is made once, and the transpose's transpose is the matrix.
  ir::ValueId transposed(ir::ValueId matrix);

 private:
  std::optional<ir::ValueId> fold_lazily(const ir::Node& node);
  std::optional<std::vector<ir::ValueId>> compute(const ir::Node& node);
  ir::ValueId add_view(ir::ValueId source, quant::StoredTensor view);

  ir::Graph& graph_;
  std::unordered_map<std::string, ir::ValueId> small_constants_;  // By type and contents.
  std::map<ir::ValueId, ir::ValueId> transposes_;
  std::map<ir::ValueId, size_t> view_depths_;
};

bool is_float_weight(const ir::ValueInfo& value);

}  // namespace idaten::passes
