// A convolution's weights, packed as panels of a few vectors of output channels.
#pragma once

#include "lowering/convolution/layer.h"

namespace idaten::lowering::convolution {

struct Panel {
  size_t group;
  size_t first_channel;  // Of all the output's.
  size_t channels;
  size_t offset;  // In floats, like its size.
  size_t floats;
};

// The panels of a group differ by one vector at most, so that none is needlessly narrow.
struct PanelLayout {
  size_t groups;
  size_t outputs;  // Of a group.
  size_t length;   // The packed weights of one output channel.
  size_t lanes;
  size_t most_vectors;
};

// The widest panels that the cache holds two of.
size_t panel_vectors(const kernels::ConvolutionKernels& kernels, size_t length);

class Panels {
 public:
  // With `winograd`, the taps are the points of the transformed window.
  Panels(const Layer& layer, const PanelLayout& layout, Compilation& compilation,
         const kernels::WinogradKernels* winograd = nullptr);

  size_t size() const { return panels_.size(); }
  const Panel& operator[](size_t index) const { return panels_[index]; }
  size_t bytes() const { return (panels_.back().offset + panels_.back().floats) * sizeof(float); }
  const float* weights(const Panel& panel) const {
    return reinterpret_cast<const float*>(packed_->data) + panel.offset;
  }

 private:
  std::vector<Panel> panels_;
  const Packed* packed_;
};

}  // namespace idaten::lowering::convolution
