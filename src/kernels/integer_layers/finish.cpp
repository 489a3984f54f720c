// The epilogues of integer layers, for sums that have left their registers.
#include "kernels/integer_layers/epilogue.h"

namespace idaten::kernels::IDATEN_ISA::integer_layers {
namespace {

[[gnu::noinline]] void activate_all(const Requantisation& rule, I32* values, size_t count) {
  const float gain = rule.activation_gain;
  const auto apply = [=](const UnaryFunction known) __attribute__((always_inline)) {
    for (size_t index = 0; index < count; ++index) {
      values[index] = bits_as<I32>(activate(known, bits_as<F32>(values[index])) * gain);
    }
  };
  // With the kind known, its constants stay in registers.
  if (rule.activation.kind == UnaryKind::HardSwish) {
    apply({UnaryKind::HardSwish});
  } else if (rule.activation.kind == UnaryKind::Gelu) {
    apply({UnaryKind::Gelu});
  } else {
    apply(rule.activation);
  }
}

// Calls body(vector, count) for the vectors that have any of the channels.
template <size_t Vectors, typename Body>
IDATEN_INLINE void for_each_part(size_t channels, const Body& body) {
  if (channels == Vectors * lanes) {
    repeat<Vectors>([&](size_t vector) { body(vector, lanes); });
    return;
  }
  repeat<Vectors>([&](size_t vector) {
    if (vector * lanes < channels) {
      body(vector, smaller(channels - vector * lanes, lanes));
    }
  });
}

template <size_t Vectors>
IDATEN_INLINE void remove_pixel_zeros(const IntegerDestination& to, const Sums& sums) {
  for (size_t pixel = 0; pixel < sums.pixels; ++pixel) {
    const int32_t zero = to.pixel_zeros[sums.outputs[pixel]] ^ to.zero_flip;
    repeat<Vectors>([&](size_t vector) {
      I32& sum = sums.values[pixel * Vectors + vector];
      sum = less_product(sum, load<I32>(sums.weight_sums + vector * vector_bytes), zero);
    });
  }
}

template <size_t Vectors>
class Finisher {
 public:
  // Copies, which no store can alias, stay in registers.
  IDATEN_INLINE Finisher(const IntegerDestination& to, const Sums& sums)
      : to_(to), rule_(*to.rule), sums_(sums), narrower_(rule_) {
    repeat<Vectors>([&](size_t vector) {
      scales_[vector] = load<F32>(to.scales + sums.first_channel + vector * lanes);
    });
  }

  IDATEN_INLINE void scale(size_t pixel, F32 (&values)[Vectors]) const {
    const I32* const from = sums_.values + pixel * Vectors;
    if (to_.pixel_scales != nullptr) {
      const float factor = to_.pixel_scales[sums_.outputs[pixel] * to_.scale_step];
      repeat<Vectors>([&](size_t vector) {
        values[vector] = to_float(from[vector]) * (scales_[vector] * factor);
      });
    } else {
      repeat<Vectors>(
          [&](size_t vector) { values[vector] = to_float(from[vector]) * scales_[vector]; });
    }
    if (to_.biases != nullptr) {
      repeat<Vectors>([&](size_t vector) {
        values[vector] += load<F32>(to_.biases + sums_.first_channel + vector * lanes);
      });
    }
  }

  IDATEN_INLINE void add_residual(size_t pixel, F32 (&values)[Vectors]) const {
    const std::byte* const from = to_.residual + sums_.outputs[pixel] * to_.residual_stride;
    F32 residuals[Vectors] = {};
    if (rule_.residual == DType::F32) {
      for_each_part<Vectors>(sums_.channels, [&](size_t vector, size_t count) {
        residuals[vector] = load_floats(
            reinterpret_cast<const float*>(from) + sums_.first_channel + vector * lanes, count);
      });
    } else {
      load_codes(from + sums_.first_channel, sums_.channels, residuals,
                 rule_.residual == DType::I8);
    }
    const Adder adder(rule_);
    repeat<Vectors>(
        [&](size_t vector) { values[vector] = adder.sum(values[vector], residuals[vector]); });
  }

  IDATEN_INLINE void store_results(size_t pixel, const F32 (&values)[Vectors]) const {
    std::byte* const out = to_.out + sums_.outputs[pixel] * to_.out_stride;
    if (rule_.result == DType::F32) {
      for_each_part<Vectors>(sums_.channels, [&](size_t vector, size_t count) {
        store_floats(reinterpret_cast<float*>(out) + sums_.first_channel + vector * lanes,
                     clamp(values[vector], rule_.low, rule_.high), count);
      });
      return;
    }
    I32 codes[Vectors];
    repeat<Vectors>([&](size_t vector) {
      codes[vector] = nearest(at_most(broadcast(0x1p15F), values[vector]));
    });
    store_bytes(out + sums_.first_channel, narrower_.from_channel_order(codes), sums_.channels);
  }

 private:
  const IntegerDestination to_;
  const Requantisation rule_;
  const Sums sums_;
  const Narrower narrower_;
  F32 scales_[Vectors];
};

template <size_t Vectors>
[[gnu::noinline, gnu::flatten]] void finish_any(const IntegerDestination& to, const Sums& sums) {
  const size_t pixels = sums.pixels;
  I32* const buffer = sums.values;
  if (to.pixel_zeros != nullptr) {
    remove_pixel_zeros<Vectors>(to, sums);
  }
  if (to.rule->result == DType::I32) {
    for (size_t pixel = 0; pixel < pixels; ++pixel) {
      std::byte* const out = to.out + sums.outputs[pixel] * to.out_stride;
      for_each_part<Vectors>(sums.channels, [&](size_t vector, size_t count) {
        store_bytes(out + (sums.first_channel + vector * lanes) * sizeof(int32_t),
                    bits_as<U8>(buffer[pixel * Vectors + vector]), count * sizeof(int32_t));
      });
    }
    return;
  }
  const Finisher<Vectors> finisher(to, sums);
  const bool activates = to.rule->activation.kind != UnaryKind::Identity;
  const bool has_residual = to.residual != nullptr;
  F32 values[Vectors];
  if (activates) {
    for (size_t pixel = 0; pixel < pixels; ++pixel) {
      finisher.scale(pixel, values);
      repeat<Vectors>(
          [&](size_t vector) { buffer[pixel * Vectors + vector] = bits_as<I32>(values[vector]); });
    }
    activate_all(*to.rule, buffer, pixels * Vectors);
  }
  for (size_t pixel = 0; pixel < pixels; ++pixel) {
    if (activates) {
      repeat<Vectors>(
          [&](size_t vector) { values[vector] = bits_as<F32>(buffer[pixel * Vectors + vector]); });
    } else {
      finisher.scale(pixel, values);
    }
    if (has_residual) {
      finisher.add_residual(pixel, values);
    }
    finisher.store_results(pixel, values);
  }
}

// The two epilogues of most layers, in loops without branches.
template <size_t Vectors, bool AddsCodes>
[[gnu::noinline, gnu::flatten]] void finish_codes(const IntegerDestination& to, const Sums& from) {
  const Sums sums = from;
  const Rounder rounder(*to.rule);
  F32 scales[Vectors];
  repeat<Vectors>([&](size_t vector) {
    scales[vector] = load<F32>(to.scales + sums.first_channel + vector * lanes);
  });
  std::byte* const out = to.out + sums.first_channel;
  const std::byte* const residual = AddsCodes ? to.residual + sums.first_channel : nullptr;
  const ptrdiff_t out_stride = to.out_stride;
  const ptrdiff_t residual_stride = to.residual_stride;
  for (size_t pixel = 0; pixel < sums.pixels; ++pixel) {
    const size_t output = sums.outputs[pixel];
    F32 values[Vectors];
    repeat<Vectors>(
        [&](size_t vector) { values[vector] = to_float(sums.values[pixel * Vectors + vector]); });
    const U8 codes = rounder.codes<AddsCodes ? Quick::AddsCodes : Quick::Clamps>(
        values, scales, AddsCodes ? residual + output * residual_stride : nullptr, sums.channels);
    store_bytes<Vectors * lanes>(out + output * out_stride, codes, sums.channels);
  }
}

// Whether a layer is like those of a dynamically quantised transformer.
IDATEN_INLINE bool has_plain_floats(const IntegerDestination& to) {
  const Requantisation& rule = *to.rule;
  return rule.result == DType::F32 && rule.residual == DType::F32 && to.pixel_scales != nullptr &&
         to.biases != nullptr &&
         (rule.activation.kind == UnaryKind::Identity ||
          (rule.activation.kind == UnaryKind::Gelu && to.residual == nullptr));
}

// The arithmetic of finish_any for such a layer's whole panel, in one pass.
template <bool HasGelu>
[[gnu::noinline, gnu::flatten]] void finish_floats(const IntegerDestination& to, const Sums& sums) {
  const Requantisation& rule = *to.rule;
  const Adder adder(rule);
  const float low = rule.low;
  const float high = rule.high;
  const size_t first = sums.first_channel;
  const float* const scales = to.scales + first;
  const float* const biases = to.biases + first;
  const std::byte* const weight_sums = sums.weight_sums;
  for (size_t pixel = 0; pixel < sums.pixels; ++pixel) {
    const size_t output = sums.outputs[pixel];
    const int32_t zero = to.pixel_zeros != nullptr ? to.pixel_zeros[output] ^ to.zero_flip : 0;
    const float factor = to.pixel_scales[output * to.scale_step];
    F32 values[panel_vectors];
    repeat<panel_vectors>([&](size_t vector) {
      const I32 sum = less_product(sums.values[pixel * panel_vectors + vector],
                                   load<I32>(weight_sums + vector * vector_bytes), zero);
      const F32 value = to_float(sum) * (load<F32>(scales + vector * lanes) * factor) +
                        load<F32>(biases + vector * lanes);
      values[vector] = HasGelu ? gelu(value) : value;
    });
    if (!HasGelu && to.residual != nullptr) {
      const std::byte* const residual =
          to.residual + output * to.residual_stride + first * sizeof(float);
      repeat<panel_vectors>([&](size_t vector) {
        values[vector] = adder.sum(values[vector], load<F32>(residual + vector * vector_bytes));
      });
    }
    std::byte* const out = to.out + output * to.out_stride + first * sizeof(float);
    repeat<panel_vectors>([&](size_t vector) {
      store(out + vector * vector_bytes, clamp(values[vector], low, high));
    });
  }
}

}  // namespace

template <size_t Vectors>
void finish(const IntegerDestination& to, const Sums& sums) {
  if (to.rule->only_rounds) {
    finish_codes<Vectors, false>(to, sums);
  } else if (to.rule->only_adds_codes) {
    finish_codes<Vectors, true>(to, sums);
  } else if (Vectors == panel_vectors && sums.channels == Vectors * lanes && has_plain_floats(to)) {
    const bool has_gelu = to.rule->activation.kind == UnaryKind::Gelu;
    (has_gelu ? finish_floats<true> : finish_floats<false>)(to, sums);
  } else {
    finish_any<Vectors>(to, sums);
  }
}

template void finish<1>(const IntegerDestination&, const Sums&);
template void finish<2>(const IntegerDestination&, const Sums&);
template void finish<4>(const IntegerDestination&, const Sums&);

}  // namespace idaten::kernels::IDATEN_ISA::integer_layers
