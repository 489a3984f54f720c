// Everything between an integer layer's sums and its results: biases, scales, zeros, the residual.
#pragma once

#include <memory>
#include <vector>

#include "lowering/integer_layers/layer.h"

namespace idaten::lowering::integer_layers {

// Make it after asking for x.
class Outputs {
 public:
  // The kernels may see up to `fold` neighbouring pixels as one.
  Outputs(const Layer& layer, Emission& steps, bool reads_signed, size_t fold = 1);

  std::vector<Tensor> used_with(std::initializer_list<Tensor> others) const;
  // Whether neighbouring pixels' channels follow each other.
  bool is_dense() const;
  bool only_rounds() const { return rule_.only_rounds; }

  // These are for steps. `row` is that of x's scales and zeros.
  int32_t x_zero(size_t row) const;
  kernels::IntegerDestination destination(size_t pixel, size_t channel, size_t row) const;

 private:
  // A tensor with one element, or one for each row or channel.
  struct Parameter : Tensor {
    size_t step = 0;
  };
  struct Terms;

  static Parameter parameter(Emission& steps, ir::ValueId id);
  void make_terms(const Layer& layer, Emission& steps, float unit);

  size_t channels_;
  size_t room_;  // For each of the terms: offsets, scales and biases.
  bool varies_by_pixel_;
  bool has_biases_ = false;
  bool reads_signed_;
  uint8_t flip_;
  Parameter x_zero_;
  Parameter x_scale_;  // Absent if it is part of the terms.
  Tensor terms_;
  std::shared_ptr<std::vector<std::byte>> known_terms_;
  Runs residual_;
  Runs out_;
  kernels::Requantisation rule_;
};

}  // namespace idaten::lowering::integer_layers
