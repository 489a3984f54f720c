#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "base/half.h"
#include "quant/blocks.h"
#include "quant/codec.h"
#include "quant/grid_search.h"

namespace idaten::quant {
namespace {

// Every loop below has a fixed length and no dependence between its turns, so it vectorises
// without the compiler's being allowed to reorder float arithmetic.
template <size_t Count>
using Floats = std::array<float, Count>;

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

// An f16 that reaches `value` in `count` steps. For typical weights it is a subnormal, with few
// digits: rounding it down would clip the largest group, so it takes the next value up.
uint16_t f16_for_multiples(float value, float count) {
  return to_finite_f16(value / count + 0x1p-25F);
}

// Codes are chosen against the scale as it is stored, after its rounding to f16.
Floats<32> choose_codes(std::span<const float, 32> values, float step, float origin, float low,
                        float high) {
  const float inverse = reciprocal(step);
  Floats<32> codes;
  for (size_t i = 0; i < 32; ++i) {
    codes[i] = nearest((values[i] - origin) * inverse, low, high);
  }
  return codes;
}

void pack_nibbles(const Floats<32>& codes, int bias, std::span<uint8_t, 16> bytes) {
  for (size_t i = 0; i < 16; ++i) {
    bytes[i] = ((static_cast<int>(codes[i]) + bias) & 15) | (static_cast<int>(codes[i + 16]) + bias)
                                                                << 4;
  }
}

// Each encoder turns `length` values into one block, or into an array of them.
template <auto Convert>
struct Scalar {
  static constexpr size_t length = 1;
  static auto encode(const float* values) { return Convert(*values); }
};

struct Q8_0 {
  static constexpr size_t length = 32;

  // -128 stays unused: other engines' kernels negate codes.
  static Q8_0Block encode(const float* source) {
    const auto values = load_tamed<32>(source);
    Q8_0Block block{to_finite_f16(std::abs(reduce(values, farther_from_zero)) / 127)};
    const auto codes = choose_codes(values, f16_to_float(block.scale), 0, -127, 127);
    for (size_t i = 0; i < 32; ++i) {
      block.codes[i] = static_cast<int8_t>(codes[i]);
    }
    return block;
  }
};

struct Q4_0 {
  static constexpr size_t length = 32;

  // The scale's sign puts the extreme value at -8, the longer end of the codes' range.
  static Q4_0Block encode(const float* source) {
    const auto values = load_tamed<32>(source);
    Q4_0Block block{to_finite_f16(reduce(values, farther_from_zero) / -8)};
    pack_nibbles(choose_codes(values, f16_to_float(block.scale), 0, -8, 7), 8, block.codes);
    return block;
  }
};

struct Q4_1 {
  static constexpr size_t length = 32;

  static Q4_1Block encode(const float* source) {
    const auto values = load_tamed<32>(source);
    const float minimum = reduce(values, lower);
    Q4_1Block block{to_finite_f16((reduce(values, higher) - minimum) / 15), to_finite_f16(minimum)};
    pack_nibbles(
        choose_codes(values, f16_to_float(block.scale), f16_to_float(block.minimum), 0, 15), 0,
        block.codes);
    return block;
  }
};

// Q5_0 and Q5_1, as many blocks at a time as the search takes.
template <typename Block, GridSearch::Origin Origin>
struct FiveBits {
  static constexpr size_t length = GridSearch::length;
  static constexpr int bias = Origin == GridSearch::Origin::Zero ? 16 : 0;

  static std::array<Block, GridSearch::groups> encode(const float* source) {
    const auto values = load_tamed<length>(source);
    const GridSearch::Grids grids = GridSearch(values, -bias, 31 - bias).fit(Origin);
    std::array<Block, GridSearch::groups> blocks{};
    for (size_t group = 0; group < blocks.size(); ++group) {
      Block& block = blocks[group];
      block.scale = to_finite_f16(grids.steps[group]);
      const uint16_t origin = to_finite_f16(grids.origins[group]);
      if constexpr (bias == 0) {
        block.minimum = origin;
      }
      const auto codes =
          choose_codes(std::span<const float, 32>(&values[32 * group], 32),
                       f16_to_float(block.scale), f16_to_float(origin), -bias, 31 - bias);
      pack_nibbles(codes, bias, block.low);
      for (size_t i = 0; i < 32; ++i) {
        block.high[i / 8] |= static_cast<int>(codes[i] + bias >= 16) << (i % 8);
      }
    }
    return blocks;
  }
};

// Q4_K and Q5_K.
template <typename Block, int Bits>
struct SixBitFactors {
  static constexpr size_t length = 256;
  static constexpr float highest_code = (1 << Bits) - 1;

  struct Factors {
    uint16_t scale;
    uint16_t minimum;
    Floats<8> group_scales;
    Floats<8> group_minimums;

    GridSearch::Grids grids() const {
      GridSearch::Grids result;
      for (size_t group = 0; group < 8; ++group) {
        result.steps[group] = f16_to_float(scale) * group_scales[group];
        result.origins[group] = -f16_to_float(minimum) * group_minimums[group];
      }
      return result;
    }
  };

  // Each group's best grid is rounded to the factors that can be stored. Rounding moves values to
  // other codes, so the neighbouring factors are tried as well, by the error that they really give.
  static Factors search_factors(const Floats<256>& values) {
    const GridSearch search(values, 0, highest_code);
    const GridSearch::Grids ideal = search.fit(GridSearch::Origin::NotPositive);
    Factors best{f16_for_multiples(reduce(ideal.steps, higher), 63),
                 f16_for_multiples(-reduce(ideal.origins, lower), 63)};
    const float per_scale = reciprocal(f16_to_float(best.scale));
    const float per_minimum = reciprocal(f16_to_float(best.minimum));
    Floats<8> best_errors;
    best_errors.fill(std::numeric_limits<float>::infinity());
    for (const float scale_offset : {0.0F, -1.0F, 1.0F}) {
      for (const float minimum_offset : {0.0F, -1.0F, 1.0F}) {
        Factors trial = best;
        for (size_t group = 0; group < 8; ++group) {
          const float scale = nearest(ideal.steps[group] * per_scale + scale_offset, 0, 63);
          // The middle of the grid stays where it was as its step changes.
          const float growth = scale * f16_to_float(best.scale) - ideal.steps[group];
          const float minimum = growth * (highest_code / 2) - ideal.origins[group];
          trial.group_scales[group] = scale;
          trial.group_minimums[group] = nearest(minimum * per_minimum + minimum_offset, 0, 63);
        }
        const Floats<8> errors = search.errors(trial.grids());
        for (size_t group = 0; group < 8; ++group) {
          if (errors[group] < best_errors[group]) {
            best_errors[group] = errors[group];
            best.group_scales[group] = trial.group_scales[group];
            best.group_minimums[group] = trial.group_minimums[group];
          }
        }
      }
    }
    return best;
  }

  static Block encode(const float* source) {
    const auto values = load_tamed<256>(source);
    const Factors factors = search_factors(values);
    const GridSearch::Grids grids = factors.grids();
    Block block{factors.scale, factors.minimum};
    for (size_t group = 0; group < 8; ++group) {
      const auto scale = static_cast<int>(factors.group_scales[group]);
      const auto minimum = static_cast<int>(factors.group_minimums[group]);
      uint8_t* bytes = block.group_factors + group % 4;
      if (group < 4) {
        bytes[0] = scale;
        bytes[4] = minimum;
      } else {
        bytes[0] |= scale >> 4 << 6;
        bytes[4] |= minimum >> 4 << 6;
        bytes[8] = (scale & 15) | minimum << 4;
      }
      const auto codes = choose_codes(std::span<const float, 32>(&values[32 * group], 32),
                                      grids.steps[group], grids.origins[group], 0, highest_code);
      for (size_t i = 0; i < 32; ++i) {
        const auto code = static_cast<int>(codes[i]);
        if constexpr (Bits == 4) {
          block.codes[32 * (group / 2) + i] |= code << (group % 2 * 4);
        } else {
          block.low[32 * (group / 2) + i] |= (code & 15) << (group % 2 * 4);
          block.high[i] |= code >> 4 << group;
        }
      }
    }
    return block;
  }
};

struct Q6_K {
  using Block = Q6_KBlock;
  static constexpr size_t length = 256;
  // Indexed by place in the group and then by group, so that the groups are searched side by side.
  using Groups = std::array<Floats<16>, 16>;

  // The search tries each group's step from `finer` below the one that just holds its extreme
  // value to `coarser` above it.
  static constexpr int finer = 2;
  static constexpr int coarser = 9;

  static Floats<16> squared_errors(const Groups& groups, const Groups& importances,
                                   const Floats<16>& group_scales, float scale) {
    Floats<16> inverses;
    for (size_t group = 0; group < 16; ++group) {
      inverses[group] = reciprocal(scale * group_scales[group]);
    }
    Floats<16> errors{};
    for (size_t i = 0; i < 16; ++i) {
      const Floats<16>& values = groups[i];
      for (size_t group = 0; group < 16; ++group) {
        const float code = nearest(values[group] * inverses[group], -32, 31);
        const float error = values[group] - scale * group_scales[group] * code;
        errors[group] += importances[i][group] * error * error;
      }
    }
    return errors;
  }

  // The error swings quickly as the step changes, so the search is over the steps that can be
  // stored: a best step that was rounded afterwards would lose much of its advantage.
  static Floats<16> search_group_scales(const Groups& groups, const Groups& importances,
                                        const Floats<16>& extremes, float scale) {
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
      const Floats<16> errors = squared_errors(groups, importances, trial, scale);
      for (size_t group = 0; group < 16; ++group) {
        best[group] = errors[group] < best_errors[group] ? trial[group] : best[group];
        best_errors[group] = std::min(best_errors[group], errors[group]);
      }
    }
    return best;
  }

  static Block encode(const float* source, std::span<const float> given = {}) {
    const auto values = load_tamed<256>(source);
    Groups groups;
    Groups importances;
    Floats<16> extremes{};
    for (size_t i = 0; i < 16; ++i) {
      for (size_t group = 0; group < 16; ++group) {
        groups[i][group] = values[16 * group + i];
        importances[i][group] = given.empty() ? 1 : given[16 * group + i];
        extremes[group] = farther_from_zero(extremes[group], groups[i][group]);
      }
    }

    Block block{};
    block.scale =
        f16_for_multiples(std::abs(reduce(extremes, farther_from_zero)), 32 * (127 - coarser));
    const float scale = f16_to_float(block.scale);
    const Floats<16> group_scales = search_group_scales(groups, importances, extremes, scale);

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

template <typename Encoder>
void encode_with(Format format, std::span<const float> values, std::span<const float> importances,
                 std::byte* stored) {
  const auto encode_from = [&](size_t first) {
    if constexpr (requires { Encoder::encode(values.data(), importances); }) {
      return Encoder::encode(&values[first], importances.subspan(importances.empty() ? 0 : first));
    } else {
      return Encoder::encode(&values[first]);
    }
  };
  const size_t rest = values.size() % Encoder::length;
  for (size_t first = 0; first < values.size() - rest; first += Encoder::length) {
    const auto blocks = encode_from(first);
    std::memcpy(stored, &blocks, sizeof blocks);
    stored += sizeof blocks;
  }
  if (rest != 0) {
    Floats<Encoder::length> padded{};
    std::ranges::copy(values.last(rest), padded.begin());
    const auto blocks = Encoder::encode(padded.data());
    std::memcpy(stored, &blocks, std::min(sizeof blocks, stored_bytes(format, rest)));
  }
}

using Encode = void (*)(Format, std::span<const float>, std::span<const float>, std::byte*);

Encode encoder_of(Format format) {
  switch (format) {
    case Format::F32:
      return encode_with<Scalar<[](float value) { return value; }>>;
    case Format::F16:
      return encode_with<Scalar<float_to_f16>>;
    case Format::BF16:
      return encode_with<Scalar<float_to_bf16>>;
    case Format::Q8_0:
      return encode_with<Q8_0>;
    case Format::Q4_0:
      return encode_with<Q4_0>;
    case Format::Q4_1:
      return encode_with<Q4_1>;
    case Format::Q5_0:
      return encode_with<FiveBits<Q5_0Block, GridSearch::Origin::Zero>>;
    case Format::Q5_1:
      return encode_with<FiveBits<Q5_1Block, GridSearch::Origin::Free>>;
    case Format::Q4_K:
      return encode_with<SixBitFactors<Q4_KBlock, 4>>;
    case Format::Q5_K:
      return encode_with<SixBitFactors<Q5_KBlock, 5>>;
    case Format::Q6_K:
      return encode_with<Q6_K>;
    default:
      return nullptr;
  }
}

}  // namespace

bool can_encode(Format format) {
  return encoder_of(format) != nullptr;
}

void encode(Format format, std::span<const float> values, std::byte* stored,
            std::span<const float> importances) {
  if (!can_encode(format)) {
    fail(ErrorCode::Unsupported, "{} weights can be read, but not written", info(format).name);
  }
  encoder_of(format)(format, values, importances, stored);
}

}  // namespace idaten::quant
