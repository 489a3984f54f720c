// A node's inputs, as the reference operators and the view rules take them.
#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace idaten::reference {

class InputViews {
 public:
  // view_of(input) gives the view of an input, by its index, that is not absent.
  template <typename ViewOf>
  InputViews(const ir::Node& node, const ViewOf& view_of)
      : views_(node.inputs.size()), pointers_(node.inputs.size()) {
    for (size_t input = 0; input < views_.size(); ++input) {
      if (node.inputs[input] != ir::absent) {
        views_[input] = view_of(input);
        pointers_[input] = &views_[input];
      }
    }
  }
  InputViews(const InputViews&) = delete;
  InputViews& operator=(const InputViews&) = delete;

  // Null for an absent input.
  std::span<const ir::TensorView* const> pointers() const { return pointers_; }

 private:
  std::vector<ir::TensorView> views_;
  std::vector<const ir::TensorView*> pointers_;
};

}  // namespace idaten::reference
