// What the mapping of one ATen operator is given, and what it gives back.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "frontends/aten/scope.h"
#include "frontends/refusals.h"

namespace idaten::frontends::aten {

using List = std::vector<int64_t>;

// Each is cast to the dtype that PyTorch gives it. Those at the end may be left out, and a node
// whose graph uses one of them is then unsupported.
struct Results : Values {
  Results(Value only) : Values{only} {}
  Results(Values all) : Values(std::move(all)) {}
};

// Arguments go by their places in the operator's schema.
class Node {
 public:
  Builder& builder() const { return scope.builder; }

  // Whether it is given, and is not None.
  bool has(size_t argument) const;
  bool is_tensor(size_t argument) const;
  bool wants(size_t result) const;

  // What PyTorch says of them, which may be more than the IR's shape rules can tell.
  const TensorView& tensor(size_t argument) const;
  const TensorView& result() const;
  DType result_dtype() const { return dtype_of(result()); }
  // Throws Unsupported if it is dynamic.
  int64_t fixed_extent(size_t argument, int64_t axis) const;
  // The node that gave a tensor, if it is in this graph.
  std::optional<Node> producer(size_t argument) const;

  Value input(size_t argument) const;
  Value optional_input(size_t argument) const;
  // With an absent value for each None.
  Values inputs(size_t argument) const;
  // A tensor or a number, as this dtype.
  Value operand(size_t argument, DType dtype) const;

  // These may be symbolic.
  Integers index(size_t argument) const;
  std::vector<Integers> sizes(size_t argument) const;

  // These throw Unsupported for what is known only at run time. A list that is None is empty.
  int64_t integer(size_t argument) const;
  bool flag(size_t argument) const { return has(argument) && integer(argument) != 0; }
  double real(size_t argument) const;
  double real(size_t argument, double otherwise) const;
  std::string_view text(size_t argument) const;
  List list(size_t argument) const;
  std::vector<double> reals(size_t argument) const;

  const NodeView& view;
  Scope& scope;

 private:
  const Element& element(size_t argument) const;
  std::span<const Element> elements(size_t argument) const;
  size_t tensor_index(size_t argument) const;
  Integers to_integers(const Element& given) const;
};

using Mapper = Results (*)(const Node&);

struct Mapping {
  // Separated by spaces. Those that start with a dot are in the namespace "aten".
  std::string_view types;
  Mapper map;
};

// Each is defined by the file of that name in operators/.
extern const std::span<const Mapping> elementwise_mappings, image_mappings, indexing_mappings,
    layer_mappings, quantisation_mappings, reduction_mappings, shape_mappings;

// Null for an operator that has no mapping.
Mapper find_mapper(std::string_view type);

}  // namespace idaten::frontends::aten
