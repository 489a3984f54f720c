// What the convolution algorithms share: a node's sizes, and its tensors once shapes are known.
#pragma once

#include <array>
#include <string>

#include "ir/window.h"
#include "kernels/convolution/kernels.h"
#include "lowering/compilation.h"

namespace idaten::lowering::convolution {

struct Layer {
  Layer(const ir::Convolution& convolution, const ir::Node& graph_node,
        const Compilation& compilation);

  ir::ValueId input(ir::Convolution::Input role) const { return node.inputs[role]; }

  const ir::Convolution& op;
  const ir::Node& node;
  const kernels::ConvolutionKernels& kernels;
  size_t depth;    // The input channels of a group.
  size_t outputs;  // The output channels of a group.
  size_t taps;
};

// An input with one spatial axis is an image of one row.
struct Geometry {
  Geometry(const Layer& layer, const Emission& steps);

  size_t output_pixels() const { return images * rows.output * columns.output; }
  StepLabel label(std::string kernel) const { return {std::move(kernel), flops}; }

  size_t images;
  ir::PlacedAxis rows;
  ir::PlacedAxis columns;
  double flops;
};

// With its channels last.
Runs input_pixels(const Layer& layer, Emission& steps);

// The tensors of a layer other than its input and its weights. Make it after asking for the input.
class Outputs {
 public:
  Outputs(const Layer& layer, Emission& steps);

  std::array<Tensor, 4> used_with(const Tensor& x) const { return {x, bias_, residual_, out_}; }

  // These are for steps.
  const float* bias(size_t channel) const;
  kernels::Destination destination(size_t pixel, size_t channel) const;

 private:
  Tensor bias_;
  Runs residual_;
  Runs out_;
  Epilogue epilogue_;
};

Emitter lower_direct(const Layer& layer, Compilation& compilation);
Emitter lower_depthwise(const Layer& layer, Compilation& compilation);
Emitter lower_winograd(const Layer& layer, const kernels::WinogradKernels& winograd,
                       Compilation& compilation);

}  // namespace idaten::lowering::convolution
