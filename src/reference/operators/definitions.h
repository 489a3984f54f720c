// What the operators' definitions are written with. Each has a run(), which may assume that one of
// its results is not empty, a scratch_of() if it needs memory, and a state_of() if it is recurrent.
#pragma once

#include <algorithm>

#include "reference/numbers.h"
#include "reference/operators.h"
#include "reference/walk.h"

namespace idaten::reference {

// Null, or what is wrong with the data.
using Failure = const char*;
inline constexpr Failure index_out_of_range = "an index is out of range";

class Operands {
 public:
  explicit Operands(const Call& call) : call_(call) {}

  size_t size() const { return call_.inputs.size(); }
  const ir::TensorView& operator[](size_t input) const { return *call_.inputs[input]; }
  // Null for an absent input.
  const ir::TensorView* find(size_t input) const {
    return input < size() ? call_.inputs[input] : nullptr;
  }

  const ir::TensorView& result(size_t index = 0) const { return call_.outputs[index]; }

  template <typename T>
  T* scratch() const {
    return reinterpret_cast<T*>(call_.scratch);
  }

  // Calls visit(first_token, tokens, state) for each stretch of the input, with the state before
  // it, of `floats` elements, which it is to update.
  template <typename Visit>
  Failure for_each_stretch(size_t input, size_t floats, const Visit& visit) const {
    const ir::TensorView& table = (*this)[input];
    const auto page = [&](int32_t index) { return call_.state.subspan(index * floats, floats); };
    for (const ir::Stretch& stretch : std::span(reinterpret_cast<const ir::Stretch*>(table.data),
                                                table.size() / ir::Stretch::fields)) {
      if (stretch.tokens == 0) {
        continue;
      }
      if (!stretch.fits(result().shape()[0], call_.state.size() / floats)) {
        return index_out_of_range;
      }
      if (stretch.from == ir::Stretch::zeros) {
        std::ranges::fill(page(stretch.to), 0.0F);
      } else if (stretch.from != stretch.to) {
        std::ranges::copy(page(stretch.from), page(stretch.to).begin());
      }
      visit(static_cast<size_t>(stretch.first), static_cast<size_t>(stretch.tokens),
            page(stretch.to));
    }
    return nullptr;
  }

 private:
  Call call_;
};

// A run in one of its layouts, which starts at `offset`.
inline Elements elements_of(const Run& run, size_t layout, ptrdiff_t offset = 0) {
  return {static_cast<size_t>(offset + run.first[layout]), run.count,
          static_cast<size_t>(run.step[layout])};
}

Failure run(const ir::Unary& op, const Operands& in);
Failure run(const ir::Binary& op, const Operands& in);
Failure run(const ir::Select& op, const Operands& in);
Failure run(const ir::Cast& op, const Operands& in);
Failure run(const ir::Reseed& op, const Operands& in);
Failure run(const ir::ShapeOf& op, const Operands& in);
Failure run(const ir::Range& op, const Operands& in);
Failure run(const ir::Concat& op, const Operands& in);
Failure run(const ir::Pad& op, const Operands& in);
Failure run(const ir::Gather& op, const Operands& in);
Failure run(const ir::GatherElements& op, const Operands& in);
Failure run(const ir::GatherNd& op, const Operands& in);
Failure run(const ir::ScatterElements& op, const Operands& in);
Failure run(const ir::ScatterNd& op, const Operands& in);
Failure run(const ir::NonZero& op, const Operands& in);
Failure run(const ir::TopK& op, const Operands& in);
Failure run(const ir::Reduce& op, const Operands& in);
Failure run(const ir::ArgReduce& op, const Operands& in);
Failure run(const ir::CumulativeSum& op, const Operands& in);
Failure run(const ir::Softmax& op, const Operands& in);
Failure run(const ir::Norm& op, const Operands& in);
Failure run(const ir::ResidualNorm& op, const Operands& in);
Failure run(const ir::GroupNorm& op, const Operands& in);
Failure run(const ir::Linear& op, const Operands& in);
Failure run(const ir::MatMul& op, const Operands& in);
Failure run(const ir::DotProductAttention& op, const Operands& in);
Failure run(const ir::TextAttention& op, const Operands& in);
Failure run(const ir::Recurrent& op, const Operands& in);
Failure run(const ir::Convolution& op, const Operands& in);
Failure run(const ir::Pool& op, const Operands& in);
Failure run(const ir::Unpool& op, const Operands& in);
Failure run(const ir::Resize& op, const Operands& in);
Failure run(const ir::GridSample& op, const Operands& in);
Failure run(const ir::Quantise& op, const Operands& in);
Failure run(const ir::Dequantise& op, const Operands& in);
Failure run(const ir::QuantiseToRange& op, const Operands& in);
Failure run(const ir::LookUp& op, const Operands& in);
template <typename Op>
Failure run(const ir::Coded<Op>& op, const Operands& in);
Failure run(const ir::IntegerLinear& op, const Operands& in);
Failure run(const ir::IntegerConvolution& op, const Operands& in);
Failure run(const ir::Embedding& op, const Operands& in);
Failure run(const ir::RotaryTable& op, const Operands& in);
Failure run(const ir::Rope& op, const Operands& in);
Failure run(const ir::StoreKv& op, const Operands& in);
Failure run(const ir::Attention& op, const Operands& in);
Failure run(const ir::CausalConvolution& op, const Operands& in);
Failure run(const ir::DeltaRule& op, const Operands& in);
Failure run(const ir::Scatter& op, const Operands& in);
Failure run(const ir::PartialLinear& op, const Operands& in);
Failure run(const ir::GatherSum& op, const Operands& in);
Failure run(const ir::GatherColumns& op, const Operands& in);
Failure run(const ir::GatherExperts& op, const Operands& in);
Failure run(const ir::AllGather& op, const Operands& in);
Failure run(const ir::ChooseExperts& op, const Operands& in);
Failure run(const ir::ExpertLinear& op, const Operands& in);
Failure run(const ir::MixExperts& op, const Operands& in);

size_t scratch_of(const ir::TopK& op, const Operands& in);
size_t scratch_of(const ir::CumulativeSum& op, const Operands& in);
size_t scratch_of(const ir::Softmax& op, const Operands& in);
size_t scratch_of(const ir::Norm& op, const Operands& in);
size_t scratch_of(const ir::ResidualNorm& op, const Operands& in);
size_t scratch_of(const ir::GroupNorm& op, const Operands& in);
size_t scratch_of(const ir::DotProductAttention& op, const Operands& in);
size_t scratch_of(const ir::TextAttention& op, const Operands& in);
size_t scratch_of(const ir::Recurrent& op, const Operands& in);
size_t scratch_of(const ir::Convolution& op, const Operands& in);
size_t scratch_of(const ir::Resize& op, const Operands& in);
template <typename Op>
size_t scratch_of(const ir::Coded<Op>& op, const Operands& in);
size_t scratch_of(const ir::IntegerLinear& op, const Operands& in);
size_t scratch_of(const ir::IntegerConvolution& op, const Operands& in);
size_t scratch_of(const ir::MixExperts& op, const Operands& in);
size_t scratch_of(const ir::DeltaRule& op, const Operands& in);

size_t state_of(const ir::CausalConvolution& op, const Operands& in);
size_t state_of(const ir::DeltaRule& op, const Operands& in);

// With another epilogue than its own.
void convolve(const ir::Convolution& op, const Epilogue& epilogue, const Operands& in);

}  // namespace idaten::reference
