// What the register tile needs to multiply and add in f16.
#pragma once

#include "kernels/convolution/entries.h"
#include "kernels/convolution/store.h"
#include "kernels/simd/half_arithmetic.h"

#ifdef IDATEN_HALF_ARITHMETIC
namespace idaten::kernels::IDATEN_ISA::convolution {

// As FactorRun.
template <size_t Count>
class HalfFactors {
 public:
  IDATEN_INLINE void take(const uint16_t* from) {
    factors_ = Count == 1 ? broadcast_half(from) : load_halves(from);
  }
  IDATEN_INLINE void add_product(size_t index, F16 values, F16& sums, bool /*in_place*/) const {
    sums = multiply_add_half_lane(factors_, index, values, sums);
  }

 private:
  F16 factors_;
};

// As Tile, which it becomes for the bias and the epilogue.
template <size_t Pixels, size_t Vectors>
class HalfTile {
 public:
  template <typename Body>
  IDATEN_INLINE void for_each(const Body& body) {
    for_each_pair<Pixels, Vectors>(
        [&](size_t pixel, size_t vector) { body(sums_[pixel][vector], pixel, vector); });
  }

  IDATEN_INLINE void start(const float* bias, size_t /*channel*/, size_t /*tail*/) {
    bias_ = bias;
    for_each([](F16& sum, size_t, size_t) { sum = F16{}; });
  }

  template <typename IndexOf>
  IDATEN_INLINE void finish(const Destination& to, const IndexOf& index_of, uint32_t wanted,
                            size_t channel, size_t tail) {
    uint16_t copy[Pixels][Vectors * half_lanes];
    for_each([&](F16& sum, size_t pixel, size_t vector) {
      store_halves(copy[pixel] + vector * half_lanes, sum);
    });
    const size_t channels = (Vectors - 1) * half_lanes + tail;
#pragma GCC unroll 1
    for (size_t first = 0; first < channels; first += lanes) {
      const size_t count = smaller(lanes, channels - first);
      Tile<Pixels, 1> wide;
      wide.start(bias_, channel + first, count);
      wide.for_each([&](F32& sum, size_t pixel, size_t) { sum += load_f16(copy[pixel] + first); });
      wide.finish(to, index_of, wanted, channel + first, count);
    }
  }

 private:
  F16 sums_[Pixels][Vectors];
  const float* bias_;
};

struct Halves {
  using Vector = F16;
  template <size_t Count>
  using Factors = HalfFactors<Count>;
  template <size_t Pixels, size_t Vectors>
  using Sums = HalfTile<Pixels, Vectors>;

  static constexpr size_t width = half_lanes;
  static constexpr size_t factor_run = half_factor_lanes;
  static constexpr size_t most_vectors = half_panel_vectors;
  template <size_t Vectors>
  static constexpr size_t tallest = tallest_tile<Vectors>;

  static IDATEN_INLINE F16 load_vector(const uint16_t* from) { return load_halves(from); }
};

}  // namespace idaten::kernels::IDATEN_ISA::convolution
#endif
