// What recurrent cells compute unless they are told otherwise.
#pragma once

#include <vector>

#include "ir/operators/products.h"

namespace idaten::ir {

// Sigmoid for the gates, and tanh for the rest.
inline std::vector<UnaryFunction> usual_activations(Cell cell, Direction direction) {
  std::vector<UnaryFunction> functions;
  for (int count = direction == Direction::Both ? 2 : 1; count > 0; --count) {
    if (cell != Cell::Plain) {
      functions.push_back({UnaryKind::Sigmoid});
    }
    functions.insert(functions.end(), cell == Cell::Lstm ? 2 : 1, {UnaryKind::Tanh});
  }
  return functions;
}

}  // namespace idaten::ir
