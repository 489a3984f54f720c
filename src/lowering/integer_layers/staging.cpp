#include "lowering/integer_layers/staging.h"

#include <algorithm>

namespace idaten::lowering::integer_layers {
namespace {

Reach in_fewest_places(Reach reach, size_t outputs) {
  reach.gathers = checked_multiply(outputs, reach.taps) < reach.places(outputs);
  return reach;
}

// Of `count` positions that lie `step` apart, those that are within the input.
Range inside(ptrdiff_t first, size_t step, size_t count, size_t inputs) {
  const auto before = [&](ptrdiff_t edge) {
    const auto distance = static_cast<size_t>(std::max<ptrdiff_t>(edge - first, 0));
    return std::min(step == 1 ? distance : divide_up(distance, step), count);
  };
  return {before(0), before(static_cast<ptrdiff_t>(inputs))};
}

}  // namespace

bool takes_new(std::byte* scratch, const std::array<size_t, 4>& key) {
  auto& held = *reinterpret_cast<std::array<size_t, 4>*>(scratch + sizeof(size_t));
  const bool is_new = std::exchange(scratch[0], std::byte{1}) == std::byte{0} || held != key;
  held = key;
  return is_new;
}

Image Image::of(const Layer& layer, Emission& steps) {
  // The planes of a photograph are interleaved as they are staged.
  constexpr size_t colours = 3;
  const ir::ValueId id = layer.input(Role::X);
  const size_t rank = steps.shape(id).rank();
  const Tensor x = steps.shape(id)[1] == colours
                       ? steps.input(id)
                       : steps.input_runs(id, ir::channels_last_order(rank));
  return {x, x.strides[0], x.strides[1], rank == 4 ? x.strides[2] : 0, x.strides[rank - 1]};
}

Staging::Staging(const Layer& layer, const Emission& steps, const Form& form, const Reach& rows,
                 const Reach& columns, const Tiling& tiling)
    : form_(form),
      flip_(layer.x_flip(form.is_signed, steps)),
      copy_(form.element_bytes == 1 ? layer.kernels.copy_bytes : layer.kernels.copy_words) {
  const size_t height = most_rows(tiling);
  const size_t width = most_columns(tiling);
  rows_ = in_fewest_places(rows, height);
  columns_ = in_fewest_places(columns, width);
  columns_.gathers |= form.joins_taps && columns.taps > 1 && columns.dilation > 1;
  row_pitch_ = round_up(checked_multiply(columns_.places(width), pixel_pitch()), cache_line);
  bytes_ = checked_add(checked_multiply(rows_.places(height), row_pitch_), cache_line);
}

std::vector<ptrdiff_t> Staging::tap_offsets(size_t across) const {
  std::vector<ptrdiff_t> offsets(rows_.taps * across);
  for (size_t tap = 0; tap < offsets.size(); ++tap) {
    offsets[tap] = static_cast<ptrdiff_t>(tap / across * rows_.tap_step()) * row_pitch() +
                   static_cast<ptrdiff_t>(tap % across * columns_.tap_step()) * pixel_pitch();
  }
  return offsets;
}

void Staging::fill(std::byte* to, size_t pixels, size_t step, int32_t zero) const {
  const bool is_dense = static_cast<ptrdiff_t>(step) == pixel_pitch();
  const size_t length = form_.channels * (is_dense ? pixels : 1);
  for (size_t run = 0; run < (is_dense ? std::min<size_t>(pixels, 1) : pixels); ++run) {
    if (form_.element_bytes == 1) {
      std::fill_n(reinterpret_cast<uint8_t*>(to + run * step), length, static_cast<uint8_t>(zero));
    } else {
      std::fill_n(reinterpret_cast<int16_t*>(to + run * step), length, static_cast<int16_t>(zero));
    }
  }
}

void Staging::copy(const Image& x, ptrdiff_t first, Range rows, Range columns, int32_t zero,
                   std::byte* to) const {
  // A gathered axis is copied a tap at a time.
  struct Line {
    ptrdiff_t start;
    size_t step;
    size_t count;
    size_t spacing;
    Range valid;
  };
  const auto line = [](const Reach& reach, Range outputs, size_t tap) {
    Line made = {
        reach.origin + static_cast<ptrdiff_t>(outputs.first * reach.stride + tap * reach.dilation),
        1, reach.places(outputs.size()), 1};
    if (reach.gathers) {
      made = {made.start, reach.stride, outputs.size(), reach.taps};
    }
    made.valid = inside(made.start, made.step, made.count, reach.inputs);
    return made;
  };
  const auto offset = [](const Line& along, size_t index, ptrdiff_t step) {
    return (along.start + static_cast<ptrdiff_t>(index * along.step)) * step;
  };
  for (size_t row_tap = 0; row_tap < (rows_.gathers ? rows_.taps : 1); ++row_tap) {
    const Line down = line(rows_, rows, row_tap);
    for (size_t tap = 0; tap < (columns_.gathers ? columns_.taps : 1); ++tap) {
      const Line across = line(columns_, columns, tap);
      const size_t step = across.spacing * pixel_pitch();
      for (size_t index = 0; index < down.count; ++index) {
        std::byte* const row =
            to + (index * down.spacing + row_tap) * row_pitch_ + tap * pixel_pitch();
        const Range valid =
            index >= down.valid.first && index < down.valid.end ? across.valid : Range{0, 0};
        fill(row, valid.first, step, zero);
        if (valid.size() != 0) {
          copy_({x.tensor.data<uint8_t>() + (first + offset(down, index, x.row_step) +
                                             offset(across, valid.first, x.column_step)),
                 valid.size(), form_.channels, x.column_step * static_cast<ptrdiff_t>(across.step),
                 x.channel_step, flip_, row + valid.first * step, step});
        }
        fill(row + valid.end * step, across.count - valid.end, step, zero);
      }
    }
  }
}

}  // namespace idaten::lowering::integer_layers
