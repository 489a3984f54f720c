// What the codes of quantised weights mean to a block dot, and how they lie in bit planes.
//
// A quad is four consecutive codes of a column, one to a byte, which is what a block dot takes.
#pragma once

#include "kernels/kernel_set.h"
#include "kernels/simd/transpose.h"
#include "quant/unpack.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t block_quads = block_depth / 4;

// All that a tile has to know of a format's codes. Formats that agree in it share their tiles.
template <int Bits, bool HasOffset, size_t Groups, bool HasMinimum>
struct Arithmetic {
  static constexpr int bits = Bits;
  static constexpr bool has_offset = HasOffset;
  static constexpr size_t groups = Groups;
  static constexpr bool has_minimum = HasMinimum;

  // Narrow codes leave room in an activation's byte to add one of them, as crossed_product.h does.
  // The activations lose a tenth or a fifth of a bit, on all tiers alike.
  static constexpr bool is_narrow = Bits <= 5;
  static constexpr int centre = 1 << (Bits - 1);
  static constexpr int largest_activation = is_narrow ? 128 - centre : 127;
};

// weight = scale * (code - Zero) + minimum, with one scale and minimum for each of a block's
// groups. A signed code fills the top of its byte, and so multiplies as if it were 2^position times
// as large.
template <int Bits, int Zero, size_t Groups, bool HasMinimum>
struct CodeScheme {
  static constexpr bool is_signed =
      Bits >= least_signed_bits && Bits % 4 == 0 && Zero == 1 << (Bits - 1);
  static constexpr int zero = is_signed ? 0 : Zero;
  static constexpr int position = is_signed ? 8 - Bits : 0;
  // A block dot sums as many steps in 16 bits as its codes allow, and a group has only so many.
  using Math = Arithmetic<larger(Bits, Groups == 1 ? 4 : 5), zero != 0, Groups, HasMinimum>;

  static IDATEN_INLINE constexpr uint8_t byte_of(int level) {
    return static_cast<uint8_t>(level * (1 << position) + zero);
  }
  static IDATEN_INLINE int level_of(uint8_t byte) {
    return is_signed ? static_cast<int8_t>(byte) >> position : byte - zero;
  }
};

template <typename Unpacker>
consteval int largest_level() {
  int largest = 0;
  if constexpr (Unpacker::has_levels) {
    for (const int8_t level : Unpacker::levels) {
      largest = larger(largest, larger(+level, -level));
    }
  } else if constexpr (requires { Unpacker::largest_level; }) {
    largest = Unpacker::largest_level;
  }
  return largest;
}

// Levels from a table or a codebook become the narrowest centred codes that hold them.
template <typename Unpacker, int Largest = largest_level<Unpacker>(),
          int Bits = Largest == 0   ? Unpacker::bits
                     : Largest < 8  ? 4
                     : Largest < 16 ? 5
                                    : 8>
using SchemeOf = CodeScheme < Bits,
      Largest == 0 ? Unpacker::zero : 1 << (Bits - 1), block_depth / Unpacker::group_values,
      Unpacker::has_minimum > ;

template <quant::Format Format>
struct StoredBlocks {
  using Unpacker = quant::Unpacker<Format>;
  using Stored = typename Unpacker::Block;
  using Scheme = SchemeOf<Unpacker>;
  using Math = typename Scheme::Math;
  static constexpr size_t runs = quant::info(Format).block_elements / block_depth;
};

// A block of a panel, without loss, in the form that a tile multiplies.
template <typename Math>
struct DecodedBlock {
  U32 quads[block_quads];
  F32 factors[Math::groups][Math::has_minimum ? 2 : 1];  // The scale, then the minimum.
};

// The even lanes of two vectors laid end to end, or the odd ones.
template <typename Vector>
IDATEN_INLINE Vector alternate_lanes(size_t parity, Vector first, Vector second) {
  const auto pick = [&](auto source) {
    return bits_as<Vector>(shuffle(bits_as<F32>(first), bits_as<F32>(second), source));
  };
  return parity == 0 ? pick([](size_t lane) { return 2 * lane; })
                     : pick([](size_t lane) { return 2 * lane + 1; });
}

IDATEN_INLINE U32 add_to_bytes(U32 bytes, int addend) {
  return bits_as<U32>(bits_as<U8>(bytes) + static_cast<uint8_t>(addend));
}

// A block of a panel is eight vectors of quads. Each holds one quad of every column or, for a
// block dot of two rows, two quads of half of the columns.
struct QuadPlace {
  size_t vector;
  size_t lane;
};

IDATEN_INLINE QuadPlace place_of_quad(size_t quad, size_t column) {
  constexpr size_t columns = lanes / dot_rows;
  return dot_rows == 1 ? QuadPlace{quad, column}
                       : QuadPlace{quad / dot_rows * dot_rows + column / columns,
                                   column % columns * dot_rows + quad % dot_rows};
}

// Vector number `vector` of a block, from two neighbouring quads of every column.
IDATEN_INLINE U32 place_quads(size_t vector, U32 even, U32 odd) {
  if constexpr (dot_rows == 1) {
    return vector % 2 == 0 ? even : odd;
  }
  const F32 both[2] = {bits_as<F32>(even), bits_as<F32>(odd)};
  return bits_as<U32>(vector % 2 == 0 ? interleave<0>(both) : interleave<1>(both));
}

// `Bits` bits of every code of a block. A word holds 8 / Bits quads of one column, a shift apart.
template <int Bits>
struct BitPlane {
  static constexpr size_t quads_per_word = 8 / Bits;
  static constexpr size_t bytes = Bits * vector_bytes;
  static constexpr uint32_t mask = 0x01010101U * ((1U << Bits) - 1);
  // A column's words alternate as its quads do, unless it has only one.
  static constexpr size_t ways = Bits == 1 ? 1 : dot_rows;

  static IDATEN_INLINE size_t word_of(size_t quad) {
    return quad / (ways * quads_per_word) * ways + quad % ways;
  }
  static IDATEN_INLINE int shift_of(size_t quad) {
    return static_cast<int>(quad / ways % quads_per_word) * Bits;
  }

  // Takes the bits from bit `first` of each code.
  static IDATEN_INLINE void pack(const U32 (&quads)[block_quads], int first, std::byte* plane) {
    U32 words[Bits] = {};
    IDATEN_UNROLL
    for (size_t quad = 0; quad < block_quads; ++quad) {
      words[word_of(quad)] |= (quads[quad] >> first & mask) << shift_of(quad);
    }
    IDATEN_UNROLL
    for (size_t word = 0; word < Bits; ++word) {
      const U32* pair = words + word / ways * ways;
      store(plane + word * vector_bytes,
            ways == 1 ? words[word] : place_quads(word, pair[0], pair[ways - 1]));
    }
  }

  // The bits arrive `Position` bits up in each byte.
  template <int Position = 0>
  static IDATEN_INLINE U32 quads(const std::byte* plane, size_t vector) {
    U32 word = load<U32>(plane + word_of(vector) * vector_bytes);
    int shift = shift_of(vector) - Position;
    if constexpr (ways != dot_rows) {
      word = place_quads(vector, word, word >> 1);
      shift -= static_cast<int>(vector % 2);
    }
    if constexpr (has_byte_shifts) {
      // From one end of a byte to the other, the shift itself clears the other bits.
      if (shift == 8 - Bits) {
        return bits_as<U32>(bits_as<U8>(word) >> (8 - Bits));
      }
      if (shift == Bits - 8) {
        return bits_as<U32>(bits_as<U8>(word) << (8 - Bits));
      }
    }
    return (shift >= 0 ? word >> shift : word << -shift) & (mask << Position);
  }
};

// Codes of any width, as one plane or two.
template <int Bits>
struct BitPlanes {
  static constexpr int low_bits = Bits == 3 ? 2 : Bits == 5 || Bits == 6 ? 4 : Bits;
  static constexpr size_t bytes = Bits * vector_bytes;
  using Low = BitPlane<low_bits>;

  static IDATEN_INLINE void pack(const U32 (&quads)[block_quads], std::byte* planes) {
    Low::pack(quads, 0, planes);
    if constexpr (Bits > low_bits) {
      BitPlane<Bits - low_bits>::pack(quads, low_bits, planes + Low::bytes);
    }
  }

  template <int Position>
  static IDATEN_INLINE U32 quads(const std::byte* planes, size_t vector) {
    U32 codes = Low::template quads<Position>(planes, vector);
    if constexpr (Bits > low_bits) {
      codes |= BitPlane<Bits - low_bits>::template quads<low_bits>(planes + Low::bytes, vector);
    }
    return codes;
  }
};

}  // namespace idaten::kernels::IDATEN_ISA
