// A dense integer layer's weights, as panels of a few vectors of output channels.
#pragma once

#include <vector>

#include "lowering/integer_layers/layer.h"

namespace idaten::lowering::integer_layers {

// The taps along one axis that some outputs share, in the order of their inputs: all of them, or in
// a transposed convolution those that reach every stride-th output.
struct Phase {
  // In place of the taps of outputs that none reaches.
  static constexpr size_t no_tap = SIZE_MAX;

  std::vector<size_t> taps;
};

// Output channels that read the same windows.
struct Filter {
  size_t first_input;
  size_t row_phase;
  size_t column_phase;
  size_t steps;  // Of a row of the window.
  // The offset of a panel of ones, which sums the windows, if the weights have zeros.
  size_t ones;
};

struct Panel {
  size_t filter;
  size_t first_channel;  // Of all the output's.
  size_t channels;       // None in a panel of ones.
  size_t offset;         // In bytes, like its size.
  size_t bytes;
};

// Of one matrix, where there is a batch of them.
class Filters {
 public:
  Filters(const Layer& layer, const Shape& weight, bool has_zeros);

  const std::vector<Filter>& filters() const { return filters_; }
  const std::vector<Panel>& panels() const { return panels_; }
  const Phase& phase(size_t axis, size_t index) const { return phases_[axis][index]; }
  size_t depth() const { return merged_ * depth_; }  // The input channels of a filter.
  size_t weights() const { return groups_ * outputs_ * depth_ * window_[0].size * window_[1].size; }
  bool has_zeros() const { return !ones_.empty(); }
  size_t bytes() const { return bytes_; }
  std::string form() const;

  // The pieces are the panels. A matrix may have any strides, and a convolution's weights are
  // dense.
  size_t pieces() const { return panels_.size() + ones_.size(); }
  size_t scratch_bytes() const { return scratch_bytes_; }
  void pack(size_t piece, const WeightCodes& from, ptrdiff_t channel_step, ptrdiff_t depth_step,
            std::byte* packed, std::byte* scratch) const;

 private:
  void add_filter(Filter filter, size_t first_channel, bool has_zeros);
  void gather(const Panel& panel, const WeightCodes& from, int8_t* to) const;

  const kernels::IntegerLayerKernels& kernels_;
  bool is_transposed_ = false;
  std::array<ir::WindowAxis, 2> window_;
  size_t groups_ = 1;
  size_t depth_;    // The input channels of a group.
  size_t outputs_;  // Its output channels.
  // Groups that would leave most of a vector empty share a filter, with zeros between them.
  size_t merged_ = 1;
  std::array<std::vector<Phase>, 2> phases_;
  std::vector<Filter> filters_;
  std::vector<Panel> panels_;
  std::vector<Panel> ones_;
  size_t bytes_ = 0;
  size_t scratch_bytes_ = 0;
};

}  // namespace idaten::lowering::integer_layers
