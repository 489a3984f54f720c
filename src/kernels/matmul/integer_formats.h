// The packed form of each block-quantised format: how one column goes into a panel, and how a
// block of the panel comes out into registers.
//
// A quad is four consecutive codes of a column, one to a byte, which is what a block dot takes.
#pragma once

#include "kernels/kernel_set.h"
#include "kernels/simd/simd.h"
#include "quant/blocks.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t block_quads = block_depth / 4;
inline constexpr size_t f16_vector_bytes = 2 * lanes;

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

// `Bits` bits of every code of a block. A word holds 8 / Bits quads of one column, a shift apart.
template <int Bits>
struct BitPlane {
  static constexpr size_t quads_per_word = 8 / Bits;
  static constexpr size_t bytes = Bits * vector_bytes;
  static constexpr uint32_t mask = 0x01010101U * ((1U << Bits) - 1);

  template <typename QuadAt>
  static IDATEN_INLINE void pack(const QuadAt& quad_at, size_t column, std::byte* plane) {
    IDATEN_UNROLL
    for (size_t word = 0; word < Bits; ++word) {
      uint32_t bits = 0;
      IDATEN_UNROLL
      for (size_t part = 0; part < quads_per_word; ++part) {
        const size_t quad = (word / dot_rows * quads_per_word + part) * dot_rows + word % dot_rows;
        bits |= (quad_at(quad) & mask) << (part * Bits);
      }
      const QuadPlace place = place_of_quad(word, column);
      store(plane + place.vector * vector_bytes + place.lane * 4, bits);
    }
  }

  // The bits arrive `Position` bits up in each byte.
  template <int Position = 0>
  static IDATEN_INLINE U32 quads(const std::byte* plane, size_t vector) {
    const size_t index = vector / (dot_rows * quads_per_word) * dot_rows + vector % dot_rows;
    const U32 word = load<U32>(plane + index * vector_bytes);
    const int shift = static_cast<int>(vector / dot_rows % quads_per_word) * Bits - Position;
    if constexpr (has_byte_shifts) {
      // From one end of a byte to the other, the shift itself clears the other bits.
      using U8 [[gnu::vector_size(vector_bytes)]] = uint8_t;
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

// What a format's codes mean: weight = scale * (code - zero) + minimum, with one scale and minimum
// for each of a block's groups. A signed code fills the top of its byte, and so multiplies as if it
// were 2^position times as large.
template <int Bits, int Zero, size_t Groups, bool HasMinimum, bool IsSigned = false>
struct CodeScheme {
  static constexpr int bits = Bits;
  static constexpr int zero = Zero;
  static constexpr size_t groups = Groups;
  static constexpr bool has_minimum = HasMinimum;
  static constexpr int position = IsSigned ? 8 - Bits : 0;

  static IDATEN_INLINE int value_of(uint8_t byte) {
    return IsSigned ? static_cast<int8_t>(byte) >> position : byte - Zero;
  }
};

// One plane, then an f16 scale and perhaps an f16 minimum.
template <typename Stored, int Bits, int Zero, bool HasMinimum>
struct OneScaleFormat {
  static constexpr bool is_signed = Bits >= least_signed_bits && Zero == 1 << (Bits - 1);
  using Scheme = CodeScheme<Bits, is_signed ? 0 : Zero, 1, HasMinimum, is_signed>;
  using Plane = BitPlane<Bits>;
  static constexpr size_t block_bytes = Plane::bytes + (HasMinimum ? 2 : 1) * f16_vector_bytes;

  static IDATEN_INLINE size_t block_offset(size_t block) { return block * block_bytes; }

  static IDATEN_INLINE void pack_block(const std::byte* row, size_t block, size_t lane,
                                       std::byte* panel) {
    const std::byte* stored = row + block * sizeof(Stored);
    const std::byte* codes = stored + offsetof(Stored, codes);
    std::byte* packed = panel + block_offset(block);
    const auto quad_at = [&](size_t quad) {
      const uint32_t biased = Bits == 8 ? load<uint32_t>(codes + 4 * quad) ^ 0x80808080
                                        : load<uint32_t>(codes + 4 * (quad % 4)) >> (quad / 4 * 4);
      return is_signed ? biased ^ (0x01010101U * Zero) : biased;
    };
    Plane::pack(quad_at, lane, packed);
    store(packed + Plane::bytes + 2 * lane, load<uint16_t>(stored + offsetof(Stored, scale)));
    if constexpr (HasMinimum) {
      store(packed + Plane::bytes + f16_vector_bytes + 2 * lane,
            load<uint16_t>(stored + offsetof(Stored, minimum)));
    }
  }

  static IDATEN_INLINE U32 quads(const std::byte* panel, size_t block, size_t quad) {
    return Plane::template quads<Scheme::position>(panel + block_offset(block), quad);
  }
  static IDATEN_INLINE F32 scales(const std::byte* panel, size_t block, size_t /*group*/) {
    return load_f16(panel + block_offset(block) + Plane::bytes);
  }
  static IDATEN_INLINE F32 minimums(const std::byte* panel, size_t block, size_t /*group*/) {
    return load_f16(panel + block_offset(block) + Plane::bytes + f16_vector_bytes);
  }
};

using Q8_0Format = OneScaleFormat<quant::Q8_0Block, 8, 128, false>;
using Q4_0Format = OneScaleFormat<quant::Q4_0Block, 4, 8, false>;
using Q4_1Format = OneScaleFormat<quant::Q4_1Block, 4, 0, true>;

// Two planes and two int8 scales a block. The f16 scale that eight blocks share follows the first.
struct Q6_KFormat {
  using Scheme = CodeScheme<6, 32, 2, false>;
  using Stored = quant::Q6_KBlock;
  using Low = BitPlane<4>;
  using High = BitPlane<2>;
  static constexpr size_t code_bytes = Low::bytes + High::bytes;
  static constexpr size_t block_bytes = code_bytes + 2 * lanes;

  static IDATEN_INLINE size_t block_offset(size_t block) {
    return block * block_bytes + pieces(block, 8) * f16_vector_bytes;
  }
  static IDATEN_INLINE size_t shared_scale_offset(size_t block) {
    return block / 8 * (8 * block_bytes + f16_vector_bytes) + block_bytes;
  }

  static IDATEN_INLINE void pack_block(const std::byte* row, size_t block, size_t lane,
                                       std::byte* panel) {
    const std::byte* stored = row + block / 8 * sizeof(Stored);
    const size_t half = block % 8 / 4;
    const size_t quarter = block % 4;
    const std::byte* low = stored + offsetof(Stored, low) + 64 * half + 32 * (quarter % 2);
    const std::byte* high = stored + offsetof(Stored, high) + 32 * half;
    std::byte* packed = panel + block_offset(block);
    Low::pack([&](size_t quad) { return load<uint32_t>(low + 4 * quad) >> (quarter / 2 * 4); },
              lane, packed);
    High::pack([&](size_t quad) { return load<uint32_t>(high + 4 * quad) >> (quarter * 2); }, lane,
               packed + Low::bytes);
    for (size_t group = 0; group < 2; ++group) {
      packed[code_bytes + group * lanes + lane] =
          stored[offsetof(Stored, group_scales) + block % 8 * 2 + group];
    }
    store(panel + shared_scale_offset(block) + 2 * lane,
          load<uint16_t>(stored + offsetof(Stored, scale)));
  }

  static IDATEN_INLINE U32 quads(const std::byte* panel, size_t block, size_t quad) {
    const std::byte* packed = panel + block_offset(block);
    return Low::quads(packed, quad) | High::quads<4>(packed + Low::bytes, quad);
  }
  // The product is exact: 11 significant bits times 8.
  static IDATEN_INLINE F32 scales(const std::byte* panel, size_t block, size_t group) {
    return load_f16(panel + shared_scale_offset(block)) *
           to_float(load_i8(panel + block_offset(block) + code_bytes + group * lanes));
  }
};

// A panel decoded to bytes and floats, without loss, so that many rows share the decoding.
template <typename CodeScheme>
struct DecodedFormat {
  using Scheme = CodeScheme;

  struct Block {
    U32 quads[block_quads];
    F32 factors[Scheme::groups][Scheme::has_minimum ? 2 : 1];
  };
  static constexpr size_t block_bytes = sizeof(Block);

  static IDATEN_INLINE size_t block_offset(size_t block) { return block * block_bytes; }

  template <typename Format>
  static IDATEN_INLINE void decode(const std::byte* panel, size_t block, Block& out) {
    IDATEN_UNROLL
    for (size_t quad = 0; quad < block_quads; ++quad) {
      out.quads[quad] = Format::quads(panel, block, quad);
    }
    IDATEN_UNROLL
    for (size_t group = 0; group < Scheme::groups; ++group) {
      out.factors[group][0] = Format::scales(panel, block, group);
      if constexpr (Scheme::has_minimum) {
        out.factors[group][1] = Format::minimums(panel, block, group);
      }
    }
  }

  static IDATEN_INLINE const Block& at(const std::byte* panel, size_t block) {
    return reinterpret_cast<const Block*>(panel)[block];
  }
  static IDATEN_INLINE U32 quads(const std::byte* panel, size_t block, size_t quad) {
    return at(panel, block).quads[quad];
  }
  static IDATEN_INLINE F32 scales(const std::byte* panel, size_t block, size_t group) {
    return at(panel, block).factors[group][0];
  }
  static IDATEN_INLINE F32 minimums(const std::byte* panel, size_t block, size_t group) {
    return at(panel, block).factors[group][1];
  }
};

}  // namespace idaten::kernels::IDATEN_ISA
