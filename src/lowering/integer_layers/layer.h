// What the algorithms for integer layers share: a node's attributes and sizes.
#pragma once

#include <array>
#include <cstdint>

#include "ir/window.h"
#include "kernels/integer_layers/kernels.h"
#include "lowering/cache_line.h"
#include "lowering/compilation.h"
#include "lowering/convolution/geometry.h"

namespace idaten::lowering::integer_layers {

using convolution::Block;
using convolution::Range;
using convolution::Tiling;
using Role = ir::IntegerLayer::Input;

struct Layer {
  // Nothing unless the node is an integer layer that has kernels.
  static std::optional<Layer> of(const ir::Node& node, const Compilation& compilation);

  ir::ValueId input(Role role) const { return node.inputs[role]; }
  // How one of its values lies in memory, given how the graph declares it.
  Coding stored(ir::ValueId id, Coding declared, const Emission& steps) const;
  uint8_t x_flip(bool to_signed, const Emission& steps) const;

  bool is_transposed() const { return convolution != nullptr && convolution->transposed; }

  const ir::IntegerLayer& op;
  const ir::Convolution* convolution;  // Null for a matrix product.
  const Epilogue& epilogue;
  const ir::Node& node;
  const kernels::IntegerLayerKernels& kernels;
  // Those of its x, residual and result that lie in memory as the other kind of byte.
  std::vector<ir::ValueId> flipped;
};

// What turns a code into one that stands for the same number, and is signed or unsigned as wanted.
inline uint8_t flip_of(DType dtype, bool to_signed) {
  return (dtype == DType::I8) == to_signed ? 0 : 0x80;
}

// Weights and their zeros, wherever they lie.
struct WeightCodes {
  const uint8_t* codes;
  const uint8_t* zeros;  // Optional.
  size_t zero_step;
  uint8_t flip;  // Makes both signed.

  int8_t at(size_t index) const { return static_cast<int8_t>(codes[index] ^ flip); }
  int32_t zero(size_t channel) const {
    return ((zeros == nullptr ? 0 : zeros[channel * zero_step]) ^ flip ^ 0x80) + INT8_MIN;
  }
};

// A layer's weights and their zeros, if both are constants. It keeps them alive.
struct ConstantWeights {
  static std::optional<ConstantWeights> of(const Layer& layer, const ir::Graph& graph);

  const Shape& shape() const { return literal->type.shape; }

  std::shared_ptr<const ir::Literal> literal;
  std::shared_ptr<const ir::Literal> zeros;
  WeightCodes codes;
  std::string form;  // What a packing depends on besides the weights.
};

// Some output channels, in whole vectors. The parts differ by one vector at most, so that no panel
// is needlessly narrow, and the last may reach beyond the channels.
std::vector<Range> split_into_panels(size_t channels, const kernels::IntegerLayerKernels& kernels);

// A convolution's images. An input with one spatial axis is an image of one row.
struct Geometry {
  size_t images;
  ir::PlacedAxis rows;
  ir::PlacedAxis columns;

  static Geometry of(const Layer& layer, const Emission& steps);
  size_t output_pixels() const { return images * rows.output * columns.output; }
};

// A pointwise layer that takes the pixels of another's tasks as they are made, and so needs no
// step.
struct Follower {
  std::function<void(Range pixels, std::byte* scratch)> run;
  std::vector<Tensor> used;
  size_t scratch_bytes;
  double operations;
};
using FollowerEmitter = std::function<Follower(Emission&, size_t most_pixels)>;

FollowerEmitter lower_follower(const Layer& layer, const ConstantWeights& weights,
                               Compilation& compilation);

bool suits_winograd(const Layer& layer, const ConstantWeights& weights, const Shape& result);

Emitter lower_winograd(const Layer& layer, const ConstantWeights& weights,
                       Compilation& compilation);
Emitter lower_product(const Layer& layer, Compilation& compilation);
Emitter lower_depthwise(const Layer& layer, const ConstantWeights& weights,
                        Compilation& compilation);

}  // namespace idaten::lowering::integer_layers
