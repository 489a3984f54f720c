// The block that each quantised format repeats along a row. GGUF defines all but the last.
//
// The 16-bit fields named `scale` and `minimum` are f16. Bits count from the lowest, and "bit n" of
// an array is bit n % 8 of its byte n / 8. Half 0 of a byte is its low four bits.
#pragma once

#include <cstddef>
#include <cstdint>

namespace idaten::quant {

// value = scale * code
struct Q8_0Block {
  uint16_t scale;
  int8_t codes[32];
};

// value = scale * (code - 8). Byte i holds code i in its low half and code i + 16 in its high half.
struct Q4_0Block {
  uint16_t scale;
  uint8_t codes[16];
};

// value = scale * code + minimum, with the codes placed as in Q4_0.
struct Q4_1Block {
  uint16_t scale;
  uint16_t minimum;
  uint8_t codes[16];
};

// value = scale * (code - 16). The low four bits of code i are placed as in Q4_0, and its fifth is
// bit i of `high`.
struct Q5_0Block {
  uint16_t scale;
  uint8_t high[4];
  uint8_t low[16];
};

// value = scale * code + minimum, with the codes placed as in Q5_0.
struct Q5_1Block {
  uint16_t scale;
  uint16_t minimum;
  uint8_t high[4];
  uint8_t low[16];
};

// value = scale * s * code - minimum * m, where s is the low half of group_factors[i / 16] and m
// the high. Code i = 128 h + 32 q + j is the two bits from bit 2 q of codes[32 h + j].
struct Q2_KBlock {
  uint8_t group_factors[16];
  uint8_t codes[64];
  uint16_t scale;
  uint16_t minimum;
};

// value = scale * (s - 32) * (code - 4). The low two bits of a code are placed as in Q2_K, and the
// third of code 32 b + j is bit b of high[j]. The s of group g, of 16 values, takes four bits from
// half g / 8 of group_scales[g % 8], and two more from bit 2 (g / 4) of group_scales[8 + g % 4].
struct Q3_KBlock {
  uint8_t high[32];
  uint8_t low[64];
  uint8_t group_scales[12];
  uint16_t scale;
};

// value = scale * s * code - minimum * m, with a six-bit s and m for each group g of 32 values.
// For g < 4 they are the low bits of group_factors[g] and group_factors[g + 4]. For the others, the
// halves of group_factors[g + 4] hold their low four bits, and the tops of group_factors[g - 4] and
// group_factors[g] their high two. Code 32 g + j is half g % 2 of codes[32 (g / 2) + j].
struct Q4_KBlock {
  uint16_t scale;
  uint16_t minimum;
  uint8_t group_factors[12];
  uint8_t codes[128];
};

// As Q4_K, with a fifth bit: that of code 32 g + j is bit g of high[j].
struct Q5_KBlock {
  uint16_t scale;
  uint16_t minimum;
  uint8_t group_factors[12];
  uint8_t high[32];
  uint8_t low[128];
};

// value = scale * group_scales[i / 16] * (code - 32). Code i = 128 h + 32 q + j takes its low four
// bits from half q / 2 of low[64 h + 32 (q % 2) + j], and its high two from bit 2 q of
// high[32 h + j].
struct Q6_KBlock {
  uint8_t low[128];
  uint8_t high[64];
  int8_t group_scales[16];
  uint16_t scale;
};

// value = scale * level, where the code, placed as in Q4_0, picks one of 16 uneven levels.
struct IQ4_NLBlock {
  uint16_t scale;
  uint8_t codes[16];
};

// value = scale * (s - 32) * level. Each group g of 32 values has 16 bytes of IQ4_NL's codes. Its s
// takes four bits from bit 4 g of `low_scales`, and two more from bit 2 g of `high_scales`.
struct IQ4_XSBlock {
  uint16_t scale;
  uint8_t high_scales[2];
  uint8_t low_scales[4];
  uint8_t codes[128];
};

// value = 2^(exponent - 127) * the code read as an E2M1 float. The codes are placed as in Q4_0.
struct MXFP4Block {
  uint8_t exponent;
  uint8_t codes[16];
};

// value = group_scales[i / 16], an unsigned E4M3 float, * the code read as an E2M1 float. Code
// 16 g + 8 h + j is half h of codes[8 g + j].
struct NVFP4Block {
  uint8_t group_scales[4];
  uint8_t codes[32];
};

// value = scale * (digit - 1). A byte is a fraction of 256 whose leading base-3 digits are codes.
// Runs of 32, 16 and 4 bytes hold 5, 5 and 4 digits a byte: first the leading digit of every byte
// of the run, then the second, and so on.
struct TQ1_0Block {
  uint8_t digits[52];
  uint16_t scale;
};

// value = scale * (code - 1), with the codes placed as in Q2_K.
struct TQ2_0Block {
  uint8_t codes[64];
  uint16_t scale;
};

// value i = scale if bit i is set, and -scale if not.
struct Q1_0Block {
  uint16_t scale;
  uint8_t bits[16];
};

// In the rest, an index picks eight values at once from a codebook, or four in the IQ3 formats. A
// set sign bit negates a value. Where eight values have seven sign bits, the eighth makes the
// number of set bits even.

// value = scale * (2 s + 1) * (entry + shift). Each group g of 32 values has four indices of 11
// bits, whose low eight are in `low`. groups[g] holds their high three bits, then three of s, then
// one that turns the shift from 1/8 to -1/8.
struct IQ1_SBlock {
  uint16_t scale;
  uint8_t low[32];
  uint16_t groups[8];
};

// As IQ1_S, but index k has its high three bits and a shift of its own from bit 4 k of `high`. Each
// of `scales` holds the s of four groups of 16 values, then four bits of the f16 scale.
struct IQ1_MBlock {
  uint8_t low[32];
  uint8_t high[16];
  uint16_t scales[4];
};

// Four runs of seven sign bits, then a four-bit s, for a group of 32 values.
using SignsAndScale = uint8_t[4];

// value = scale * (2 s + 1) / 8 * entry
struct IQ2_XXSBlock {
  uint16_t scale;
  struct {
    uint8_t indices[4];
    SignsAndScale signs;
  } groups[8];
};

// value = scale * (2 s + 1) / 8 * entry. A code is an index of nine bits, then seven sign bits. The
// s of group g, of 16 values, is the four bits from bit 4 g of `group_scales`.
struct IQ2_XSBlock {
  uint16_t scale;
  uint16_t codes[32];
  uint8_t group_scales[8];
};

// As IQ2_XS, but index k is low[k] and two more bits from bit 2 k of `high`, and value i has bit i
// of `signs`.
struct IQ2_SBlock {
  uint16_t scale;
  uint8_t low[32];
  uint8_t signs[32];
  uint8_t high[8];
  uint8_t group_scales[8];
};

// value = scale * (2 s + 1) / 4 * entry
struct IQ3_XXSBlock {
  uint16_t scale;
  uint8_t indices[64];
  SignsAndScale signs[8];
};

// value = scale * (2 s + 1) * entry. Index k is low[k] and bit k of `high`, and value i has bit i
// of `signs`. The s of group g, of 32 values, is the four bits from bit 4 g of `group_scales`.
struct IQ3_SBlock {
  uint16_t scale;
  uint8_t low[64];
  uint8_t high[8];
  uint8_t signs[32];
  uint8_t group_scales[4];
};

// value = scale * (code - zero), with a scale and a zero for each group. A group's word is its f32
// scale, with the zero in place of the low byte. The 16 significant bits that remain hold any f16
// or bf16, and multiply by a code exactly. Code i is the `Bits` bits from bit `Bits` i.
template <int Bits, size_t GroupValues>
struct AffineBlock {
  static constexpr size_t values = GroupValues < 32 ? 32 : GroupValues;
  uint8_t group_words[values / GroupValues][4];
  uint8_t codes[values * Bits / 8];
};

}  // namespace idaten::quant
