// What shape rules are written with. Each operator has a describe() and an infer(), in the file
// that is named like its header.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "base/error.h"
#include "ir/schema.h"

namespace idaten::ir {

inline constexpr bool optional = true;

// One node's inputs. Asking for a rank or a value that is not known yet ends the rule early, and
// the results keep whatever it has set so far.
class Inputs {
 public:
  struct NotYetKnown {};

  Inputs(const Schema& schema, std::span<const Operand> operands)
      : schema_(schema), operands_(operands) {}

  size_t size() const { return operands_.size(); }
  bool has(size_t input) const { return input < size() && operands_[input].type != nullptr; }
  DType dtype(size_t input) const { return operands_[input].type->dtype; }

  // Extents may be dynamic.
  const Shape& shape(size_t input) const;
  const Shape& shape(size_t input, size_t rank) const;

  bool is_known(size_t input) const { return has(input) && operands_[input].value != nullptr; }
  TensorView value(size_t input) const;
  // Of an integer tensor; empty for an absent one.
  std::vector<int64_t> integers(size_t input) const;

  // From 0, given one that may count from the end.
  size_t axis(int64_t axis, size_t rank) const;
  Shape broadcast(const Shape& first, const Shape& second) const;

  // These pass an absent input, and one whose shape is not known well enough to tell.
  void expect(size_t input, const Shape& wanted) const;
  void expect(size_t input, DType wanted) const;
  void expect_indices(size_t input) const;

  // Throws InvalidArgument with "OPERATOR needs NEED".
  template <typename... Args>
  void require(bool condition, fmt::format_string<Args...> need, Args&&... args) const {
    if (!condition) {
      fail(ErrorCode::InvalidArgument, "{} needs {}", schema_.name,
           formatted(need, std::forward<Args>(args)...));
    }
  }

 private:
  const Schema& schema_;
  std::span<const Operand> operands_;
};

// A rule starts with one result, unranked and of the first input's dtype. It sets the number of
// results and their dtypes first, and their shapes last.
using Results = std::vector<TensorType>;

// Of a matrix product. A vector counts as a matrix whose extra axis is dropped again.
Shape product_shape(const Inputs& in, const Shape& left, const Shape& right);
// From a convolution's first two inputs, as far as they are known.
void infer_convolved_shape(const Convolution& op, const Inputs& in, Shape& shape);

template <typename Op>
Schema describe();
template <typename Op>
void infer(const Op& op, const Inputs& in, Results& out);

}  // namespace idaten::ir
