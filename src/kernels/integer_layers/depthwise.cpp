// Depthwise layers. Interleaving a few taps gives each channel a lane, so that the dot product
// serves here too, and packing the results undoes the order in which that leaves the channels.
#include "kernels/integer_layers/epilogue.h"

namespace idaten::kernels::IDATEN_ISA::integer_layers {
namespace {

constexpr size_t header_bytes = vector_bytes * channel_header_bytes;
constexpr size_t step_bytes = 4 * vector_bytes;

// A 3x3 window is unrolled, unless it would have slid.
template <typename Dot>
constexpr size_t unrolled_taps = has_slide && Dot::depth == 4 ? 0 : 9;

// A vector of bytes' channels. Taps is 0 where their number is not known.
template <typename Dot, size_t Taps>
class Window {
 public:
  IDATEN_INLINE Window(const IntegerDepthwise& layer, size_t channel, const std::byte* packed)
      : offsets_(layer.tap_offsets), taps_(layer.taps), packed_(packed + header_bytes) {
    repeat<4>([&](size_t vector) {
      start_[vector] = starting_sums(layer.destination, channel + vector * lanes,
                                     packed + vector * vector_bytes);
    });
    to_block_order(start_);
    repeat<Taps>([&](size_t tap) { known_offsets_[tap] = offsets_[tap]; });
  }

  IDATEN_INLINE void sum(const std::byte* input, I32 (&sums)[4]) const {
    repeat<4>([&](size_t vector) { sums[vector] = start_[vector]; });
    if constexpr (Taps != 0) {
      repeat<steps>([&](size_t step) {
        add_step(step, sums,
                 [&](size_t tap) { return input + known_offsets_[smaller(tap, Taps - 1)]; });
      });
    } else {
      for (size_t step = 0; step * Dot::depth < taps_; ++step) {
        add_step(step, sums, [&](size_t tap) { return input + offsets_[tap]; });
      }
    }
  }

 private:
  static constexpr size_t steps = pieces(Taps, Dot::depth);

  template <typename AddressOf>
  IDATEN_INLINE void add_step(size_t step, I32 (&sums)[4], const AddressOf& address_of) const {
    U8 rows[Dot::depth];
    repeat<Dot::depth>(
        [&](size_t row) { rows[row] = load<U8>(address_of(step * Dot::depth + row)); });
    I32 x[4];
    interleave(rows, x);
    repeat<4>([&](size_t vector) {
      const size_t index = 4 * step + vector;
      sums[vector] = Dot::add(sums[vector], x[vector], load<I32>(packed_ + index * vector_bytes));
    });
  }

  const ptrdiff_t* offsets_;
  size_t taps_;
  const std::byte* packed_;
  I32 start_[4];
  ptrdiff_t known_offsets_[larger<size_t>(Taps, 1)];
};

// Calls body(input, output) for each pixel.
template <typename Body>
IDATEN_INLINE void for_each_pixel(const std::byte* input, const PixelGrid grid, const Body& body) {
  for (size_t row = 0; row < grid.rows.count; ++row) {
    const std::byte* from = input + static_cast<ptrdiff_t>(row) * grid.rows.input_step;
    size_t output = row * grid.rows.output_step;
    for (size_t left = grid.columns.count; left != 0; --left) {
      body(opaque(from), output);
      from += grid.columns.input_step;
      output += grid.columns.output_step;
    }
  }
}

template <typename Dot, size_t Taps>
[[gnu::noinline, gnu::flatten]] void round_to_codes(const IntegerDepthwise& layer,
                                                    const PixelGrid& grid, size_t channel,
                                                    const std::byte* packed) {
  const IntegerDestination& to = layer.destination;
  const Window<Dot, Taps> window(layer, channel, packed);
  const Narrower narrower(*to.rule);
  F32 scales[4];
  repeat<4>(
      [&](size_t vector) { scales[vector] = load<F32>(to.scales + channel + vector * lanes); });
  to_block_order(scales);
  const size_t count = smaller(layer.channels - channel, vector_bytes);
  std::byte* const out = to.out + channel;
  const ptrdiff_t stride = to.out_stride;
  for_each_pixel(layer.input + channel, grid, [&](const std::byte* input, size_t output) {
    I32 sums[4];
    window.sum(input, sums);
    repeat<4>([&](size_t vector) { sums[vector] = rescaled(sums[vector], scales[vector]); });
    store_bytes(out + output * stride, narrower.from_block_order(sums), count);
  });
}

template <typename Dot>
[[gnu::noinline, gnu::flatten]] void hand_over(const IntegerDepthwise& layer, const PixelGrid& grid,
                                               size_t channel, const std::byte* packed) {
  constexpr size_t batch = 16;
  const Window<Dot, 0> window(layer, channel, packed);
  I32 values[4 * batch];
  size_t outputs[batch];
  size_t pixels = 0;
  const auto flush = [&] {
    finish<4>(layer.destination, {values, outputs, pixels, channel,
                                  smaller(layer.channels - channel, vector_bytes), packed});
    pixels = 0;
  };
  for_each_pixel(layer.input + channel, grid, [&](const std::byte* input, size_t output) {
    I32 sums[4];
    window.sum(input, sums);
    to_channel_order(sums);
    repeat<4>([&](size_t vector) { values[4 * pixels + vector] = sums[vector]; });
    outputs[pixels] = output;
    if (++pixels == batch) {
      flush();
    }
  });
  flush();
}

// Goes down the columns. Each row's three taps are interleaved once, for all the outputs that read
// them.
template <typename Dot, size_t Stride, bool Flips>
class Slider {
 public:
  IDATEN_INLINE Slider(const IntegerSlide& layer, size_t channel, const std::byte* packed)
      : narrower_(*layer.destination.rule),
        padding_(U8{} + static_cast<uint8_t>(layer.destination.x_zero ^ layer.flip)),
        count_(smaller(layer.channels - channel, vector_bytes)) {
    const IntegerDestination& to = layer.destination;
    repeat<4>([&](size_t vector) {
      start_[vector] = starting_sums(to, channel + vector * lanes, packed + vector * vector_bytes);
      scales_[vector] = load<F32>(to.scales + channel + vector * lanes);
    });
    to_block_order(start_);
    to_block_order(scales_);
    for_each_pair<3, 4>([&](size_t row, size_t vector) {
      weights_[row][vector] =
          held(load<I32>(packed + header_bytes + row * step_bytes + vector * vector_bytes));
    });
  }

  // Only the taps whose bits are set in `inside` lie within the image.
  template <bool IsInside>
  IDATEN_INLINE void run(const IntegerSlide::Axis rows, const std::byte* top, ptrdiff_t tap_step,
                         unsigned inside, std::byte* out, ptrdiff_t out_step,
                         ptrdiff_t ahead) const {
    ptrdiff_t row = rows.first;
    I32 x[4];
    const auto next_row = [&] {
      U8 taps[3] = {padding_, padding_, padding_};
      if (__builtin_expect(static_cast<size_t>(row) < rows.inputs, 1)) {
        const std::byte* const from = top + row * rows.input_step;
        repeat<3>([&](size_t tap) {
          if (IsInside || (inside >> tap & 1) != 0) {
            taps[tap] = load_bytes(from + static_cast<ptrdiff_t>(tap) * tap_step, count_);
          }
        });
        __builtin_prefetch(from + 6 * tap_step);
      }
      ++row;
      if constexpr (Flips) {
        repeat<3>([&](size_t tap) { taps[tap] ^= 0x80; });
      }
      interleave({taps[0], taps[1], taps[2], taps[2]}, x);
    };
    const auto add = [&](I32(&to)[4], const I32(&from)[4], size_t tap_row) {
      repeat<4>([&](size_t vector) {
        to[vector] = Dot::add(from[vector], x[vector], weights_[tap_row][vector]);
      });
    };
    // The outputs that have had one row and two.
    I32 one[4];
    I32 two[4];
    next_row();
    add(one, start_, 0);
    if constexpr (Stride == 1) {
      next_row();
      add(two, one, 1);
      add(one, start_, 0);
    }
    for (size_t left = rows.outputs; left != 0; --left, out += out_step) {
      if constexpr (Stride == 2) {
        next_row();
        add(two, one, 1);
      }
      next_row();
      claim(out + ahead);
      I32 sums[4];
      add(sums, two, 2);
      repeat<4>([&](size_t vector) { sums[vector] = rescaled(sums[vector], scales_[vector]); });
      store_bytes(out, narrower_.from_block_order(sums), count_);
      if constexpr (Stride == 1) {
        add(two, one, 1);
      }
      add(one, start_, 0);
    }
  }

 private:
  I32 weights_[3][4];
  I32 start_[4];
  F32 scales_[4];
  Narrower narrower_;
  U8 padding_;
  size_t count_;
};

template <typename Dot, size_t Stride, bool Flips>
[[gnu::noinline, gnu::flatten]] void slide_channels(const IntegerSlide& layer) {
  const IntegerSlide::Axis& columns = layer.columns;
  const IntegerDestination& to = layer.destination;
  const std::byte* packed = layer.weights;
  for (size_t channel = 0; channel < layer.channels; channel += vector_bytes) {
    const Slider<Dot, Stride, Flips> slider(layer, channel, packed);
    packed += header_bytes + 3 * step_bytes;
    for (size_t output = 0; output < columns.outputs; ++output) {
      const ptrdiff_t column = columns.first + static_cast<ptrdiff_t>(output * columns.stride);
      unsigned inside = 0;
      repeat<3>([&](size_t tap) { inside |= unsigned{column + tap < columns.inputs} << tap; });
      const std::byte* const top = layer.input + column * columns.input_step + channel;
      std::byte* const out = to.out + output * columns.output_step * to.out_stride + channel;
      const ptrdiff_t out_step = layer.rows.output_step * to.out_stride;
      const ptrdiff_t ahead =
          smaller<size_t>(columns.outputs - 1 - output, 2) * columns.output_step * to.out_stride;
      if (inside == 7) {
        slider.template run<true>(layer.rows, top, columns.input_step, inside, out, out_step,
                                  ahead);
      } else {
        slider.template run<false>(layer.rows, top, columns.input_step, inside, out, out_step,
                                   ahead);
      }
    }
  }
}

template <typename Dot>
void slide_with(const IntegerSlide& layer) {
  if constexpr (has_slide && Dot::depth == 4) {
    with_count<2>(layer.rows.stride, [&](auto stride) {
      (layer.flip != 0 ? slide_channels<Dot, stride.value, true>
                       : slide_channels<Dot, stride.value, false>)(layer);
    });
  }
}

}  // namespace

void slide(const IntegerSlide& layer) {
  slide_with<DepthwiseDot>(layer);
}

template <typename Dot>
void Depthwise<Dot>::pack(const int16_t* weights, size_t taps, std::byte* packed) {
  constexpr size_t weight_bytes = 4 / Dot::depth;
  for (size_t channel = 0; channel < vector_bytes; ++channel) {
    // In block order.
    std::byte* const lane = packed + header_bytes + channel / 4 % 4 * vector_bytes +
                            channel / block_bytes * block_bytes + channel % 4 * 4;
    int32_t sum = 0;
    for (size_t tap = 0; tap < taps; ++tap) {
      const int16_t weight = weights[tap * vector_bytes + channel];
      __builtin_memcpy(lane + tap / Dot::depth * step_bytes + tap % Dot::depth * weight_bytes,
                       &weight, weight_bytes);
      sum += weight;
    }
    store(packed + channel * sizeof(sum), sum);
  }
}

template <typename Dot>
void Depthwise<Dot>::run(const IntegerDepthwise& layer, const PixelGrid& grid) {
  const std::byte* packed = layer.weights;
  for (size_t channel = 0; channel < layer.channels; channel += vector_bytes) {
    if (!layer.destination.rule->only_rounds) {
      hand_over<Dot>(layer, grid, channel, packed);
    } else if (layer.taps == 9) {
      round_to_codes<Dot, unrolled_taps<Dot>>(layer, grid, channel, packed);
    } else {
      round_to_codes<Dot, 0>(layer, grid, channel, packed);
    }
    packed += header_bytes + pieces(layer.taps, Dot::depth) * step_bytes;
  }
}

template struct Depthwise<PairDot>;
#ifdef IDATEN_QUAD_DOT
template struct Depthwise<QuadDot>;
#endif

}  // namespace idaten::kernels::IDATEN_ISA::integer_layers
