// The one decoder of each quantised format: from a stored block to integer codes and factors.
//
// A block is read in runs of 32 values. With `U = Unpacker<format>` and `run = U::run(block, r)`,
// value i of the run, in its group g = i / U::group_values, is
//
//   scale * U::unit * run.scales[g] * level(code i)  +  minimum * run.minimums[g]
//
// - level(code) is U::levels[code] if U::has_levels, and code - U::zero if not.
// - Codebook formats also offer U::values(block, r, w): the levels of word w, as signed bytes.
// - scale is U::scale_bits(block), read as U::scale_type says. U::unit is a power of two.
// - minimum is the f16 U::minimum_bits(block). The second term exists only if U::has_minimum.
// - run.scales and run.minimums are integers, and 1 unless U::has_group_factors.
// - An affine format has U::group_word(block, group) in place of all those factors.
//
// Float decoding, the check of scales and the kernels' packing all start from here. Everything is
// always inlined and uses no library, so kernels may include it, to pack or to decode as they go.
// Formats without a codebook get at their fields through a reader, so packing can decode a block
// in each lane of a vector with the same code.
// A block needs the alignment of its struct, which is at most 2.
#pragma once

#include <cstddef>
#include <cstdint>

#include "quant/blocks.h"
#include "quant/codebooks.h"
#include "quant/format.h"

#define IDATEN_UNPACK static inline __attribute__((always_inline))

namespace idaten::quant {

inline constexpr size_t run_values = 32;

struct Run {
  uint64_t codes[4];  // A byte for each code, in order, with U::bits bits in use.
  int32_t scales[2];
  int32_t minimums[2];
};

enum class ScaleType {
  F16,
  PowerOfTwo,  // 2^(bits - 127)
  One,
};

namespace unpacking {  // NOLINTBEGIN(bugprone-crtp-constructor-accessibility): never constructed

inline constexpr uint64_t each_byte = 0x0101010101010101;

template <typename Word>
IDATEN_UNPACK Word word_at(const void* bytes) {
  Word word;
  __builtin_memcpy(&word, bytes, sizeof word);
  return word;
}

// The plain reader: a field's value, and four bytes as one number.
struct OneBlock {
  IDATEN_UNPACK auto value(const auto& field) { return field; }
  IDATEN_UNPACK uint32_t quad(const void* bytes) { return word_at<uint32_t>(bytes); }
};

// `count` bits, from bit `first` of an array; they lie in one byte.
template <typename Read = OneBlock>
IDATEN_UNPACK auto bits_at(const uint8_t* bytes, size_t first, int count, Read read = {}) {
  return read.value(bytes[first / 8]) >> (first % 8) & ((1U << count) - 1);
}

// `count` bits from bit `first` of each of four bytes.
IDATEN_UNPACK auto fields(const uint8_t* bytes, size_t first, int count, auto read) {
  return read.quad(bytes) >> first & 0x01010101U * ((1U << count) - 1);
}

// Byte i of the result is bit 4 quad + i of an array.
IDATEN_UNPACK auto single_bits(const uint8_t* bytes, size_t quad, auto read) {
  return bits_at(bytes, 4 * quad, 4, read) * 0x00204081U & 0x01010101U;
}

// Byte i of the result is bit i. Bit 0 goes apart because its copy would meet one of bit 7.
IDATEN_UNPACK constexpr uint64_t spread_bits(uint64_t bits) {
  return ((bits & 0xfe) * 0x0002040810204081 & each_byte) | (bits & 1);
}

// Four of 32 codes that are placed as in Q4_0.
IDATEN_UNPACK auto nibbles(const uint8_t* bytes, size_t quad, auto read) {
  return fields(bytes + 4 * (quad % 4), quad / 4 * 4, 4, read);
}

// Of a run that is placed as in Q2_K.
IDATEN_UNPACK auto bit_pairs(const uint8_t* bytes, size_t run, size_t quad, auto read) {
  return fields(bytes + 32 * (run / 4) + 4 * quad, 2 * (run % 4), 2, read);
}

// What most formats have in common. `Self::quad(block, run, quad, read)` gives four codes, or
// `Self::word(block, run, word)` eight. `Self::group_scale(block, group)` gives the factor of a
// group, counted from the start of the block; a negative one may wrap around.
template <typename Self, typename Stored, int Bits, int Zero, size_t GroupValues = run_values>
struct Defaults {
  using Block = Stored;
  static constexpr int bits = Bits;
  static constexpr int zero = Zero;
  static constexpr size_t group_values = GroupValues;
  static constexpr float unit = 1;
  static constexpr ScaleType scale_type = ScaleType::F16;
  static constexpr bool has_levels = false;
  static constexpr bool has_group_factors = false;
  static constexpr bool has_minimum = requires(Block block) { block.minimum; };

  template <typename Read = OneBlock>
  IDATEN_UNPACK auto scale_bits(const Block& block, Read read = {}) {
    return read.value(block.scale);
  }
  template <typename Read = OneBlock>
  IDATEN_UNPACK auto minimum_bits(const Block& block, Read read = {}) {
    if constexpr (has_minimum) {
      // The K formats subtract theirs.
      return read.value(block.minimum) ^ (Self::has_group_factors ? 0x8000 : 0);
    } else {
      return 0;
    }
  }

  IDATEN_UNPACK uint64_t word(const Block& block, size_t run, size_t word) {
    return Self::quad(block, run, 2 * word, OneBlock()) |
           uint64_t{Self::quad(block, run, 2 * word + 1, OneBlock())} << 32;
  }

  IDATEN_UNPACK Run run(const Block& block, size_t run) {
    Run out{{Self::word(block, run, 0), Self::word(block, run, 1), Self::word(block, run, 2),
             Self::word(block, run, 3)},
            {1, 1},
            {1, 1}};
    if constexpr (Self::has_group_factors) {
      constexpr size_t groups = run_values / GroupValues;
      for (size_t group = 0; group < groups; ++group) {
        out.scales[group] = static_cast<int32_t>(Self::group_scale(block, groups * run + group));
        if constexpr (has_minimum) {
          out.minimums[group] = Self::group_minimum(block, groups * run + group);
        }
      }
    }
    return out;
  }
};

template <typename Self, typename Stored, int Bits, int Zero, size_t GroupValues>
struct Grouped : Defaults<Self, Stored, Bits, Zero, GroupValues> {
  static constexpr bool has_group_factors = true;
};

template <typename Self, typename Block, int Zero = 0>
struct FourBits : Defaults<Self, Block, 4, Zero> {
  IDATEN_UNPACK auto quad(const Block& block, size_t /*run*/, size_t quad, auto read) {
    return nibbles(block.codes, quad, read);
  }
};

template <typename Self, typename Block, int Zero>
struct FiveBits : Defaults<Self, Block, 5, Zero> {
  IDATEN_UNPACK auto quad(const Block& block, size_t /*run*/, size_t quad, auto read) {
    return nibbles(block.low, quad, read) | single_bits(block.high, quad, read) << 4;
  }
};

template <typename Self, typename Block, int Bits>
struct SixBitFactors : Grouped<Self, Block, Bits, 0, 32> {
  // Kind 0 is the scale, and kind 1 the minimum.
  IDATEN_UNPACK auto factor(const Block& block, size_t group, size_t kind, auto read) {
    const uint8_t* bytes = block.group_factors + group % 4;
    const auto own = read.value(bytes[4 * kind]);
    return group < 4 ? own & 63 : bits_at(bytes + 8, 4 * kind, 4, read) | (own >> 6) << 4;
  }
  template <typename Read = OneBlock>
  IDATEN_UNPACK auto group_scale(const Block& block, size_t group, Read read = {}) {
    return factor(block, group, 0, read);
  }
  template <typename Read = OneBlock>
  IDATEN_UNPACK auto group_minimum(const Block& block, size_t group, Read read = {}) {
    return factor(block, group, 1, read);
  }
};

// A codebook gives signed bytes, which `Self::values(block, run, word)` returns as they are.
template <typename Self, typename Block, size_t GroupValues, int Largest, int Divisor>
struct FromCodebook : Grouped<Self, Block, 8, 128, GroupValues> {
  static constexpr int largest_level = Largest;  // In magnitude.
  static constexpr float unit = 1.0F / Divisor;

  IDATEN_UNPACK uint64_t word(const Block& block, size_t run, size_t word) {
    return Self::values(block, run, word) ^ each_byte * 0x80;
  }
};

// No magnitude is zero, so no byte carries into the next.
IDATEN_UNPACK uint64_t with_signs(uint64_t magnitudes, uint32_t signs) {
  const uint64_t negative = spread_bits(signs);
  return (magnitudes ^ negative * 0xff) + negative;
}

IDATEN_UNPACK uint32_t with_parity(uint32_t seven_bits) {
  return seven_bits | (0x6996U >> ((seven_bits ^ seven_bits >> 4) & 15) & 1) << 7;
}

IDATEN_UNPACK uint32_t signs_of(const SignsAndScale& bytes, size_t word) {
  return with_parity(word_at<uint32_t>(bytes) >> (7 * word) & 127);
}

IDATEN_UNPACK int32_t odd(uint32_t half) {
  return static_cast<int32_t>(2 * half + 1);
}

// With their top bits flipped, no byte borrows from the next.
IDATEN_UNPACK uint64_t iq1_values(uint32_t index, uint32_t lowered) {
  constexpr uint64_t tops = each_byte * 0x80;
  return ((iq1_codebook.entries[index] ^ tops) - each_byte * 2 * lowered) ^ tops;
}

// Whole bytes are centred, since some block dots take them only as signed numbers.
template <typename Self, int Bits, size_t GroupValues>
struct Affine : Defaults<Self, AffineBlock<Bits, GroupValues>, Bits, Bits == 8 ? 128 : 0,
                         (run_values > GroupValues ? GroupValues : run_values)> {
  using Block = AffineBlock<Bits, GroupValues>;
  static constexpr bool has_minimum = true;

  IDATEN_UNPACK auto quad(const Block& block, size_t run, size_t quad, auto read) {
    const size_t first = (run * run_values + 4 * quad) * Bits;
    auto codes = read.quad(block.codes + first / 32 * 4) >> first % 32;
    if constexpr (Bits < 8) {
      constexpr uint32_t two_codes = (1U << 2 * Bits) - 1;
      codes = (codes & two_codes) | (codes >> 2 * Bits & two_codes) << 16;
      codes = (codes | codes << (8 - Bits)) & 0x01010101U * ((1U << Bits) - 1);
    }
    return codes;
  }
  template <typename Read = OneBlock>
  IDATEN_UNPACK auto group_word(const Block& block, size_t group, Read read = {}) {
    return read.quad(block.group_words[GroupValues < run_values ? group : 0]);
  }
};

template <Format>
struct Unpacker;

template <>
struct Unpacker<Format::Q8_0> : Defaults<Unpacker<Format::Q8_0>, Q8_0Block, 8, 128> {
  IDATEN_UNPACK auto quad(const Block& block, size_t /*run*/, size_t quad, auto read) {
    return read.quad(block.codes + 4 * quad) ^ 0x80808080U;
  }
};

template <>
struct Unpacker<Format::Q4_0> : FourBits<Unpacker<Format::Q4_0>, Q4_0Block, 8> {};
template <>
struct Unpacker<Format::Q4_1> : FourBits<Unpacker<Format::Q4_1>, Q4_1Block> {};
template <>
struct Unpacker<Format::Q5_0> : FiveBits<Unpacker<Format::Q5_0>, Q5_0Block, 16> {};
template <>
struct Unpacker<Format::Q5_1> : FiveBits<Unpacker<Format::Q5_1>, Q5_1Block, 0> {};

template <>
struct Unpacker<Format::Q2_K> : Grouped<Unpacker<Format::Q2_K>, Q2_KBlock, 2, 0, 16> {
  IDATEN_UNPACK auto quad(const Block& block, size_t run, size_t quad, auto read) {
    return bit_pairs(block.codes, run, quad, read);
  }
  template <typename Read = OneBlock>
  IDATEN_UNPACK auto group_scale(const Block& block, size_t group, Read read = {}) {
    return read.value(block.group_factors[group]) & 15;
  }
  template <typename Read = OneBlock>
  IDATEN_UNPACK auto group_minimum(const Block& block, size_t group, Read read = {}) {
    return read.value(block.group_factors[group]) >> 4;
  }
};

template <>
struct Unpacker<Format::Q3_K> : Grouped<Unpacker<Format::Q3_K>, Q3_KBlock, 3, 4, 16> {
  IDATEN_UNPACK auto quad(const Block& block, size_t run, size_t quad, auto read) {
    return bit_pairs(block.low, run, quad, read) | fields(block.high + 4 * quad, run, 1, read) << 2;
  }
  template <typename Read = OneBlock>
  IDATEN_UNPACK auto group_scale(const Block& block, size_t group, Read read = {}) {
    const auto low = bits_at(block.group_scales + group % 8, group / 8 * 4, 4, read);
    const auto high = bits_at(block.group_scales + 8 + group % 4, group / 4 * 2, 2, read);
    return (low | high << 4) - 32;
  }
};

template <>
struct Unpacker<Format::Q4_K> : SixBitFactors<Unpacker<Format::Q4_K>, Q4_KBlock, 4> {
  IDATEN_UNPACK auto quad(const Block& block, size_t run, size_t quad, auto read) {
    return fields(block.codes + 32 * (run / 2) + 4 * quad, run % 2 * 4, 4, read);
  }
};

template <>
struct Unpacker<Format::Q5_K> : SixBitFactors<Unpacker<Format::Q5_K>, Q5_KBlock, 5> {
  IDATEN_UNPACK auto quad(const Block& block, size_t run, size_t quad, auto read) {
    return fields(block.low + 32 * (run / 2) + 4 * quad, run % 2 * 4, 4, read) |
           fields(block.high + 4 * quad, run, 1, read) << 4;
  }
};

template <>
struct Unpacker<Format::Q6_K> : Grouped<Unpacker<Format::Q6_K>, Q6_KBlock, 6, 32, 16> {
  IDATEN_UNPACK auto quad(const Block& block, size_t run, size_t quad, auto read) {
    return fields(block.low + 64 * (run / 4) + 32 * (run % 2) + 4 * quad, run / 2 % 2 * 4, 4,
                  read) |
           bit_pairs(block.high, run, quad, read) << 4;
  }
  template <typename Read = OneBlock>
  IDATEN_UNPACK auto group_scale(const Block& block, size_t group, Read read = {}) {
    return +read.value(block.group_scales[group]);
  }
};

constexpr int8_t iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                   1,    13,   25,  38,  53,  69,  89,  113};

template <>
struct Unpacker<Format::IQ4_NL> : FourBits<Unpacker<Format::IQ4_NL>, IQ4_NLBlock> {
  static constexpr bool has_levels = true;
  static constexpr const auto& levels = iq4_levels;
};

template <>
struct Unpacker<Format::IQ4_XS> : Grouped<Unpacker<Format::IQ4_XS>, IQ4_XSBlock, 4, 0, 32> {
  static constexpr bool has_levels = true;
  static constexpr const auto& levels = iq4_levels;

  IDATEN_UNPACK auto quad(const Block& block, size_t run, size_t quad, auto read) {
    return nibbles(block.codes + 16 * run, quad, read);
  }
  template <typename Read = OneBlock>
  IDATEN_UNPACK auto group_scale(const Block& block, size_t group, Read read = {}) {
    const auto low = bits_at(block.low_scales, 4 * group, 4, read);
    return (low | bits_at(block.high_scales, 2 * group, 2, read) << 4) - 32;
  }
};

// In halves.
constexpr int8_t e2m1_levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

template <>
struct Unpacker<Format::MXFP4> : FourBits<Unpacker<Format::MXFP4>, MXFP4Block> {
  static constexpr bool has_levels = true;
  static constexpr const auto& levels = e2m1_levels;
  static constexpr float unit = 0.5F;
  static constexpr ScaleType scale_type = ScaleType::PowerOfTwo;

  template <typename Read = OneBlock>
  IDATEN_UNPACK auto scale_bits(const Block& block, Read read = {}) {
    return read.value(block.exponent);
  }
};

template <>
struct Unpacker<Format::NVFP4> : Grouped<Unpacker<Format::NVFP4>, NVFP4Block, 4, 0, 16> {
  static constexpr bool has_levels = true;
  static constexpr const auto& levels = e2m1_levels;
  static constexpr float unit = 0x1p-10F;
  static constexpr ScaleType scale_type = ScaleType::One;

  IDATEN_UNPACK uint16_t scale_bits(const Block& /*block*/) { return 0; }
  IDATEN_UNPACK auto quad(const Block& block, size_t run, size_t quad, auto read) {
    return fields(block.codes + 16 * run + 8 * (quad / 4) + 4 * (quad % 2), quad / 2 % 2 * 4, 4,
                  read);
  }
  // In units of 2^-9, so up to 15 * 2^14, and exact in f16 after `unit`. GGUF reads NaN as zero.
  IDATEN_UNPACK int32_t group_scale(const Block& block, size_t group) {
    const int32_t byte = block.group_scales[group];
    const int32_t exponent = byte >> 3 & 15;
    if (byte == 0x7f) {
      return 0;
    }
    return exponent == 0 ? byte & 7 : (8 + (byte & 7)) << (exponent - 1);
  }
};

template <>
struct Unpacker<Format::TQ1_0> : Defaults<Unpacker<Format::TQ1_0>, TQ1_0Block, 2, 1> {
  // Digit `place` of every other byte, each worked on in 16 bits.
  IDATEN_UNPACK uint64_t even_digits(uint64_t bytes, size_t place) {
    constexpr uint64_t evens = 0x00ff00ff00ff00ff;
    const uint64_t power_of_three = uint64_t{0x511b090301} >> (8 * place) & 0xff;
    return ((bytes & evens) * power_of_three & evens) * 3 >> 8 & evens;
  }
  IDATEN_UNPACK uint64_t digits(uint64_t bytes, size_t place) {
    return even_digits(bytes, place) | even_digits(bytes >> 8, place) << 8;
  }
  IDATEN_UNPACK uint64_t word(const Block& block, size_t run, size_t word) {
    if (run < 5) {
      return digits(word_at<uint64_t>(block.digits + 8 * word), run);
    }
    const size_t place = 2 * (run - 5) + word / 2;
    if (place < 5) {
      return digits(word_at<uint64_t>(block.digits + 32 + 8 * (word % 2)), place);
    }
    const auto last = word_at<uint32_t>(block.digits + 48);
    return digits(last, word % 2 * 2) | digits(last, word % 2 * 2 + 1) << 32;
  }
};

template <>
struct Unpacker<Format::TQ2_0> : Defaults<Unpacker<Format::TQ2_0>, TQ2_0Block, 2, 1> {
  IDATEN_UNPACK auto quad(const Block& block, size_t run, size_t quad, auto read) {
    return bit_pairs(block.codes, run, quad, read);
  }
};

constexpr int8_t sign_levels[2] = {-1, 1};

template <>
struct Unpacker<Format::Q1_0> : Defaults<Unpacker<Format::Q1_0>, Q1_0Block, 1, 0> {
  static constexpr bool has_levels = true;
  static constexpr const auto& levels = sign_levels;

  IDATEN_UNPACK auto quad(const Block& block, size_t run, size_t quad, auto read) {
    return single_bits(block.bits + 4 * run, quad, read);
  }
};

template <>
struct Unpacker<Format::IQ1_S> : FromCodebook<Unpacker<Format::IQ1_S>, IQ1_SBlock, 32, 9, 8> {
  IDATEN_UNPACK uint64_t values(const Block& block, size_t run, size_t word) {
    const uint32_t group = block.groups[run];
    return iq1_values(block.low[4 * run + word] | (group >> (3 * word) & 7) << 8, group >> 15);
  }
  IDATEN_UNPACK int32_t group_scale(const Block& block, size_t group) {
    return odd(block.groups[group] >> 12 & 7);
  }
};

template <>
struct Unpacker<Format::IQ1_M> : FromCodebook<Unpacker<Format::IQ1_M>, IQ1_MBlock, 16, 9, 8> {
  IDATEN_UNPACK uint16_t scale_bits(const Block& block) {
    const uint16_t* parts = block.scales;
    return parts[0] >> 12 | parts[1] >> 12 << 4 | parts[2] >> 12 << 8 | parts[3] >> 12 << 12;
  }
  IDATEN_UNPACK uint64_t values(const Block& block, size_t run, size_t word) {
    const uint32_t high = bits_at(block.high + 2 * run, 4 * word, 4);
    return iq1_values(block.low[4 * run + word] | (high & 7) << 8, high >> 3);
  }
  IDATEN_UNPACK int32_t group_scale(const Block& block, size_t group) {
    return odd(block.scales[group / 4] >> (group % 4 * 3) & 7);
  }
};

template <>
struct Unpacker<Format::IQ2_XXS>
    : FromCodebook<Unpacker<Format::IQ2_XXS>, IQ2_XXSBlock, 32, 43, 8> {
  IDATEN_UNPACK uint64_t values(const Block& block, size_t run, size_t word) {
    const auto& [indices, signs] = block.groups[run];
    return with_signs(iq2_xxs_codebook.entries[indices[word]], signs_of(signs, word));
  }
  IDATEN_UNPACK int32_t group_scale(const Block& block, size_t group) {
    return odd(block.groups[group].signs[3] >> 4);
  }
};

template <>
struct Unpacker<Format::IQ2_XS> : FromCodebook<Unpacker<Format::IQ2_XS>, IQ2_XSBlock, 16, 43, 8> {
  IDATEN_UNPACK uint64_t values(const Block& block, size_t run, size_t word) {
    const uint32_t code = block.codes[4 * run + word];
    return with_signs(iq2_xs_codebook.entries[code & 511], with_parity(code >> 9));
  }
  IDATEN_UNPACK int32_t group_scale(const Block& block, size_t group) {
    return odd(bits_at(block.group_scales, 4 * group, 4));
  }
};

template <>
struct Unpacker<Format::IQ2_S> : FromCodebook<Unpacker<Format::IQ2_S>, IQ2_SBlock, 16, 43, 8> {
  IDATEN_UNPACK uint64_t values(const Block& block, size_t run, size_t word) {
    const uint32_t index = block.low[4 * run + word] | bits_at(block.high + run, 2 * word, 2) << 8;
    return with_signs(iq2_s_codebook.entries[index], block.signs[4 * run + word]);
  }
  IDATEN_UNPACK int32_t group_scale(const Block& block, size_t group) {
    return odd(bits_at(block.group_scales, 4 * group, 4));
  }
};

template <>
struct Unpacker<Format::IQ3_XXS>
    : FromCodebook<Unpacker<Format::IQ3_XXS>, IQ3_XXSBlock, 32, 62, 4> {
  IDATEN_UNPACK uint64_t entry(const Block& block, size_t run, size_t quad) {
    return iq3_xxs_codebook.entries[block.indices[8 * run + quad]];
  }
  IDATEN_UNPACK uint64_t values(const Block& block, size_t run, size_t word) {
    return with_signs(entry(block, run, 2 * word) | entry(block, run, 2 * word + 1) << 32,
                      signs_of(block.signs[run], word));
  }
  IDATEN_UNPACK int32_t group_scale(const Block& block, size_t group) {
    return odd(block.signs[group][3] >> 4);
  }
};

template <>
struct Unpacker<Format::IQ3_S> : FromCodebook<Unpacker<Format::IQ3_S>, IQ3_SBlock, 32, 15, 1> {
  IDATEN_UNPACK uint64_t entry(const Block& block, size_t run, size_t quad) {
    const uint32_t high = bits_at(block.high + run, quad, 1);
    return iq3_s_codebook.entries[block.low[8 * run + quad] | high << 8];
  }
  IDATEN_UNPACK uint64_t values(const Block& block, size_t run, size_t word) {
    return with_signs(entry(block, run, 2 * word) | entry(block, run, 2 * word + 1) << 32,
                      block.signs[4 * run + word]);
  }
  IDATEN_UNPACK int32_t group_scale(const Block& block, size_t group) {
    return odd(bits_at(block.group_scales, 4 * group, 4));
  }
};

template <>
struct Unpacker<Format::U2_G16> : Affine<Unpacker<Format::U2_G16>, 2, 16> {};
template <>
struct Unpacker<Format::U2_G32> : Affine<Unpacker<Format::U2_G32>, 2, 32> {};
template <>
struct Unpacker<Format::U2_G128> : Affine<Unpacker<Format::U2_G128>, 2, 128> {};
template <>
struct Unpacker<Format::U4_G16> : Affine<Unpacker<Format::U4_G16>, 4, 16> {};
template <>
struct Unpacker<Format::U4_G32> : Affine<Unpacker<Format::U4_G32>, 4, 32> {};
template <>
struct Unpacker<Format::U4_G128> : Affine<Unpacker<Format::U4_G128>, 4, 128> {};
template <>
struct Unpacker<Format::U8_G16> : Affine<Unpacker<Format::U8_G16>, 8, 16> {};
template <>
struct Unpacker<Format::U8_G32> : Affine<Unpacker<Format::U8_G32>, 8, 32> {};
// NOLINTEND(bugprone-crtp-constructor-accessibility)
}  // namespace unpacking

using unpacking::Unpacker;

}  // namespace idaten::quant

#undef IDATEN_UNPACK
