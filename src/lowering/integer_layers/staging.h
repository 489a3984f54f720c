// A task copies what its windows cover into its scratch: padded with the zero, and with the sign
// and width that the kernel reads. Borders then need no weights or offsets of their own.
#pragma once

#include "lowering/integer_layers/layer.h"

namespace idaten::lowering::integer_layers {

// An input whose axes may lie in any order.
struct Image {
  Tensor tensor;
  ptrdiff_t image_step;
  ptrdiff_t channel_step;
  ptrdiff_t row_step;
  ptrdiff_t column_step;

  // With its channels last, unless it has three.
  static Image of(const Layer& layer, Emission& steps);
};

// Along one axis, tap t of output o reads input origin + o * stride + t * dilation.
struct Reach {
  ptrdiff_t origin;
  size_t stride;
  size_t dilation;
  size_t taps;
  size_t inputs;
  // Whether the copy has a place for each tap of each output, and not for each input among them.
  bool gathers = false;

  static Reach of(const ir::PlacedAxis& axis) {
    return {static_cast<ptrdiff_t>(-axis.pad_before), axis.stride, axis.dilation, axis.size,
            axis.input};
  }

  size_t output_step() const { return gathers ? taps : stride; }
  size_t tap_step() const { return gathers ? 1 : dilation; }
  size_t places(size_t outputs) const {
    return (outputs - 1) * output_step() + (taps - 1) * tap_step() + 1;
  }
};

inline size_t most_rows(const Tiling& tiling) {
  return divide_up(tiling.extents.rows, tiling.parts.rows);
}

inline size_t most_columns(const Tiling& tiling) {
  return divide_up(tiling.extents.columns, tiling.parts.columns);
}

// The first line of a worker's scratch says what the rest holds, which its next task may want too.
// Returns whether the key is new, and notes it.
bool takes_new(std::byte* scratch, const std::array<size_t, 4>& key);

class Staging {
 public:
  struct Form {
    size_t channels;
    size_t element_bytes;
    bool is_signed;
    bool joins_taps;  // Whether the taps of a row of the window must be neighbours.
  };

  // For the tiling's blocks.
  Staging(const Layer& layer, const Emission& steps, const Form& form, const Reach& rows,
          const Reach& columns, const Tiling& tiling);

  const Reach& columns() const { return columns_; }
  bool changes_codes() const { return flip_ != 0 || form_.element_bytes != 1; }
  // These are in bytes. Kernels may read a little beyond the last pixel.
  ptrdiff_t pixel_pitch() const {
    return static_cast<ptrdiff_t>(form_.channels * form_.element_bytes);
  }
  ptrdiff_t row_pitch() const { return static_cast<ptrdiff_t>(row_pitch_); }
  size_t bytes() const { return bytes_; }
  void set_input_steps(kernels::PixelGrid& grid) const {
    grid.rows.input_step = static_cast<ptrdiff_t>(rows_.output_step()) * row_pitch();
    grid.columns.input_step = static_cast<ptrdiff_t>(columns_.output_step()) * pixel_pitch();
  }

  // Of the first `across` taps of each row of the window.
  std::vector<ptrdiff_t> tap_offsets(size_t across) const;

  // `first` is the offset in x of the image's first channel.
  void copy(const Image& x, ptrdiff_t first, Range rows, Range columns, int32_t zero,
            std::byte* to) const;

 private:
  void fill(std::byte* to, size_t pixels, size_t step, int32_t zero) const;

  Form form_;
  Reach rows_;
  Reach columns_;
  uint8_t flip_;
  void (*copy_)(const kernels::CodeCopy&);
  size_t row_pitch_;
  size_t bytes_;
};

}  // namespace idaten::lowering::integer_layers
