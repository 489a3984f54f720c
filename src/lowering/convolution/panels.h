// A convolution's weights, packed as panels of a few vectors of output channels.
#pragma once

#include "lowering/convolution/layer.h"

namespace idaten::lowering::convolution {

struct Panel {
  size_t group;
  size_t first_channel;  // Of all the output's.
  size_t channels;
  size_t offset;  // In weights, like its size.
  size_t floats;
};

// The panels of a group differ by one vector at most, so that none is needlessly narrow.
struct PanelLayout {
  size_t groups;
  size_t outputs;  // Of a group.
  size_t length;   // The packed weights of one output channel.
  size_t lanes;
  size_t most_vectors;
  DType type = DType::F32;
  bool taps_last = false;  // [depth][tap] in place of [tap][depth].
  bool in_pairs = false;   // [depth / 2][channel][2], for a pointwise layer in f32.
  bool for_dots = false;   // [tap][channel][depth], in f32.
};

// The 16-bit type that a layer's weights are stored in, unless they are too few to matter, or F32.
DType packed_type(const Layer& layer, const Compilation& compilation);

// The widest panels that the cache holds two of.
size_t panel_vectors(const kernels::ConvolutionKernels& kernels, size_t length);

class Panels {
 public:
  // With `winograd`, the taps are the weights of the transformed window.
  Panels(const Layer& layer, const PanelLayout& layout, Compilation& compilation,
         const kernels::WinogradKernels* winograd = nullptr);

  size_t size() const { return panels_.size(); }
  const Panel& operator[](size_t index) const { return panels_[index]; }
  auto pointwise_kernel(const Layer& layer) const {
    return in_pairs_ ? layer.kernels.multiply_pairs : layer.kernels.multiply_pointwise;
  }
  DType type() const { return type_; }
  size_t bytes() const { return (panels_.back().offset + panels_.back().floats) * size_of(type_); }
  size_t bytes(const Panel& panel) const { return panel.floats * size_of(type_); }
  const std::byte* stored(const Panel& panel) const {
    return packed_->data + panel.offset * size_of(type_);
  }
  // For prefetching: there lies the next panel, or the weights of the next layer.
  const float* behind(const Panel& panel) const {
    return reinterpret_cast<const float*>(stored(panel) + bytes(panel));
  }
  // A part of a panel of any type, which goes through the scratch unless it is f32.
  const float* widened(const Panel& panel, Range part, std::byte* scratch) const;
  // Only for f32.
  const float* weights(const Panel& panel) const {
    return reinterpret_cast<const float*>(packed_->data) + panel.offset;
  }

 private:
  std::vector<Panel> panels_;
  bool in_pairs_;
  DType type_;
  Conversion widen_;
  const Packed* packed_;
};

// For the plain product.
Panels direct_panels(const Layer& layer, Compilation& compilation);

}  // namespace idaten::lowering::convolution
