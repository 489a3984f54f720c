// Each ISA's exact dot products. A policy's add() sums `depth` products into each lane.
#pragma once

#include "kernels/integer_layers/bytes.h"

namespace idaten::kernels::IDATEN_ISA::integer_layers {

// Two signed words a lane. Sums are named in assembly, or g++ copies and spills them.
struct PairDot {
  static constexpr size_t depth = 2;
  static constexpr size_t weight_bytes = vector_bytes;
  static constexpr bool is_signed = false;

  static IDATEN_INLINE I32 weights(const void* from) { return load<I32>(from); }

  static IDATEN_INLINE I32 add(I32 sums, I32 x, I32 weights) {
#if defined(__HVX__)
    return Q6_Vw_vadd_VwVw(sums, Q6_Vw_vdmpy_VhVh_sat(x, weights));
#elif defined(IDATEN_PORTABLE_VECTORS)
    const auto low = [](I32 pair) { return bits_as<I32>(bits_as<U32>(pair) << 16) >> 16; };
    return bits_as<I32>(bits_as<U32>(sums) + bits_as<U32>(low(x) * low(weights)) +
                        bits_as<U32>((x >> 16) * (weights >> 16)));
#elif defined(__AVX512VNNI__)
    asm volatile("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(weights));
    return sums;
#elif defined(__AVXVNNI__)
    asm volatile("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(x), "x"(weights));
    return sums;
#elif defined(__AVX2__)
    I32 products;
    asm volatile("vpmaddwd %3, %2, %1\n\tvpaddd %1, %0, %0"
                 : "+v"(sums), "=&v"(products)
                 : "v"(x), "v"(weights));
    return sums;
#elif defined(__SSE2__)
    const I32 products = multiply_word_pairs(bits_as<I16>(x), bits_as<I16>(weights));
    asm volatile("paddd %1, %0" : "+x"(sums) : "x"(products));
    return sums;
#elif defined(__wasm_simd128__)
    const I32 products = multiply_word_pairs(bits_as<I16>(x), bits_as<I16>(weights));
    return bits_as<I32>(bits_as<U32>(sums) + bits_as<U32>(products));
#else
    const auto left = bits_as<int16x8_t>(x);
    const auto right = bits_as<int16x8_t>(weights);
    return vaddq_s32(sums, vpaddq_s32(vmull_s16(vget_low_s16(left), vget_low_s16(right)),
                                      vmull_high_s16(left, right)));
#endif
  }
};

// The same for weights that are stored as bytes, and an x that is one pair in every lane.
struct WideningDot : PairDot {
  static constexpr size_t weight_bytes = vector_bytes / 2;

#if !defined(__aarch64__) || defined(IDATEN_PORTABLE_VECTORS)
  static IDATEN_INLINE I32 weights(const void* from) { return bits_as<I32>(load_widened(from)); }
#else
  // The lanes' first weights, then their second ones.
  static IDATEN_INLINE I32 weights(const void* from) {
    return bits_as<I32>(vmovl_s8(vtbl1_s8(load<int8x8_t>(from), int8x8_t{0, 2, 4, 6, 1, 3, 5, 7})));
  }

  static IDATEN_INLINE I32 add(I32 sums, I32 x, I32 weights) {
    asm volatile("smlal %0.4s, %1.4h, %2.h[0]\n\tsmlal2 %0.4s, %1.8h, %2.h[1]"
                 : "+w"(sums)
                 : "w"(weights), "x"(x));
    return sums;
  }
#endif
};

// The tests' tier has it too, so that any CPU can try what is built on it.
#if defined(IDATEN_VECTORS_EXCEED_REGISTERS) || defined(__HVX__) || \
    (!defined(IDATEN_PORTABLE_VECTORS) &&                           \
     (defined(__AVX512VNNI__) || defined(__AVXVNNI__) || defined(__ARM_FEATURE_DOTPROD)))

#define IDATEN_QUAD_DOT

// Four bytes a lane. The weights are signed.
struct QuadDot {
  static constexpr size_t depth = 4;
  static constexpr size_t weight_bytes = vector_bytes;
#if defined(__aarch64__) || defined(IDATEN_PORTABLE_VECTORS)
  static constexpr bool is_signed = true;
#else
  static constexpr bool is_signed = false;
#endif

  static IDATEN_INLINE I32 weights(const void* from) { return load<I32>(from); }

  static IDATEN_INLINE I32 add(I32 sums, I32 x, I32 weights) {
#if defined(__HVX__)
    sums = Q6_Vw_vrmpyacc_VwVbVb(sums, x, weights);
#elif defined(IDATEN_PORTABLE_VECTORS)
    for (int shift = 0; shift < 32; shift += 8) {
      const auto byte = [&](I32 quad) { return bits_as<I32>(bits_as<U32>(quad) << shift) >> 24; };
      sums = bits_as<I32>(bits_as<U32>(sums) + bits_as<U32>(byte(x) * byte(weights)));
    }
#elif defined(__AVX512VNNI__)
    asm volatile("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(x), "vm"(weights));
#elif defined(__AVXVNNI__)
    asm volatile("%{vex%} vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(x), "xm"(weights));
#else
    asm volatile("sdot %0.4s, %1.16b, %2.16b" : "+w"(sums) : "w"(x), "w"(weights));
#endif
    return sums;
  }
};

using ProductDot = QuadDot;
using DepthwiseDot = QuadDot;

#else

using ProductDot = WideningDot;
using DepthwiseDot = PairDot;

#endif

// Keeps a vector in a register, where g++ would load it again for each use.
IDATEN_INLINE I32 held(I32 values) {
  return bits_as<I32>(in_register(bits_as<F32>(values)));
}

// Sums wrap at 32 bits.
IDATEN_INLINE I32 less_product(I32 sums, I32 factors, int32_t factor) {
  return bits_as<I32>(bits_as<U32>(sums) - bits_as<U32>(factors) * static_cast<uint32_t>(factor));
}

}  // namespace idaten::kernels::IDATEN_ISA::integer_layers
