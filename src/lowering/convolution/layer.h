// What the convolution algorithms share: a node's sizes, and its tensors once shapes are known.
#pragma once

#include <array>
#include <string>

#include "ir/window.h"
#include "kernels/convolution/kernels.h"
#include "lowering/compilation.h"
#include "lowering/convolution/staging.h"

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
  // These are not the node's own if it does the work of a Pad before it or a PRelu after it.
  ir::ValueId residual;
  ir::ValueId slopes = ir::absent;
  ir::ValueId result;
  // Whether each 2 x 2 pixels of the input and of the window count as the channels of one, as
  // `depth` and `taps` then do.
  bool in_phases = false;
  // Whether the output channels are [tap][channel], as `outputs` then counts them, of a single tap.
  bool taps_as_outputs = false;
};

// An input with one spatial axis is an image of one row. With none, it is a matrix [..., channels].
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
// The same in any float type. With `takes_planes`, a photograph's colours may stay apart.
InputImage input_image(const Layer& layer, const Geometry& geometry, Emission& steps,
                       DType wanted = DType::F32, bool takes_planes = false);
// Of a source that the caller has found or made. It may add a step.
InputImage readable_image(InputImage::Source source, const Geometry& geometry, DType wanted,
                          Emission& steps);

// The tensors of a layer other than its input and its weights. Make it after asking for the input.
class Outputs {
 public:
  // Whether it may overwrite the residual, may not, or is left to the caller.
  enum class Result { Anywhere, Apart, None };

  Outputs(const Layer& layer, Emission& steps, Result result = Result::Anywhere);

  std::array<Tensor, 5> used_with(const Tensor& x) const {
    return {x, bias_, slopes_, residual_, out_};
  }

  // These are for steps.
  const float* bias(size_t channel) const;

  // For any float types: a kernel writes a block to what open() gives, counting pixels from the
  // image's first, and close() finishes it. The block's channels are single ones.
  size_t scratch_bytes(size_t rows, size_t columns, size_t width, size_t channels) const;
  kernels::Destination open(const Geometry& geometry, const Block& block, std::byte* scratch) const;
  void close(const Geometry& geometry, const Block& block, std::byte* scratch) const;

 private:
  Tensor bias_;
  Tensor slopes_;
  Runs residual_;
  size_t residual_channels_;
  Runs out_;
  Epilogue epilogue_;
  DType residual_type_;
  DType type_;
  Conversion widen_;
  Conversion narrow_;
};

// Whether native f16 is asked for, and this CPU has it.
bool computes_in_halves(const Compilation& compilation);

// Whether a vector holds several whole groups, of the input and of the result.
bool shares_vectors(const Layer& layer);

// Empty if it does not suit the layer.
Emitter try_subpixel(const Layer& layer, Compilation& compilation);
Emitter lower_direct(const Layer& layer, Compilation& compilation);
Emitter lower_in_halves(const Layer& layer, Compilation& compilation);
Emitter lower_small_winograd(const Layer& layer, Compilation& compilation);
Emitter lower_grouped_winograd(const Layer& layer, Compilation& compilation);
Emitter lower_depthwise(const Layer& layer, Compilation& compilation);
Emitter lower_winograd(const Layer& layer, const kernels::WinogradKernels& winograd,
                       Compilation& compilation);

}  // namespace idaten::lowering::convolution
