// What becomes of an integer layer's sums.
#pragma once

#include "kernels/convolution/hints.h"
#include "kernels/integer_layers/entries.h"
#include "kernels/simd/math.h"

namespace idaten::kernels::IDATEN_ISA::integer_layers {

// Sums that have left their registers: some pixels of up to four vectors of channels.
struct Sums {
  I32* values;            // [pixel][vector], which finishing overwrites.
  const size_t* outputs;  // Each pixel's index.
  size_t pixels;
  size_t first_channel;
  size_t channels;
  const std::byte* weight_sums;  // Of these channels.
};

// Any epilogue. It is out of line, so that all kernels share one copy.
template <size_t Vectors>
void finish(const IntegerDestination& to, const Sums& sums);

// Memory for results was often last used by another core.
IDATEN_INLINE void claim(const std::byte* address) {
  convolution::prefetch_for_store(reinterpret_cast<const float*>(address));
}

// What the sums of a vector of channels start from.
IDATEN_INLINE I32 starting_sums(const IntegerDestination& to, size_t channel,
                                const std::byte* weight_sums) {
  return less_product(load<I32>(to.offsets + channel), load<I32>(weight_sums), to.x_zero);
}

// For a layer that only rounds. Its scales are below 1, so nothing overflows.
IDATEN_INLINE I32 rescaled(I32 sums, F32 scales) {
  return nearest(to_float(sums) * scales);
}

template <size_t Vectors>
IDATEN_INLINE void load_codes(const std::byte* from, size_t channels, F32 (&values)[Vectors],
                              bool is_signed) {
  U8 partial;
  if (__builtin_expect(channels != Vectors * lanes, 0)) {
    partial = load_bytes(from, channels);
    from = reinterpret_cast<const std::byte*>(&partial);
  }
  const int32_t mask = is_signed ? -1 : UINT8_MAX;
  repeat<Vectors>(
      [&](size_t vector) { values[vector] = to_float(load_i8(from + vector * lanes) & mask); });
}

// Adds a residual to scaled sums.
class Adder {
 public:
  IDATEN_INLINE explicit Adder(const Requantisation& rule)
      : low_(broadcast(rule.addend_low)),
        high_(broadcast(rule.addend_high)),
        shift_(broadcast(rule.rounds_addend ? rounding_shift : 0)),
        gain_(broadcast(rule.addend_gain)),
        residual_gain_(broadcast(rule.residual_gain)),
        offset_(broadcast(rule.residual_offset)) {}

  IDATEN_INLINE F32 sum(F32 values, F32 residuals) const {
    const F32 addends = at_most(high_, at_least(low_, values)) + shift_ - shift_;
    return multiply_add(addends, gain_, multiply_add(residuals, residual_gain_, offset_));
  }

 private:
  F32 low_;
  F32 high_;
  F32 shift_;
  F32 gain_;
  F32 residual_gain_;
  F32 offset_;
};

// The epilogues of most layers. A ReLU is usually part of the codes' range, and needs no clamp.
enum class Quick { Saturates, Clamps, AddsCodes };

// They take a pixel at a time. The residual is read only if it is added.
struct Rounder {
  IDATEN_INLINE explicit Rounder(const Requantisation& rule)
      : narrower(rule), adder(rule), residual_is_signed(rule.residual == DType::I8) {}

  template <Quick Kind, size_t Vectors>
  IDATEN_INLINE U8 codes(const F32 (&sums)[Vectors], const F32* scales, const std::byte* residual,
                         size_t channels) const {
    constexpr bool adds_codes = Kind == Quick::AddsCodes;
    F32 residuals[Vectors] = {};
    if constexpr (adds_codes) {
      load_codes(residual, channels, residuals, residual_is_signed);
    }
    I32 rounded[Vectors];
    repeat<Vectors>([&](size_t vector) {
      const F32 value = sums[vector] * scales[vector];
      rounded[vector] = nearest(adds_codes ? adder.sum(value, residuals[vector]) : value);
    });
    return narrower.from_channel_order < Kind != Quick::Saturates > (rounded);
  }

  Narrower narrower;
  Adder adder;
  bool residual_is_signed;
};

}  // namespace idaten::kernels::IDATEN_ISA::integer_layers
