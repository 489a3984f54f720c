// Depthwise layers. Interleaving a few taps gives each channel a lane, so that the dot product
// serves here too, and packing the results undoes the order in which that leaves the channels.
#include "kernels/integer_layers/entries.h"

namespace idaten::kernels::IDATEN_ISA::integer_layers {
namespace {

constexpr size_t header_bytes = vector_bytes * channel_header_bytes;
constexpr size_t step_bytes = 4 * vector_bytes;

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
    if constexpr (holds_weights) {
      repeat<4 * steps>(
          [&](size_t index) { weights_[index] = held(load<I32>(packed_ + index * vector_bytes)); });
    }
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
  static constexpr bool holds_weights = Taps != 0 && 4 * steps + 20 <= vector_registers;

  template <typename AddressOf>
  IDATEN_INLINE void add_step(size_t step, I32 (&sums)[4], const AddressOf& address_of) const {
    U8 rows[Dot::depth];
    repeat<Dot::depth>(
        [&](size_t row) { rows[row] = load<U8>(address_of(step * Dot::depth + row)); });
    I32 x[4];
    interleave(rows, x);
    repeat<4>([&](size_t vector) {
      const size_t index = 4 * step + vector;
      sums[vector] =
          Dot::add(sums[vector], x[vector],
                   holds_weights ? weights_[index] : load<I32>(packed_ + index * vector_bytes));
    });
  }

  const ptrdiff_t* offsets_;
  size_t taps_;
  const std::byte* packed_;
  I32 start_[4];
  ptrdiff_t known_offsets_[larger<size_t>(Taps, 1)];
  I32 weights_[holds_weights ? 4 * steps : 1];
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

}  // namespace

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
      round_to_codes<Dot, most_pixels == 2 ? 0 : 9>(layer, grid, channel, packed);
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
