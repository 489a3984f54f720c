#include "quant/codec.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "base/half.h"
#include "quant/blocks.h"

namespace idaten::quant {
namespace {

static_assert(std::endian::native == std::endian::little, "stored formats are little-endian");

// Every loop below has a fixed length and no dependence between its turns, so it vectorises
// without the compiler's being allowed to reorder float arithmetic.
template <size_t Count>
using Floats = std::array<float, Count>;

constexpr float largest_f16 = 65504.0F;

// NaN becomes zero and the rest at most 2^30, which no block reaches, so later steps stay finite.
float tame(float value) {
  const float number = std::isnan(value) ? 0.0F : value;
  return std::min(std::max(number, -0x1p30F), 0x1p30F);
}

template <size_t Count>
Floats<Count> load_tamed(const float* values) {
  Floats<Count> tamed;
  for (size_t i = 0; i < Count; ++i) {
    tamed[i] = tame(values[i]);
  }
  return tamed;
}

// Reduces by halves, because a running minimum or maximum of floats does not vectorise.
template <size_t Count, typename Combine>
float reduce(const Floats<Count>& values, Combine combine) {
  if constexpr (Count == 1) {
    return values[0];
  } else {
    Floats<Count / 2> half;
    for (size_t i = 0; i < Count / 2; ++i) {
      half[i] = combine(values[i], values[i + Count / 2]);
    }
    return reduce(half, combine);
  }
}

constexpr auto lower = [](float a, float b) { return std::min(a, b); };
constexpr auto higher = [](float a, float b) { return std::max(a, b); };
constexpr auto farther_from_zero = [](float a, float b) {
  return std::abs(b) > std::abs(a) ? b : a;
};

// The integer in [low, high] that is nearest to `value`. Floats near 1.5 * 2^23 are one apart.
float nearest(float value, float low, float high) {
  return (std::min(std::max(value, low), high) + 0x1.8p23F) - 0x1.8p23F;
}

float reciprocal(float scale) {
  return scale == 0 ? 0 : 1 / scale;
}

uint16_t to_finite_f16(float value) {
  return float_to_f16(std::clamp(value, -largest_f16, largest_f16));
}

// Codes are chosen against the scale as it is stored, after its rounding to f16.
Floats<32> choose_codes(const Floats<32>& values, uint16_t scale, float origin, float low,
                        float high) {
  const float inverse = reciprocal(f16_to_float(scale));
  Floats<32> codes;
  for (size_t i = 0; i < 32; ++i) {
    codes[i] = nearest((values[i] - origin) * inverse, low, high);
  }
  return codes;
}

void pack_nibbles(const Floats<32>& codes, float bias, std::span<uint8_t, 16> bytes) {
  for (size_t i = 0; i < 16; ++i) {
    bytes[i] = static_cast<uint8_t>((codes[i] + bias) + (codes[i + 16] + bias) * 16);
  }
}

template <typename Value>
void unpack_nibbles(std::span<const uint8_t, 16> bytes, float* values, Value value_of) {
  for (size_t i = 0; i < 16; ++i) {
    values[i] = value_of(bytes[i] & 15);
    values[i + 16] = value_of(bytes[i] >> 4);
  }
}

struct F16 {
  using Block = uint16_t;
  static void decode(Block block, float* values) { *values = f16_to_float(block); }
  static Block encode(const float* values) { return float_to_f16(*values); }
};

struct BF16 {
  using Block = uint16_t;
  static void decode(Block block, float* values) { *values = bf16_to_float(block); }
  static Block encode(const float* values) { return float_to_bf16(*values); }
};

struct F32 {
  using Block = float;
  static void decode(Block block, float* values) { *values = block; }
  static Block encode(const float* values) { return *values; }
};

struct Q8_0 {
  using Block = Q8_0Block;

  static void decode(const Block& block, float* values) {
    const float scale = f16_to_float(block.scale);
    for (size_t i = 0; i < 32; ++i) {
      values[i] = scale * block.codes[i];
    }
  }

  // -128 stays unused: other engines' kernels negate codes.
  static Block encode(const float* source) {
    const auto values = load_tamed<32>(source);
    Block block{to_finite_f16(std::abs(reduce(values, farther_from_zero)) / 127)};
    const auto codes = choose_codes(values, block.scale, 0, -127, 127);
    for (size_t i = 0; i < 32; ++i) {
      block.codes[i] = static_cast<int8_t>(codes[i]);
    }
    return block;
  }
};

struct Q4_0 {
  using Block = Q4_0Block;

  static void decode(const Block& block, float* values) {
    const float scale = f16_to_float(block.scale);
    unpack_nibbles(block.codes, values, [&](int code) { return scale * (code - 8); });
  }

  // The scale's sign puts the extreme value at -8, the longer end of the codes' range.
  static Block encode(const float* source) {
    const auto values = load_tamed<32>(source);
    Block block{to_finite_f16(reduce(values, farther_from_zero) / -8)};
    pack_nibbles(choose_codes(values, block.scale, 0, -8, 7), 8, block.codes);
    return block;
  }
};

struct Q4_1 {
  using Block = Q4_1Block;

  static void decode(const Block& block, float* values) {
    const float scale = f16_to_float(block.scale);
    const float minimum = f16_to_float(block.minimum);
    unpack_nibbles(block.codes, values, [&](int code) { return scale * code + minimum; });
  }

  static Block encode(const float* source) {
    const auto values = load_tamed<32>(source);
    const float minimum = reduce(values, lower);
    Block block{to_finite_f16((reduce(values, higher) - minimum) / 15), to_finite_f16(minimum)};
    pack_nibbles(choose_codes(values, block.scale, f16_to_float(block.minimum), 0, 15), 0,
                 block.codes);
    return block;
  }
};

struct Q6_K {
  using Block = Q6_KBlock;
  // Indexed by place in the group and then by group, so that the groups are searched side by side.
  using Groups = std::array<Floats<16>, 16>;

  // The search tries each group's step from `finer` below the one that just holds its extreme
  // value to `coarser` above it.
  static constexpr int finer = 2;
  static constexpr int coarser = 9;

  static void decode(const Block& block, float* values) {
    const float scale = f16_to_float(block.scale);
    for (size_t group = 0; group < 16; ++group) {
      const size_t quarter = group / 2 % 4;
      const uint8_t* low = &block.low[64 * (group / 8) + 16 * (group % 4)];
      const uint8_t* high = &block.high[32 * (group / 8) + 16 * (group % 2)];
      const float step = scale * block.group_scales[group];
      for (size_t i = 0; i < 16; ++i) {
        const int code = (low[i] >> (quarter / 2 * 4) & 15) | (high[i] >> (quarter * 2) & 3) << 4;
        values[16 * group + i] = step * (code - 32);
      }
    }
  }

  static Floats<16> squared_errors(const Groups& groups, const Floats<16>& group_scales,
                                   float scale) {
    Floats<16> inverses;
    for (size_t group = 0; group < 16; ++group) {
      inverses[group] = reciprocal(scale * group_scales[group]);
    }
    Floats<16> errors{};
    for (const Floats<16>& values : groups) {
      for (size_t group = 0; group < 16; ++group) {
        const float code = nearest(values[group] * inverses[group], -32, 31);
        const float error = values[group] - scale * group_scales[group] * code;
        errors[group] += error * error;
      }
    }
    return errors;
  }

  // The error swings quickly as the step changes, so the search is over the steps that can be
  // stored: a best step that was rounded afterwards would lose much of its advantage.
  static Floats<16> search_group_scales(const Groups& groups, const Floats<16>& extremes,
                                        float scale) {
    const float inverse = reciprocal(scale * -32);
    Floats<16> best{};
    Floats<16> best_errors;
    best_errors.fill(std::numeric_limits<float>::infinity());
    for (int offset = -finer; offset <= coarser; ++offset) {
      Floats<16> trial;
      for (size_t group = 0; group < 16; ++group) {
        const float tight = extremes[group] * inverse;
        trial[group] = nearest(tight + std::copysign(1.0F, tight) * offset, -127, 127);
      }
      const Floats<16> errors = squared_errors(groups, trial, scale);
      for (size_t group = 0; group < 16; ++group) {
        best[group] = errors[group] < best_errors[group] ? trial[group] : best[group];
        best_errors[group] = std::min(best_errors[group], errors[group]);
      }
    }
    return best;
  }

  static Block encode(const float* source) {
    const auto values = load_tamed<256>(source);
    Groups groups;
    Floats<16> extremes{};
    for (size_t i = 0; i < 16; ++i) {
      for (size_t group = 0; group < 16; ++group) {
        groups[i][group] = values[16 * group + i];
        extremes[group] = farther_from_zero(extremes[group], groups[i][group]);
      }
    }

    Block block{};
    // The scale of typical weights is a subnormal f16, with few digits: rounding it down would clip
    // the largest group, so it takes the next value up.
    const float wanted = std::abs(reduce(extremes, farther_from_zero)) / (32 * (127 - coarser));
    block.scale = to_finite_f16(wanted + 0x1p-25F);
    const float scale = f16_to_float(block.scale);
    const Floats<16> group_scales = search_group_scales(groups, extremes, scale);

    for (size_t group = 0; group < 16; ++group) {
      const size_t quarter = group / 2 % 4;
      uint8_t* low = &block.low[64 * (group / 8) + 16 * (group % 4)];
      uint8_t* high = &block.high[32 * (group / 8) + 16 * (group % 2)];
      const float inverse = reciprocal(scale * group_scales[group]);
      block.group_scales[group] = static_cast<int8_t>(group_scales[group]);
      for (size_t i = 0; i < 16; ++i) {
        const int code = static_cast<int>(nearest(values[16 * group + i] * inverse, -32, 31)) + 32;
        low[i] |= (code & 15) << (quarter / 2 * 4);
        high[i] |= (code >> 4) << (quarter * 2);
      }
    }
    return block;
  }
};

// Calls `action` with the format's codec, and its block length as a compile-time constant.
template <typename Action>
void with_codec(Format format, Action action) {
  switch (format) {
    case Format::F32:
      return action.template operator()<F32, Format::F32>();
    case Format::F16:
      return action.template operator()<F16, Format::F16>();
    case Format::BF16:
      return action.template operator()<BF16, Format::BF16>();
    case Format::Q8_0:
      return action.template operator()<Q8_0, Format::Q8_0>();
    case Format::Q4_0:
      return action.template operator()<Q4_0, Format::Q4_0>();
    case Format::Q4_1:
      return action.template operator()<Q4_1, Format::Q4_1>();
    case Format::Q6_K:
      return action.template operator()<Q6_K, Format::Q6_K>();
    default:
      fail(ErrorCode::Unsupported, "there is no codec for {}", info(format).name);
  }
}

}  // namespace

void decode(Format format, const std::byte* stored, std::span<float> values) {
  with_codec(format, [=]<typename Codec, Format Stored>() {
    constexpr size_t length = info(Stored).block_elements;
    for (size_t index = 0; index < values.size() / length; ++index) {
      typename Codec::Block block;
      std::memcpy(&block, stored + index * sizeof block, sizeof block);
      Codec::decode(block, &values[index * length]);
    }
  });
}

void encode(Format format, std::span<const float> values, std::byte* stored) {
  with_codec(format, [=]<typename Codec, Format Stored>() {
    constexpr size_t length = info(Stored).block_elements;
    for (size_t index = 0; index < values.size() / length; ++index) {
      const auto block = Codec::encode(&values[index * length]);
      std::memcpy(stored + index * sizeof block, &block, sizeof block);
    }
  });
}

}  // namespace idaten::quant
