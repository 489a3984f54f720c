#include "lowering/integer_layers/filters.h"

#include <algorithm>

namespace idaten::lowering::integer_layers {
namespace {

constexpr size_t widest_panel = 64;

// By the remainder of an output's position in the unpadded result.
std::vector<Phase> phases_of(const ir::WindowAxis& axis, bool transposed) {
  std::vector<Phase> phases(transposed ? axis.stride : 1);
  for (size_t index = 0; index < axis.size; ++index) {
    // In a transposed convolution, later taps read earlier inputs.
    const size_t tap = transposed ? axis.size - 1 - index : index;
    phases[tap * axis.dilation % phases.size()].taps.push_back(tap);
  }
  for (Phase& phase : phases) {
    if (phase.taps.empty()) {
      phase.taps = {Phase::no_tap};
    }
  }
  return phases;
}

}  // namespace

Filters::Filters(const Layer& layer, const Shape& weight, bool has_zeros)
    : kernels_(layer.kernels), depth_(weight.back()), outputs_(weight[weight.rank() - 2]) {
  if (const ir::Convolution* op = layer.convolution) {
    is_transposed_ = op->transposed;
    std::ranges::copy_backward(op->window.axes, window_.end());
    groups_ = op->groups;
    depth_ = is_transposed_ ? weight[0] / groups_ : weight[1];
    outputs_ = is_transposed_ ? weight[1] : weight[0] / groups_;
  }
  merged_ = std::max<size_t>(kernels_.lanes / outputs_, 1);
  while (groups_ % merged_ != 0) {
    --merged_;
  }
  phases_ = {phases_of(window_[0], is_transposed_), phases_of(window_[1], is_transposed_)};
  for (size_t group = 0; group < groups_; group += merged_) {
    for (size_t row = 0; row < phases_[0].size(); ++row) {
      for (size_t column = 0; column < phases_[1].size(); ++column) {
        const size_t run = phases_[1][column].taps.size() * depth();
        add_filter({group * depth_, row, column, divide_up(run, kernels_.step_depth)},
                   group * outputs_, has_zeros);
      }
    }
  }
}

void Filters::add_filter(Filter filter, size_t first_channel, bool has_zeros) {
  const size_t lanes = kernels_.lanes;
  const size_t length =
      phases_[0][filter.row_phase].taps.size() * filter.steps * kernels_.step_depth;
  const auto panel = [&](size_t first, size_t channels, size_t width) {
    const size_t bytes =
        round_up(checked_multiply(width, length + kernels::channel_header_bytes), cache_line);
    return Panel{filters_.size(), first, channels,
                 std::exchange(bytes_, checked_add(bytes_, bytes)), bytes};
  };
  if (has_zeros) {
    filter.ones = ones_.emplace_back(panel(0, 0, lanes)).offset;
  }
  const size_t outputs = merged_ * outputs_;
  for (const Range part : split_into_panels(outputs, kernels_)) {
    panels_.push_back(
        panel(first_channel + part.first, std::min(part.end, outputs) - part.first, part.size()));
  }
  scratch_bytes_ = std::max(scratch_bytes_, kernels_.panel_vectors * lanes * length);
  filters_.push_back(filter);
}

std::string Filters::form() const {
  return formatted("integer {}x{}x{} in panels of {}x{}x{}, phases {}/{} and {}/{}, {}", groups_,
                   outputs_, depth_, kernels_.panel_vectors, kernels_.lanes, kernels_.step_depth,
                   phases_[0].size(), window_[0].dilation, phases_[1].size(), window_[1].dilation,
                   is_transposed_ ? "transposed" : "plain");
}

// As [channel][row of the window][column][input], signed, with each row padded to whole steps.
void Filters::gather(const Panel& panel, const WeightCodes& from, int8_t* to) const {
  const Filter& filter = filters_[panel.filter];
  const size_t run = filter.steps * kernels_.step_depth;
  const size_t taps = window_[0].size * window_[1].size;
  const size_t input_step = is_transposed_ ? outputs_ * taps : taps;
  for (size_t index = 0; index < std::max<size_t>(panel.channels, 1); ++index) {
    const size_t channel = panel.first_channel + index;
    const size_t group = channel / outputs_;
    const size_t first = is_transposed_ ? (group * depth_ * outputs_ + channel % outputs_) * taps
                                        : channel * depth_ * taps;
    const auto filler = static_cast<int8_t>(panel.channels == 0 ? 1 : from.zero(channel));
    for (const size_t row : phases_[0][filter.row_phase].taps) {
      const std::vector<size_t>& columns = phases_[1][filter.column_phase].taps;
      std::fill(std::fill_n(to, columns.size() * depth(), filler), to + run, 0);
      if (panel.channels != 0 && row != Phase::no_tap && columns[0] != Phase::no_tap) {
        for (size_t place = 0; place < columns.size(); ++place) {
          int8_t* const inputs = to + place * depth() + group % merged_ * depth_;
          const size_t start = first + row * window_[1].size + columns[place];
          const WeightCodes codes = from;
          for (size_t input = 0, count = depth_; input < count; ++input) {
            inputs[input] = codes.at(start + input * input_step);
          }
        }
      }
      to += run;
    }
  }
}

void Filters::pack(size_t piece, const WeightCodes& from, ptrdiff_t channel_step,
                   ptrdiff_t depth_step, std::byte* packed, std::byte* scratch) const {
  const Panel& panel = piece < panels_.size() ? panels_[piece] : ones_[piece - panels_.size()];
  std::array<int32_t, widest_panel> zeros{};
  for (size_t index = 0; index < panel.channels; ++index) {
    zeros[index] = from.zero(panel.first_channel + index);
  }
  const bool is_matrix = window_[0].size * window_[1].size == 1 && merged_ == 1 && !is_transposed_;
  if (is_matrix && panel.channels != 0) {
    kernels_.pack_panel(
        {from.codes + static_cast<ptrdiff_t>(panel.first_channel) * channel_step, panel.channels,
         depth_, channel_step, depth_step, from.flip, zeros.data(), depth_},
        packed + panel.offset);
    return;
  }
  gather(panel, from, reinterpret_cast<int8_t*>(scratch));
  const Filter& filter = filters_[panel.filter];
  const size_t rows = phases_[0][filter.row_phase].taps.size();
  const size_t length = rows * filter.steps * kernels_.step_depth;
  kernels_.pack_panel({reinterpret_cast<uint8_t*>(scratch), std::max<size_t>(panel.channels, 1),
                       length, static_cast<ptrdiff_t>(length), 1, 0, zeros.data(),
                       rows * phases_[1][filter.column_phase].taps.size() * depth()},
                      packed + panel.offset);
}

}  // namespace idaten::lowering::integer_layers
