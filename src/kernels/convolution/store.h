// The end of every convolution kernel: a tile of sums goes through the epilogue into the image.
#pragma once

#include "kernels/convolution/hints.h"
#include "kernels/convolution/kernels.h"
#include "kernels/simd/math.h"

namespace idaten::kernels::IDATEN_ISA::convolution {

// The bits of the indices from `first` to `end`, of those from 0 to N.
template <ptrdiff_t N>
IDATEN_INLINE uint32_t bits_between(ptrdiff_t first, ptrdiff_t end) {
  const auto below = [](ptrdiff_t index) {
    return (1U << smaller(larger<ptrdiff_t>(index, 0), N)) - 1;
  };
  return below(end) & ~below(first);
}

// Whether a partial vector loads and stores as quickly as a whole one.
#ifdef __AVX512F__
inline constexpr bool has_masks = true;
#else
inline constexpr bool has_masks = false;
#endif

// With masks, these spare each vector a branch unless the count is known.
IDATEN_INLINE F32 load_channels(const float* from, size_t count) {
  return has_masks && !__builtin_constant_p(count) ? load_first(from, count)
                                                   : load_floats(from, count);
}

IDATEN_INLINE void store_channels(float* to, F32 values, size_t count) {
  has_masks && !__builtin_constant_p(count) ? store_first(to, values, count)
                                            : store_floats(to, values, count);
}

// Out of line, so that all tile shapes share one copy of the long functions.
void activate_all(const UnaryFunction& function, F32* values, size_t count);

// Pixels by vectors of channels.
template <size_t Pixels, size_t Vectors>
struct Tile {
  F32 sums[Pixels][Vectors];

  // Calls body(sum, pixel, vector).
  template <typename Body>
  IDATEN_INLINE void for_each(const Body& body) {
    IDATEN_UNROLL
    for (size_t pixel = 0; pixel < Pixels; ++pixel) {
      IDATEN_UNROLL
      for (size_t vector = 0; vector < Vectors; ++vector) {
        body(sums[pixel][vector], pixel, vector);
      }
    }
  }

  // The last vector has `tail` channels, here and below.
  IDATEN_INLINE void start(const float* bias, size_t channel, size_t tail) {
    F32 first[Vectors] = {};
    if (bias != nullptr) {
      repeat<Vectors>([&](size_t vector) {
        first[vector] = load_floats(bias + channel + vector * lanes, width(vector, tail));
      });
    }
    for_each([&](F32& sum, size_t /*pixel*/, size_t vector) { sum = first[vector]; });
  }

  // Stores the pixels whose bits are set in `wanted`, at the places that index_of(pixel) gives.
  template <typename IndexOf>
  IDATEN_INLINE void finish(const Destination& to, const IndexOf& index_of, uint32_t wanted,
                            size_t channel, size_t tail) {
    apply(to.epilogue.activation);
    if (const float* residual = to.residual) {
      const ptrdiff_t stride = to.residual_stride;
      repeat<Vectors>([&](size_t vector) {
        const size_t first = channel + vector * lanes;
        if (first >= to.residual_channels) {
          return;
        }
        const size_t count = width(vector, smaller(tail, to.residual_channels - first));
        repeat<Pixels>([&](size_t pixel) {
          if (wanted >> pixel & 1) {
            sums[pixel][vector] +=
                load_channels(residual + first + index_of(pixel) * stride, count);
          }
        });
      });
    }
    if (const float low = to.epilogue.low; low != -infinity) {
      for_each([&](F32& sum, size_t, size_t) { sum = at_least(broadcast(low), sum); });
    }
    if (const float high = to.epilogue.high; high != infinity) {
      for_each([&](F32& sum, size_t, size_t) { sum = at_most(broadcast(high), sum); });
    }
    apply_slopes(to.slopes, channel, tail);
    float* const out = to.out + channel;
    const ptrdiff_t stride = to.out_stride;
    repeat<Pixels>([&](size_t pixel) {
      if (wanted >> pixel & 1) {
        float* const place = opaque(out + index_of(pixel) * stride);
        repeat<Vectors>([&](size_t vector) {
          const size_t count = width(vector, tail);
          store_channels(place + vector * lanes, sums[pixel][vector], count);
        });
      }
    });
  }

  IDATEN_INLINE void apply_slopes(const float* slopes, size_t channel, size_t tail) {
    if (slopes != nullptr) {
      repeat<Vectors>([&](size_t vector) {
        const F32 slope = load_floats(slopes + channel + vector * lanes, width(vector, tail));
        repeat<Pixels>([&](size_t pixel) {
          F32& sum = sums[pixel][vector];
          sum = sum > 0.0F ? sum : sum * slope;
        });
      });
    }
  }

  IDATEN_INLINE void apply(const UnaryFunction& activation) {
    if (activation.kind == UnaryKind::HardSwish) {
      const F32 zero = in_register(F32{});
      const F32 one = in_register(broadcast(1.0F));
      for_each([&](F32& sum, size_t, size_t) {
        sum *= at_most(one, at_least(zero, polynomial(sum, 1.0F / 6, 0.5F)));
      });
    } else if (activation.kind != UnaryKind::Identity) {
      // A copy, because sums whose address is taken would not stay in registers.
      F32 copy[Pixels * Vectors];
      for_each(
          [&](F32& sum, size_t pixel, size_t vector) { copy[pixel * Vectors + vector] = sum; });
      activate_all(activation, copy, Pixels * Vectors);
      for_each(
          [&](F32& sum, size_t pixel, size_t vector) { sum = copy[pixel * Vectors + vector]; });
    }
  }

 private:
  static IDATEN_INLINE size_t width(size_t vector, size_t tail) {
    return vector + 1 == Vectors ? tail : lanes;
  }
};

}  // namespace idaten::kernels::IDATEN_ISA::convolution
