// Element types. Each says how `count` elements become the first lanes of a vector, and back.
#pragma once

#include "kernels/elementwise/entries.h"
#include "kernels/simd/bf16_stores.h"
#include "kernels/simd/bytes.h"

namespace idaten::kernels::IDATEN_ISA::elementwise {

struct Floats {
  static constexpr size_t bytes = 4;

  static IDATEN_INLINE F32 read(const std::byte* from, size_t count) {
    return load_floats(reinterpret_cast<const float*>(from), count);
  }
  static IDATEN_INLINE void write(std::byte* to, F32 values, size_t count) {
    store_floats(reinterpret_cast<float*>(to), values, count);
  }
};

// Without masked moves they must not pass as floats: the x87 unit changes a signalling NaN.
struct Integers {
  static constexpr size_t bytes = 4;

  static IDATEN_INLINE I32 read(const std::byte* from, size_t count) {
#ifdef __AVX2__
    return bits_as<I32>(Floats::read(from, count));
#else
    return bits_as<I32>(load_bytes<vector_bytes>(from, count * bytes));
#endif
  }
  static IDATEN_INLINE void write(std::byte* to, I32 values, size_t count) {
#ifdef __AVX2__
    Floats::write(to, bits_as<F32>(values), count);
#else
    store_bytes<vector_bytes>(to, bits_as<U8>(values), count * bytes);
#endif
  }
};

template <size_t Size, auto Load, auto Store>
struct Narrow {
  static constexpr size_t bytes = Size;

  static IDATEN_INLINE auto read(const std::byte* from, size_t count) {
    const auto packed = load_bytes<lanes * bytes>(from, count * bytes);
    return Load(&packed);
  }
  static IDATEN_INLINE void write(std::byte* to, auto values, size_t count) {
    ByteVector<lanes * bytes> packed;
    Store(&packed, values);
    store_bytes<lanes * bytes>(to, packed, count * bytes);
  }
};

IDATEN_INLINE I32 load_unsigned_bytes(const void* from) {
  return load_i8(from) & 0xff;
}

IDATEN_INLINE void store_unsigned_bytes(void* to, I32 values) {
  store_i8(to, (values ^ 0x80) - 0x80);
}

IDATEN_INLINE I32 load_unsigned_shorts(const void* from) {
  return bits_as<I32>(load_u16(from));
}

IDATEN_INLINE I32 load_shorts(const void* from) {
  return bits_as<I32>(load_u16(from) << 16) >> 16;
}

IDATEN_INLINE void store_shorts(void* to, I32 values) {
  store_upper_halves(to, bits_as<U32>(values) << 16);
}

// 2^16 is the first power of two that rounds to infinity.
IDATEN_INLINE void store_any_f16(void* to, F32 values) {
  store_f16(to, clamp(values, -0x1p16F, 0x1p16F));
}

using Bytes = Narrow<1, load_i8, store_i8>;
using UnsignedBytes = Narrow<1, load_unsigned_bytes, store_unsigned_bytes>;
using Shorts = Narrow<2, load_shorts, store_shorts>;
using UnsignedShorts = Narrow<2, load_unsigned_shorts, store_shorts>;
using Halves = Narrow<2, load_f16, store_any_f16>;
using BrainHalves = Narrow<2, load_bf16, store_bf16>;

// One element in every lane.
template <typename Element>
IDATEN_INLINE auto repeat(const std::byte* from) {
  return broadcast(Element::read(from, 1)[0]);
}

// A source is an element type for kernels that read many elements for each f32 that they write.
// What it reads can be added and compared. `steps` makes that a float, given how many terms it has,
// and `scaled` makes steps the numbers that they stand for.
template <typename Element>
struct FloatSource : Element {
  static IDATEN_INLINE F32 lowest() { return broadcast(-infinity); }
  static IDATEN_INLINE F32 greater(F32 a, F32 b) { return maximum(b, a); }
  static IDATEN_INLINE F32 steps(F32 values, int32_t /*terms*/ = 1) { return values; }
  static IDATEN_INLINE F32 scaled(F32 values) { return values; }
};

struct CodeSource {
  static constexpr size_t bytes = 1;

  int32_t mask;  // Takes the sign off a u8.
  int32_t zero;
  float scale;

  IDATEN_INLINE I32 read(const std::byte* from, size_t count) const {
    return Bytes::read(from, count) & mask;
  }
  // So far down that an empty window saturates.
  static IDATEN_INLINE I32 lowest() { return broadcast(INT32_MIN / 2); }
  static IDATEN_INLINE I32 greater(I32 a, I32 b) { return larger(a, b); }
  IDATEN_INLINE F32 steps(I32 values, int32_t terms = 1) const {
    return to_float(values - zero * terms);
  }
  IDATEN_INLINE F32 scaled(F32 values) const { return values * scale; }
};

IDATEN_INLINE void with_source(const Coding& coding, const auto& body) {
  if (coding.dtype == DType::F32) {
    body(FloatSource<Floats>());
  } else if (coding.dtype == DType::F16) {
    body(FloatSource<Halves>());
  } else if (coding.dtype == DType::BF16) {
    body(FloatSource<BrainHalves>());
  } else {
    body(CodeSource{coding.dtype == DType::U8 ? 0xff : -1, coding.zero, coding.scale});
  }
}

// Calls body(Count<Width>()) with the most bytes that a run of `length` can move at once.
template <size_t Width = vector_bytes>
IDATEN_INLINE void with_width(size_t length, const auto& body) {
  if (Width == 1 || length >= Width) {
    body(Count<Width>());
  } else if constexpr (Width > 1) {
    with_width<(Width > 16 ? Width / 2 : Width / 4)>(length, body);
  }
}

// Calls body(index) for pieces of Width that cover a run at least that long. The last may overlap.
template <size_t Width>
IDATEN_INLINE void for_each_overlapping(size_t length, const auto& body) {
  for (size_t index = 0; index < length; index += Width) {
    body(smaller(index, length - Width));
  }
}

}  // namespace idaten::kernels::IDATEN_ISA::elementwise
