// What the Winograd algorithms share: images cut into tiles, and the transforms to and from them.
#pragma once

#include <vector>

#include "lowering/convolution/layer.h"

namespace idaten::lowering::convolution {

// The point that is once in every output, along each axis, and so takes the bias.
inline constexpr size_t bias_point = 1;

// The first point of a tile is only in its first output, and the last in its last. So tiles that
// reach past the image do so at both ends if they can, and each end spares a point.
struct TiledAxis {
  TiledAxis(const ir::PlacedAxis& axis, const kernels::WinogradShape& shape, bool may_shift);

  Range tiles_of_point(size_t point) const {
    return {point == 0 ? shift : 0, point == last_point && is_cut ? tiles - 1 : tiles};
  }

  ir::PlacedAxis window;
  size_t tiles;
  size_t shift;  // How far before the first output the tiles begin.
  bool is_cut;   // Whether they end after the last.
  size_t last_point;
};

// A layer's input and result. Tiles are counted row by row through the batch.
class TiledImages {
 public:
  TiledImages(const Layer& layer, const kernels::WinogradKernels& winograd, Emission& steps,
              bool may_shift = true);

  const TiledAxis& rows() const { return rows_; }
  const TiledAxis& columns() const { return columns_; }
  const Outputs& outputs() const { return outputs_; }
  size_t tiles() const { return geometry_.images * rows_.tiles * columns_.tiles; }
  bool is_one_image(Range tiles) const {
    return tiles.size() == rows_.tiles * columns_.tiles && tiles.first % tiles.size() == 0;
  }
  StepLabel label(std::string kernel) const { return geometry_.label(std::move(kernel)); }
  std::vector<Tensor> used() const;
  // For this many tiles at a time, and channels of the result.
  size_t scratch_bytes(size_t tiles, size_t channels) const;

  void read(Range tiles, kernels::WinogradMatrices terms, std::byte* scratch,
            size_t first_channel = 0) const;
  void write(Range tiles, kernels::WinogradMatrices sums, size_t first_channel,
             std::byte* scratch) const;

 private:
  template <typename Body>
  void for_each_row(Range tiles, const Body& body) const;

  const kernels::WinogradKernels& winograd_;
  Geometry geometry_;
  InputImage x_;
  Outputs outputs_;
  TiledAxis rows_;
  TiledAxis columns_;
  bool has_whole_vectors_;
};

}  // namespace idaten::lowering::convolution
