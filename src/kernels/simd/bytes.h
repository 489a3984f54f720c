// Vectors of bytes and 16-bit words: partial loads and stores, narrowing, and a table of 256.
#pragma once

#include "kernels/simd/simd.h"

#ifdef __aarch64__
#include <arm_neon.h>
#endif

namespace idaten::kernels::IDATEN_ISA {

#if defined(__AVX512BW__) && !defined(IDATEN_PORTABLE_VECTORS)
#define IDATEN_MASKED_BYTES
inline constexpr bool has_masked_bytes = true;
#else
inline constexpr bool has_masked_bytes = false;
#endif

template <size_t Size>
struct BytesOf {
  using Vector [[gnu::vector_size(Size)]] = uint8_t;
};
template <size_t Size>
using ByteVector = typename BytesOf<Size>::Vector;

// For up to 2 * Size bytes, as two moves that may overlap.
template <size_t Size>
inline void copy_few(void* to, const void* from, size_t count) {
  if (count >= Size) {
    __builtin_memcpy(to, from, Size);
    __builtin_memcpy(static_cast<char*>(to) + count - Size,
                     static_cast<const char*>(from) + count - Size, Size);
  } else if constexpr (Size > 1) {
    copy_few<Size / 2>(to, from, count);
  }
}

// A mask serves for a whole vector too, which spares a branch unless the count is known.
IDATEN_INLINE bool moves_whole(size_t count, size_t size) {
  return (!has_masked_bytes || __builtin_constant_p(count)) && count == size;
}

IDATEN_INLINE uint64_t byte_mask(size_t count) {
  return (uint64_t{count < 64} << count % 64) - 1;
}

// Both touch only `count` bytes of memory. The rest load as zero.
template <size_t Size = vector_bytes>
IDATEN_INLINE ByteVector<Size> load_bytes(const void* from, size_t count) {
  if (moves_whole(count, Size)) {
    return load<ByteVector<Size>>(from);
  }
#ifdef IDATEN_MASKED_BYTES
  if constexpr (Size == 64) {
    return bits_as<ByteVector<Size>>(_mm512_maskz_loadu_epi8(byte_mask(count), from));
  } else if constexpr (Size == 32) {
    return bits_as<ByteVector<Size>>(_mm256_maskz_loadu_epi8(byte_mask(count), from));
  } else {
    return bits_as<ByteVector<Size>>(_mm_maskz_loadu_epi8(byte_mask(count), from));
  }
#else
  ByteVector<Size> bytes{};
  copy_few<Size / 2>(&bytes, from, count);
  return bytes;
#endif
}

// A store that is no wider than the most that it can be given crosses fewer cache lines.
template <size_t Most = vector_bytes, typename Bytes>
IDATEN_INLINE void store_bytes(void* to, Bytes bytes, size_t count) {
  if (moves_whole(count, sizeof bytes)) {
    store(to, bytes);
    return;
  }
  const Bytes copy = bytes;
#ifdef IDATEN_MASKED_BYTES
  if constexpr (Most <= 16) {
    _mm_mask_storeu_epi8(to, byte_mask(count), load<__m128i>(&copy));
  } else if constexpr (Most <= 32) {
    _mm256_mask_storeu_epi8(to, byte_mask(count), load<__m256i>(&copy));
  } else {
    _mm512_mask_storeu_epi8(to, byte_mask(count), bits_as<__m512i>(copy));
  }
#else
  copy_few<sizeof bytes / 2>(to, &copy, count);
#endif
}

// Four vectors of values that fit in a signed byte, in their order.
IDATEN_INLINE U8 pack_signed_bytes(const I32 (&parts)[4]) {
#if defined(__AVX512BW__)
  const auto part = [&](size_t index) { return bits_as<__m512i>(parts[index]); };
  const __m512i packed = _mm512_packs_epi16(_mm512_packs_epi32(part(0), part(1)),
                                            _mm512_packs_epi32(part(2), part(3)));
  const I32 order = (lane_indices() & 3) * 4 + (lane_indices() >> 2);
  return bits_as<U8>(_mm512_maskz_permutexvar_epi32(all_lanes, bits_as<__m512i>(order), packed));
#elif defined(__AVX2__)
  const auto part = [&](size_t index) { return bits_as<__m256i>(parts[index]); };
  const __m256i packed = _mm256_packs_epi16(_mm256_packs_epi32(part(0), part(1)),
                                            _mm256_packs_epi32(part(2), part(3)));
  const I32 order = (lane_indices() & 1) * 4 + (lane_indices() >> 1);
  return bits_as<U8>(_mm256_permutevar8x32_epi32(packed, bits_as<__m256i>(order)));
#elif defined(__wasm_simd128__)
  return bits_as<U8>(wasm_i8x16_narrow_i16x8(wasm_i16x8_narrow_i32x4(parts[0], parts[1]),
                                             wasm_i16x8_narrow_i32x4(parts[2], parts[3])));
#else
  std::byte packed[vector_bytes];
  IDATEN_UNROLL
  for (size_t part = 0; part < 4; ++part) {
    store_i8(packed + part * lanes, parts[part]);
  }
  return load<U8>(packed);
#endif
}

// Lanes whose sum is that of the bytes.
IDATEN_INLINE I32 sums_of_bytes(U8 bytes) {
#if defined(__AVX512BW__)
  return bits_as<I32>(_mm512_sad_epu8(bits_as<__m512i>(bytes), __m512i{}));
#elif defined(__AVX2__)
  return bits_as<I32>(_mm256_sad_epu8(bits_as<__m256i>(bytes), __m256i{}));
#else
  const auto pairs = bits_as<U32>((bits_as<U16>(bytes) & 0xff) + (bits_as<U16>(bytes) >> 8));
  return bits_as<I32>((pairs & 0xffff) + (pairs >> 16));
#endif
}

// Gives each byte's entry. The top bit of each is first XORed with that of `flip`, 0 or 0x80.
class WholeTable {
 public:
  IDATEN_INLINE WholeTable(const std::byte* entries, uint8_t flip) {
    __builtin_memcpy(entries_ + flip, entries, 128);
    __builtin_memcpy(entries_ + (flip ^ 128), entries + 128, 128);
#if defined(__AVX2__) && !defined(__AVX512BW__)
    for (size_t index = 256; index-- > 0;) {
      entries_[index] ^= index % 128 < 16 ? 0 : entries_[index - 16];
    }
#endif
  }

  // No tier may count on AVX-512 VBMI, so the caller says whether the CPU has it.
  IDATEN_INLINE U8 find(U8 indices, [[maybe_unused]] bool has_vbmi) const {
#if defined(__AVX512BW__)
    const auto quarter = [&](size_t index) { return load<__m512i>(entries_ + 64 * index); };
    if (has_vbmi) {
      const auto half = [&](size_t first) {
        auto found = bits_as<__m512i>(indices);
        asm volatile("vpermi2b %2, %1, %0"
                     : "+v"(found)
                     : "v"(quarter(first)), "v"(quarter(first + 1)));
        return found;
      };
      return bits_as<U8>(
          _mm512_mask_blend_epi8(_mm512_movepi8_mask(bits_as<__m512i>(indices)), half(0), half(2)));
    }
    // Each index picks a word, and then a half of it.
    const auto pair_of = [&](U16 index) {
      const auto word = bits_as<__m512i>(index >> 1);
      return _mm512_mask_blend_epi16(_mm512_test_epi16_mask(word, _mm512_set1_epi16(64)),
                                     _mm512_permutex2var_epi16(quarter(0), word, quarter(1)),
                                     _mm512_permutex2var_epi16(quarter(2), word, quarter(3)));
    };
    const auto words = bits_as<U16>(indices);
    const auto places = bits_as<__m512i>((words & 0x0101) + (lane_pairs() & 0x0e0e));
    return bits_as<U8>(_mm512_mask_shuffle_epi8(_mm512_shuffle_epi8(pair_of(words), places),
                                                0xaaaaaaaaaaaaaaaa, pair_of(words >> 8), places));
#elif defined(__AVX2__)
    // A shuffle gives zero for a negative index, and each row of 16 holds its difference from the
    // row before. So the rows up to an index's own add up to its entry.
    const auto original = bits_as<__m256i>(indices);
    auto rest = bits_as<U8>(indices & 127);
    U32 halves[2] = {};
    IDATEN_UNROLL
    for (size_t row = 0; row < 128; row += 16, rest -= 16) {
      halves[0] ^= look_up_bytes(load<ByteTable>(entries_ + row), bits_as<U32>(rest));
      halves[1] ^= look_up_bytes(load<ByteTable>(entries_ + 128 + row), bits_as<U32>(rest));
    }
    return bits_as<U8>(
        _mm256_blendv_epi8(bits_as<__m256i>(halves[0]), bits_as<__m256i>(halves[1]), original));
#elif defined(__aarch64__)
    uint8x16_t found = vqtbl4q_u8(vld1q_u8_x4(entries_), bits_as<uint8x16_t>(indices));
    IDATEN_UNROLL
    for (uint8_t first = 64; first != 0; first += 64) {
      found =
          vqtbx4q_u8(found, vld1q_u8_x4(entries_ + first), bits_as<uint8x16_t>(indices - first));
    }
    return bits_as<U8>(found);
#elif defined(__wasm_simd128__)
    // A swizzle gives zero for an index beyond its row.
    v128_t found = {};
    IDATEN_UNROLL
    for (size_t row = 0; row < 256; row += 16, indices -= 16) {
      found |= wasm_i8x16_swizzle(load<v128_t>(entries_ + row), bits_as<v128_t>(indices));
    }
    return bits_as<U8>(found);
#else
    for (size_t index = 0; index < vector_bytes; ++index) {
      indices[index] = entries_[indices[index]];
    }
    return indices;
#endif
  }

 private:
  // Both bytes of a word hold the place of its first.
  static IDATEN_INLINE U16 lane_pairs() {
    return bits_as<U16>(lane_indices() * 0x04040404 + 0x02020000);
  }

  uint8_t entries_[256];
};

}  // namespace idaten::kernels::IDATEN_ISA
