#include <algorithm>

#include "lowering/convolution/winograd.h"

namespace idaten::lowering::convolution {
namespace {

Range clipped(ptrdiff_t first, size_t count, ptrdiff_t extent) {
  const auto inside = [&](ptrdiff_t index) {
    return static_cast<size_t>(std::clamp<ptrdiff_t>(index, 0, extent));
  };
  return {inside(first), inside(first + static_cast<ptrdiff_t>(count))};
}

// Each 2 x 2 pixels of a padded input become the channels of one, so that the window's stride is 1.
struct PhaseGatherer {
  InputImage x;
  Geometry geometry;
  size_t channels;  // 3 or 4.
  size_t height;
  size_t width;
  Tensor out;

  void operator()(size_t first, size_t count, std::byte* scratch) const {
    for (size_t line = first; line < first + count; ++line) {
      const ptrdiff_t top = static_cast<ptrdiff_t>(line % height * 2) - geometry.rows.pad_before;
      const Block block = {line / height,
                           clipped(top, 2, static_cast<ptrdiff_t>(geometry.rows.input)),
                           {0, geometry.columns.input},
                           {0, channels}};
      float* const to = out.data() + line * width * 4 * channels;
      if (channels == 3) {
        gather<3>(x.read(block, scratch), top, to);
      } else {
        gather<4>(x.read(block, scratch), top, to);
      }
    }
  }

  template <size_t Channels>
  void gather(const float* image, ptrdiff_t top, float* to) const {
    const ImageSteps steps = x.steps();
    const size_t rows = geometry.rows.input;
    const size_t columns = geometry.columns.input;
    ptrdiff_t left = -geometry.columns.pad_before;
    for (size_t pixel = 0; pixel < width; ++pixel, left += 2) {
#pragma GCC unroll 4
      for (ptrdiff_t phase = 0; phase < 4; ++phase, to += Channels) {
        const ptrdiff_t row = top + phase / 2;
        const ptrdiff_t column = left + phase % 2;
        if (static_cast<size_t>(row) >= rows || static_cast<size_t>(column) >= columns) {
          std::fill_n(to, Channels, 0.0F);
          continue;
        }
        const float* from = image + (row * steps.row + column * steps.column);
        for (size_t channel = 0; channel < Channels; ++channel) {
          to[channel] = from[static_cast<ptrdiff_t>(channel) * steps.channel];
        }
      }
    }
  }
};

// Leaves the geometry as that of the gathered image.
InputImage gather_phases(const Layer& layer, size_t taps, Geometry& geometry, Emission& steps) {
  const InputImage x = input_image(layer, geometry, steps, DType::F32, true);
  const size_t height = geometry.rows.output + taps - 1;
  const size_t width = geometry.columns.output + taps - 1;
  const size_t row_floats = width * layer.depth;
  // The transform reads whole vectors, whose last lanes nothing multiplies.
  const Tensor out = steps.temporary(checked_multiply(
      checked_multiply(geometry.images * height, row_floats) + layer.kernels.lanes, sizeof(float)));
  steps.add_by_rows({"gather phases"}, std::array{x.tensor(), out}, geometry.images * height,
                    row_floats, PhaseGatherer{x, geometry, layer.depth / 4, height, width, out}, 1,
                    x.scratch_bytes(2, geometry.columns.input));
  geometry.rows = {{taps}, height, geometry.rows.output};
  geometry.columns = {{taps}, width, geometry.columns.output};
  const ImageSteps dense = {static_cast<ptrdiff_t>(height * row_floats), 1,
                            static_cast<ptrdiff_t>(row_floats),
                            static_cast<ptrdiff_t>(layer.depth)};
  return {{out, DType::F32, dense, width, layer.depth}, DType::F32, steps.isa()};
}

}  // namespace

TiledAxis::TiledAxis(const ir::PlacedAxis& axis, const kernels::WinogradShape& shape,
                     bool may_shift)
    : window(axis),
      tiles(divide_up(axis.output, shape.size)),
      shift(may_shift && tiles * shape.size >= axis.output + 2 ? 1 : 0),
      is_cut(axis.output % shape.size != 0),
      last_point(shape.points - 1) {}

TiledImages::TiledImages(const Layer& layer, const kernels::WinogradKernels& winograd,
                         Emission& steps, bool may_shift)
    : winograd_(winograd),
      geometry_(layer, steps),
      x_(layer.in_phases ? gather_phases(layer, winograd.shape.taps, geometry_, steps)
                         : input_image(layer, geometry_, steps)),
      outputs_(layer, steps),
      rows_(geometry_.rows, winograd.shape, may_shift),
      columns_(geometry_.columns, winograd.shape, may_shift),
      has_whole_vectors_(layer.in_phases) {}

std::vector<Tensor> TiledImages::used() const {
  const auto tensors = outputs_.used_with(x_.tensor());
  return {tensors.begin(), tensors.end()};
}

size_t TiledImages::scratch_bytes(size_t tiles, size_t channels) const {
  const kernels::WinogradShape& shape = winograd_.shape;
  return std::max(
      x_.scratch_bytes(shape.terms, tiles * shape.terms),
      outputs_.scratch_bytes(shape.size, tiles * shape.size, geometry_.columns.output, channels));
}

// Calls body(image, outputs) for the part of each row of tiles.
template <typename Body>
void TiledImages::for_each_row(Range tiles, const Body& body) const {
  const size_t size = winograd_.shape.size;
  for (size_t first = tiles.first; first < tiles.end;) {
    const size_t row = first / columns_.tiles;
    const size_t column = first % columns_.tiles;
    const size_t count = std::min(tiles.end - first, columns_.tiles - column);
    body(row / rows_.tiles,
         kernels::WinogradTiles{count,
                                static_cast<ptrdiff_t>(row % rows_.tiles * size - rows_.shift),
                                static_cast<ptrdiff_t>(column * size - columns_.shift),
                                static_cast<ptrdiff_t>(rows_.window.output),
                                static_cast<ptrdiff_t>(columns_.window.output)});
    first += count;
  }
}

void TiledImages::read(Range tiles, kernels::WinogradMatrices terms, std::byte* scratch,
                       size_t first_channel) const {
  const kernels::WinogradShape& shape = winograd_.shape;
  const auto stride = static_cast<ptrdiff_t>(shape.stride);
  const Range channels = {first_channel, first_channel + terms.channels};
  if (has_whole_vectors_) {
    terms.channels = terms.tile_stride;
  }
  for_each_row(tiles, [&](size_t image, const kernels::WinogradTiles& outputs) {
    const kernels::WinogradTiles inputs = {
        outputs.count, outputs.top * stride - static_cast<ptrdiff_t>(rows_.window.pad_before),
        outputs.left * stride - static_cast<ptrdiff_t>(columns_.window.pad_before),
        static_cast<ptrdiff_t>(rows_.window.input), static_cast<ptrdiff_t>(columns_.window.input)};
    const size_t reach = (inputs.count - 1) * shape.size * shape.stride + shape.terms;
    const Block block = {image, clipped(inputs.top, shape.terms, inputs.height),
                         clipped(inputs.left, reach, inputs.width), channels};
    winograd_.transform_input(inputs, x_.read(block, scratch) + first_channel, x_.steps().column,
                              terms);
    terms.data += inputs.count * terms.tile_stride;
  });
}

void TiledImages::write(Range tiles, kernels::WinogradMatrices sums, size_t first_channel,
                        std::byte* scratch) const {
  const size_t size = winograd_.shape.size;
  for_each_row(tiles, [&](size_t image, const kernels::WinogradTiles& row) {
    const Block block = {image,
                         clipped(row.top, size, row.height),
                         clipped(row.left, row.count * size, row.width),
                         {first_channel, first_channel + sums.channels}};
    winograd_.transform_output(row, sums, outputs_.open(geometry_, block, scratch));
    outputs_.close(geometry_, block, scratch);
    sums.data += row.count * sums.tile_stride;
  });
}

}  // namespace idaten::lowering::convolution
