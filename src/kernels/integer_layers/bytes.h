// Moving bytes: widening, interleaving, and narrowing sums to codes.
//
// x86 interleaves and packs within blocks of 16 bytes. So four vectors of sums stand for a vector
// of bytes in two ways. In channel order each has a quarter of the bytes, and in block order a
// quarter of every block.
#pragma once

#include <utility>

#include "kernels/integer_layers/kernels.h"
#include "kernels/simd/bytes.h"

namespace idaten::kernels::IDATEN_ISA::integer_layers {

inline constexpr size_t block_bytes = 16;
inline constexpr size_t blocks = vector_bytes / block_bytes;

// Calls body(index) for each index below N, unrolled.
template <size_t N, size_t Index = 0, typename Body>
IDATEN_INLINE void repeat(const Body& body) {
  if constexpr (Index < N) {
#ifdef __clang__
    [[clang::always_inline]]  // Its `flatten` reaches only one level down.
#endif
    body(Index);
    repeat<N, Index + 1>(body);
  }
}

// Half a vector of signed bytes.
IDATEN_INLINE I16 load_widened(const void* from) {
#if defined(IDATEN_PORTABLE_VECTORS)
  using Narrow [[gnu::vector_size(vector_bytes / 2)]] = int8_t;
  return __builtin_convertvector(load<Narrow>(from), I16);
#elif defined(__AVX512BW__)
  return bits_as<I16>(_mm512_cvtepi8_epi16(load<__m256i>(from)));
#elif defined(__AVX2__)
  return bits_as<I16>(_mm256_cvtepi8_epi16(load<__m128i>(from)));
#elif defined(__SSE2__)
  const __m128i bytes = _mm_loadu_si64(from);
  return bits_as<I16>(_mm_unpacklo_epi8(bytes, bytes)) >> 8;
#elif defined(__wasm_simd128__)
  return bits_as<I16>(wasm_i16x8_load8x8(from));
#else
  return vmovl_s8(load<int8x8_t>(from));
#endif
}

template <size_t Granule, size_t Span, size_t Half, typename Vector, size_t... Index>
IDATEN_INLINE Vector zip_elements(Vector first, Vector second,
                                  std::index_sequence<Index...> /*indices*/) {
  return __builtin_shufflevector(
      first, second,
      (Index / Granule % 2 * sizeof...(Index) + Index / Span * Span + Half * Span / 2 +
       Index % Span / (2 * Granule) * Granule + Index % Granule)...);
}

// Alternates the granules of the low or the high half of each span. Both sizes are in bytes.
template <size_t Granule, size_t Span, size_t Half, typename Vector>
IDATEN_INLINE Vector zip(Vector first, Vector second) {
  constexpr size_t element = sizeof(first[0]);
  return zip_elements<Granule / element, Span / element, Half>(
      first, second, std::make_index_sequence<vector_bytes / element>());
}

// Rotates the bits of each block's index among the four vectors, once for each turn.
template <size_t Turns, typename Vector>
IDATEN_INLINE void shuffle_blocks(Vector (&vectors)[4]) {
  if constexpr (blocks > 1) {
    repeat<Turns>([&](size_t /*turn*/) {
      const Vector old[] = {vectors[0], vectors[1], vectors[2], vectors[3]};
      repeat<2>([&](size_t pair) {
        vectors[2 * pair] = zip<block_bytes, vector_bytes, 0>(old[pair], old[pair + 2]);
        vectors[2 * pair + 1] = zip<block_bytes, vector_bytes, 1>(old[pair], old[pair + 2]);
      });
    });
  }
}

IDATEN_INLINE void to_channel_order(I32 (&vectors)[4]) {
  shuffle_blocks<2>(vectors);
}

template <typename Vector>
IDATEN_INLINE void to_block_order(Vector (&vectors)[4]) {
  shuffle_blocks<__builtin_ctz(blocks)>(vectors);
}

// Gives each channel a lane with its byte of four vectors, in block order.
IDATEN_INLINE void interleave(const U8 (&rows)[4], I32 (&quads)[4]) {
  const auto join = [](U8 first, U8 second, I32* to) {
    to[0] = bits_as<I32>(zip<2, block_bytes, 0>(bits_as<U16>(first), bits_as<U16>(second)));
    to[1] = bits_as<I32>(zip<2, block_bytes, 1>(bits_as<U16>(first), bits_as<U16>(second)));
  };
  join(zip<1, block_bytes, 0>(rows[0], rows[1]), zip<1, block_bytes, 0>(rows[2], rows[3]), quads);
  join(zip<1, block_bytes, 1>(rows[0], rows[1]), zip<1, block_bytes, 1>(rows[2], rows[3]),
       quads + 2);
}

// The same for two vectors, whose bytes become words.
IDATEN_INLINE void interleave(const U8 (&rows)[2], I32 (&pairs)[4]) {
  const auto widen = [](U8 bytes, I32* to) {
    to[0] = bits_as<I32>(zip<1, block_bytes, 0>(bytes, U8{}));
    to[1] = bits_as<I32>(zip<1, block_bytes, 1>(bytes, U8{}));
  };
  widen(zip<1, block_bytes, 0>(rows[0], rows[1]), pairs);
  widen(zip<1, block_bytes, 1>(rows[0], rows[1]), pairs + 2);
}

// Rounds to even, for values below 2^31. Those below -2^31 stay very low.
IDATEN_INLINE I32 nearest(F32 values) {
#if defined(IDATEN_PORTABLE_VECTORS) || defined(__arm__) || defined(__wasm__)
  return round_to_integer(smaller(larger(values, broadcast(-0x1p15F)), broadcast(0x1p15F)));
#elif defined(__AVX512F__)
  return bits_as<I32>(_mm512_maskz_cvtps_epi32(all_lanes, values));
#elif defined(__AVX2__)
  return bits_as<I32>(_mm256_cvtps_epi32(values));
#elif defined(__SSE2__)
  return bits_as<I32>(_mm_cvtps_epi32(values));
#else
  return vcvtnq_s32_f32(values);
#endif
}

// Adds the zero to integers and saturates them to a layer's codes.
class Narrower {
 public:
  IDATEN_INLINE explicit Narrower(const Requantisation& rule)
      : zero_(I16{} + rule.zero),
        lowest_(U8{} + rule.lowest),
        highest_(U8{} + rule.highest),
        flip_(rule.result == DType::I8 ? U8{} + 0x80 : U8{}) {}

  template <bool Clamps = true>
  IDATEN_INLINE U8 from_block_order(const I32 (&values)[4]) const {
    const U8 codes = saturated(values);
    return (Clamps ? smaller(larger(codes, lowest_), highest_) : codes) ^ flip_;
  }

  // Only the first bytes mean anything if there are fewer than four vectors.
  template <bool Clamps = true, size_t Vectors>
  IDATEN_INLINE U8 from_channel_order(const I32 (&values)[Vectors]) const {
    const U8 bytes = from_block_order<Clamps>(
        {values[0], values[1 % Vectors], values[2 % Vectors], values[3 % Vectors]});
    return bits_as<U8>(gather_quarters(bits_as<I32>(bytes), std::make_index_sequence<lanes>()));
  }

 private:
  template <size_t... Lane>
  static IDATEN_INLINE I32 gather_quarters(I32 quads, std::index_sequence<Lane...> /*lanes*/) {
    return __builtin_shufflevector(quads, quads, (Lane % blocks * 4 + Lane / blocks)...);
  }

  template <size_t... Lane>
  static IDATEN_INLINE I32 spread_quarters(I32 quads, std::index_sequence<Lane...> /*lanes*/) {
    return __builtin_shufflevector(quads, quads, (Lane % 4 * blocks + Lane / 4)...);
  }

  IDATEN_INLINE U8 saturated(const I32 (&values)[4]) const {
#if defined(IDATEN_PORTABLE_VECTORS)
    ByteVector<lanes> quarters[4];
    repeat<4>([&](size_t part) {
      const I32 codes = smaller(larger(values[part] + zero_[0], I32{}), I32{} + UINT8_MAX);
      quarters[part] = __builtin_convertvector(codes, ByteVector<lanes>);
    });
    return bits_as<U8>(spread_quarters(load<I32>(quarters), std::make_index_sequence<lanes>()));
#elif defined(__AVX512BW__)
    const auto words = [&](size_t first) {
      return _mm512_adds_epi16(
          _mm512_packs_epi32(bits_as<__m512i>(values[first]), bits_as<__m512i>(values[first + 1])),
          bits_as<__m512i>(zero_));
    };
    return bits_as<U8>(_mm512_packus_epi16(words(0), words(2)));
#elif defined(__AVX2__)
    const auto words = [&](size_t first) {
      return _mm256_adds_epi16(
          _mm256_packs_epi32(bits_as<__m256i>(values[first]), bits_as<__m256i>(values[first + 1])),
          bits_as<__m256i>(zero_));
    };
    return bits_as<U8>(_mm256_packus_epi16(words(0), words(2)));
#elif defined(__SSE2__)
    const auto words = [&](size_t first) {
      return _mm_adds_epi16(
          _mm_packs_epi32(bits_as<__m128i>(values[first]), bits_as<__m128i>(values[first + 1])),
          bits_as<__m128i>(zero_));
    };
    return bits_as<U8>(_mm_packus_epi16(words(0), words(2)));
#elif defined(__wasm_simd128__)
    const auto words = [&](size_t first) {
      return wasm_i16x8_add_sat(wasm_i16x8_narrow_i32x4(values[first], values[first + 1]),
                                bits_as<v128_t>(zero_));
    };
    return bits_as<U8>(wasm_u8x16_narrow_i16x8(words(0), words(2)));
#else
    const auto words = [&](size_t first) {
      return vqaddq_s16(vqmovn_high_s32(vqmovn_s32(values[first]), values[first + 1]), zero_);
    };
    return vqmovun_high_s16(vqmovun_s16(words(0)), words(2));
#endif
  }

  I16 zero_;
  U8 lowest_;
  U8 highest_;
  U8 flip_;
};

}  // namespace idaten::kernels::IDATEN_ISA::integer_layers
