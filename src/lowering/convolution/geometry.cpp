#include "lowering/convolution/geometry.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <utility>

namespace idaten::lowering::convolution {

bool keeps_pixels(const ir::PlacedAxis& rows, const ir::PlacedAxis& columns) {
  return std::ranges::all_of(std::array{rows, columns}, [](const ir::PlacedAxis& axis) {
    return axis.size == 1 && axis.stride == 1 && axis.pad_before == 0 && axis.input == axis.output;
  });
}

// A plain convolution, or the sub-convolution that gives every stride-th output of a transposed
// one. Its tap t of output o reads input origin + o * stride + t * dilation.
struct AxisSpans::Phase {
  size_t first_output;
  ptrdiff_t outputs;
  ptrdiff_t origin;
  ptrdiff_t stride;
  ptrdiff_t dilation;
  ptrdiff_t taps;
  ptrdiff_t first_weight;
  ptrdiff_t weight_step;
};

AxisSpans::AxisSpans(const ir::PlacedAxis& axis, bool transposed, const Pitches& pitches)
    : period_(transposed ? axis.stride : 1) {
  const auto inputs = static_cast<ptrdiff_t>(axis.input);
  const auto size = static_cast<ptrdiff_t>(axis.size);
  const auto stride = static_cast<ptrdiff_t>(axis.stride);
  const auto dilation = static_cast<ptrdiff_t>(axis.dilation);
  if (!transposed) {
    add_phase({0, static_cast<ptrdiff_t>(axis.output), static_cast<ptrdiff_t>(-axis.pad_before),
               stride, dilation, size, 0, 1},
              inputs, pitches);
    return;
  }
  const ptrdiff_t common = std::gcd(stride, dilation);
  const ptrdiff_t weight_period = stride / common;
  for (size_t first = 0; first < std::min(axis.stride, axis.output); ++first) {
    // Later weights read earlier inputs, so the phase starts from the last that reaches it.
    const ptrdiff_t position = static_cast<ptrdiff_t>(first) + axis.pad_before;
    ptrdiff_t last = size - 1;
    while (last >= 0 && (position - last * dilation) % stride != 0) {
      --last;
    }
    add_phase({.first_output = first,
               .outputs = static_cast<ptrdiff_t>(divide_up(axis.output - first, axis.stride)),
               .origin = (position - last * dilation) / stride,
               .stride = 1,
               .dilation = dilation / common,
               .taps = last < 0 ? 0 : last / weight_period + 1,
               .first_weight = last,
               .weight_step = -weight_period},
              inputs, pitches);
  }
}

void AxisSpans::add_phase(const Phase& phase, ptrdiff_t inputs, const Pitches& pitches) {
  const auto steps_to_cover = [](ptrdiff_t distance, ptrdiff_t step) {
    return (std::max<ptrdiff_t>(distance, 0) + step - 1) / step;
  };
  const auto weight_pitch = static_cast<ptrdiff_t>(pitches.weight);
  for (ptrdiff_t output = 0; output < phase.outputs;) {
    const ptrdiff_t start = phase.origin + output * phase.stride;
    const ptrdiff_t first_tap = std::min(steps_to_cover(-start, phase.dilation), phase.taps);
    const ptrdiff_t end_tap = std::min(steps_to_cover(inputs - start, phase.dilation), phase.taps);
    // The span ends when a tap enters the input or leaves it.
    ptrdiff_t count = phase.outputs - output;
    for (const auto& [tap, edge] :
         {std::pair(first_tap, ptrdiff_t{0}), std::pair(end_tap, inputs)}) {
      if (tap > 0) {
        count = std::min(count,
                         steps_to_cover(edge - start - (tap - 1) * phase.dilation, phase.stride));
      }
    }
    const size_t first = phase.first_output + static_cast<size_t>(output) * period_;
    kernels::Span span = {.count = static_cast<size_t>(count),
                          .taps = static_cast<size_t>(end_tap - first_tap),
                          .output = first * pitches.output,
                          .output_step = period_ * pitches.output};
    if (span.taps != 0) {
      span.input = (start + first_tap * phase.dilation) * pitches.input;
      span.input_step = phase.stride * pitches.input;
      span.tap_step = phase.dilation * pitches.input;
      span.weight = (phase.first_weight + first_tap * phase.weight_step) * weight_pitch;
      span.weight_step = phase.weight_step * weight_pitch;
    }
    entries_.push_back({first, span});
    output += count;
  }
}

std::optional<kernels::Span> AxisSpans::clip(const Entry& entry, Range outputs) const {
  const auto count_before = [&](size_t output) {
    const size_t distance = output - std::min(output, entry.first_output);
    return std::min(period_ == 1 ? distance : divide_up(distance, period_), entry.span.count);
  };
  const size_t skipped = count_before(outputs.first);
  kernels::Span span = entry.span;
  span.count = count_before(outputs.end) - skipped;
  span.input += static_cast<ptrdiff_t>(skipped) * span.input_step;
  span.output += skipped * span.output_step;
  return span.count == 0 ? std::nullopt : std::optional(span);
}

Tiling::Tiling(const Extents& whole, size_t pixels, size_t channel_parts, bool channels_first)
    : extents(whole),
      parts{whole.images, std::min(whole.rows, divide_up(whole.rows * whole.columns, pixels)),
            whole.rows == 1 ? divide_up(whole.columns, pixels)
                            : std::max<size_t>(whole.columns / pixels, 1),
            std::min(whole.channels, channel_parts)},
      by_channels(channels_first) {}

Block Tiling::block(size_t task) const {
  const auto take = [&task](size_t extent, size_t count) {
    return share(extent, std::exchange(task, task / count) % count, count);
  };
  Block block{};
  if (!by_channels) {
    block.channels = take(extents.channels, parts.channels);
  }
  block.columns = take(extents.columns, parts.columns);
  block.rows = take(extents.rows, parts.rows);
  block.image = take(extents.images, parts.images).first;
  if (by_channels) {
    block.channels = take(extents.channels, parts.channels);
  }
  return block;
}

Tiling tile_by_pixels(const Tiling::Extents& extents, size_t block_pixels, size_t most_tasks,
                      size_t workers) {
  const size_t pixels = extents.images * extents.rows * extents.columns;
  const size_t block = std::max(block_pixels, pixels / most_tasks);
  const size_t blocks = most_tasks == 1 ? 1 : round_up(divide_up(pixels, block), workers);
  // With few blocks, their panels give an idle worker something to take over.
  const size_t parts = std::min(divide_up(4 * workers, blocks), divide_up(most_tasks, blocks));
  return {extents, divide_up(pixels, blocks), parts, false};
}

}  // namespace idaten::lowering::convolution
