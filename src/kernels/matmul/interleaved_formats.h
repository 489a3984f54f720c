// The formats that bit planes would enlarge: those with a codebook, and TQ1_0. A panel keeps their
// stored blocks, with the columns interleaved 16 bits at a time, so one load brings a field of all
// of them. quant/blocks.h says where the fields are.
#pragma once

#include "kernels/matmul/codes.h"
#include "kernels/matmul/stored_columns.h"
#include "quant/unpack.h"

namespace idaten::kernels::IDATEN_ISA {

// One stored block of each of a panel's columns, and which of its runs of 32 values is wanted.
struct InterleavedRun {
  const std::byte* data;
  size_t run;

  // Offsets are even, and a field lies within 16 bits.
  IDATEN_INLINE const std::byte* address(size_t offset) const { return data + offset * lanes; }
  IDATEN_INLINE U32 bits(size_t offset, size_t first, int count) const {
    return load_u16(address(offset + first / 16 * 2)) >> (first % 16) & ((1U << count) - 1);
  }
  IDATEN_INLINE U32 word(size_t offset) const {
    return load_u16(address(offset)) | load_u16(address(offset + 2)) << 16;
  }
};

using Quads = U32[block_quads];

// Fills the quads from one codebook entry after another. Plain loads do it, because a gather is
// slower than they are on AMD's cores and most tiers have none.
template <typename Entry, size_t Size, typename IndexOf>
IDATEN_INLINE void look_up(const quant::Codebook<Entry, Size>& codebook, Quads& quads,
                           const IndexOf& index_of) {
  constexpr size_t count = block_depth / sizeof(Entry);
  uint32_t indices[count * lanes];
  for_each_pair<count, 1>(
      [&](size_t index, size_t /*only*/) { store(indices + index * lanes, index_of(index)); });
  Entry entries[count * lanes];
  const uint32_t* in_memory = opaque(+indices);
#pragma GCC unroll 8
  for (size_t index = 0; index < count * lanes; ++index) {
    entries[index] = *opaque(codebook.entries + in_memory[index]);
  }
  IDATEN_UNROLL
  for (size_t quad = 0; quad < block_quads; ++quad) {
    const auto vector = [&](size_t index) {
      return load<U32>(entries + index * vector_bytes / sizeof(Entry));  // NOLINT(*-sizeof-*)
    };
    quads[quad] = sizeof(Entry) == 4
                      ? vector(quad)
                      : alternate_lanes(quad % 2, vector(quad & ~size_t{1}), vector(quad | 1));
  }
}

IDATEN_INLINE U32 in_each_byte(U32 byte) {
  const U32 two = byte | byte << 8;
  return two | two << 16;
}

// Value i is negated if bit i is set.
IDATEN_INLINE void apply_signs(U32 signs, Quads& quads) {
  IDATEN_UNROLL
  for (size_t quad = 0; quad < block_quads; ++quad) {
    const U32 own = in_each_byte(signs >> (quad / 2 * 8) & 0xff) & 0x08040201U << (quad % 2 * 4);
    const U8 magnitudes = bits_as<U8>(quads[quad]);
    quads[quad] = bits_as<U32>(bits_as<U8>(own) != 0 ? -magnitudes : magnitudes);
  }
}

// Four runs of seven signs become bytes, whose eighth bits make the number of set bits even.
template <typename SevenOf>
IDATEN_INLINE U32 with_parity(const SevenOf& seven_of) {
  const U32 bytes = seven_of(0) | seven_of(1) << 8 | seven_of(2) << 16 | seven_of(3) << 24;
  U32 parity = bytes ^ bytes << 4;
  parity ^= parity << 2;
  return bytes | ((parity ^ parity << 1) & 0x80808080);
}

// From a quant::SignsAndScale. Returns the group's factor.
IDATEN_INLINE U32 apply_signs_and_scale(U32 word, Quads& quads) {
  apply_signs(with_parity([&](size_t index) { return word >> (7 * index) & 127; }), quads);
  return word >> 28;
}

// Each sets a run's levels as signed bytes, and for each group the s of its factor 2 s + 1.
IDATEN_INLINE void read_run(const quant::IQ2_XXSBlock* /*type*/, InterleavedRun from, Quads& quads,
                            U32* factors) {
  const size_t group = offsetof(quant::IQ2_XXSBlock, groups) + 8 * from.run;
  look_up(quant::iq2_xxs_codebook, quads,
          [&](size_t index) { return from.bits(group, 8 * index, 8); });
  factors[0] = apply_signs_and_scale(from.word(group + 4), quads);
}

template <typename Block>
IDATEN_INLINE void read_two_nibbles(InterleavedRun from, U32* factors) {
  const U32 both = from.bits(offsetof(Block, group_scales), 8 * from.run, 8);
  factors[0] = both & 15;
  factors[1] = both >> 4;
}

IDATEN_INLINE void read_run(const quant::IQ2_XSBlock* /*type*/, InterleavedRun from, Quads& quads,
                            U32* factors) {
  const size_t codes = offsetof(quant::IQ2_XSBlock, codes) + 8 * from.run;
  look_up(quant::iq2_xs_codebook, quads,
          [&](size_t index) { return from.bits(codes, 16 * index, 9); });
  apply_signs(with_parity([&](size_t index) { return from.bits(codes, 16 * index + 9, 7); }),
              quads);
  read_two_nibbles<quant::IQ2_XSBlock>(from, factors);
}

IDATEN_INLINE void read_run(const quant::IQ2_SBlock* /*type*/, InterleavedRun from, Quads& quads,
                            U32* factors) {
  using Block = quant::IQ2_SBlock;
  const U32 high = from.bits(offsetof(Block, high), 8 * from.run, 8);
  look_up(quant::iq2_s_codebook, quads, [&](size_t index) {
    return from.bits(offsetof(Block, low) + 4 * from.run, 8 * index, 8) | (high >> (2 * index) & 3)
                                                                              << 8;
  });
  apply_signs(from.word(offsetof(Block, signs) + 4 * from.run), quads);
  read_two_nibbles<Block>(from, factors);
}

IDATEN_INLINE void read_run(const quant::IQ3_XXSBlock* /*type*/, InterleavedRun from, Quads& quads,
                            U32* factors) {
  using Block = quant::IQ3_XXSBlock;
  look_up(quant::iq3_xxs_codebook, quads, [&](size_t index) {
    return from.bits(offsetof(Block, indices) + 8 * from.run, 8 * index, 8);
  });
  factors[0] = apply_signs_and_scale(from.word(offsetof(Block, signs) + 4 * from.run), quads);
}

IDATEN_INLINE void read_run(const quant::IQ3_SBlock* /*type*/, InterleavedRun from, Quads& quads,
                            U32* factors) {
  using Block = quant::IQ3_SBlock;
  const U32 high = from.bits(offsetof(Block, high), 8 * from.run, 8);
  look_up(quant::iq3_s_codebook, quads, [&](size_t index) {
    return from.bits(offsetof(Block, low) + 8 * from.run, 8 * index, 8) | (high >> index & 1) << 8;
  });
  apply_signs(from.word(offsetof(Block, signs) + 4 * from.run), quads);
  factors[0] = from.bits(offsetof(Block, group_scales), 4 * from.run, 4);
}

// The codebook is shifted up by an eighth. Where a bit says so, this shifts it down instead.
template <typename BitOf>
IDATEN_INLINE void apply_shifts(Quads& quads, const BitOf& bit_of) {
  IDATEN_UNROLL
  for (size_t quad = 0; quad < block_quads; ++quad) {
    const U32 lowering = -bit_of(quad / 2) & 0x02020202;
    quads[quad] = bits_as<U32>(bits_as<U8>(quads[quad]) - bits_as<U8>(lowering));
  }
}

IDATEN_INLINE void read_run(const quant::IQ1_SBlock* /*type*/, InterleavedRun from, Quads& quads,
                            U32* factors) {
  using Block = quant::IQ1_SBlock;
  const U32 group = from.bits(offsetof(Block, groups) + 2 * from.run, 0, 16);
  look_up(quant::iq1_codebook, quads, [&](size_t index) {
    return from.bits(offsetof(Block, low) + 4 * from.run, 8 * index, 8) | (group >> (3 * index) & 7)
                                                                              << 8;
  });
  apply_shifts(quads, [&](size_t /*index*/) { return group >> 15; });
  factors[0] = group >> 12 & 7;
}

IDATEN_INLINE void read_run(const quant::IQ1_MBlock* /*type*/, InterleavedRun from, Quads& quads,
                            U32* factors) {
  using Block = quant::IQ1_MBlock;
  const U32 high = from.bits(offsetof(Block, high) + 2 * from.run, 0, 16);
  look_up(quant::iq1_codebook, quads, [&](size_t index) {
    return from.bits(offsetof(Block, low) + 4 * from.run, 8 * index, 8) | (high >> (4 * index) & 7)
                                                                              << 8;
  });
  apply_shifts(quads, [&](size_t index) { return high >> (4 * index + 3) & 1; });
  const U32 both = from.bits(offsetof(Block, scales) + from.run / 2 * 2, from.run % 2 * 6, 6);
  factors[0] = both & 7;
  factors[1] = both >> 3;
}

IDATEN_INLINE void read_run(const quant::TQ1_0Block* /*type*/, InterleavedRun from, Quads& quads,
                            U32* factors) {
  static constexpr uint16_t powers_of_three[] = {1, 3, 9, 27, 81};
  IDATEN_UNROLL
  for (size_t quad = 0; quad < block_quads; ++quad) {
    const size_t index = block_depth * from.run + 4 * quad;
    const size_t offset = index < 160 ? 4 * quad : index < 240 ? 32 + quad % 4 * 4 : 48;
    const size_t place = index < 160 ? from.run : index < 240 ? (index - 160) / 16 : quad % 4;
    // Multiplying in the top of 16 bits drops the digits before the one that is wanted.
    const auto tripled = [&](U16 tops) { return (tops * powers_of_three[place] >> 8) * 3; };
    const U16 bytes = bits_as<U16>(from.word(offset));
    const U16 digits = tripled(bytes << 8) >> 8 | (tripled(bytes & 0xff00) & 0xff00);
    quads[quad] = add_to_bytes(bits_as<U32>(digits), -1);
  }
  factors[0] = U32{};
}

template <quant::Format Format>
struct InterleavedFormat : StoredBlocks<Format> {
  using Base = StoredBlocks<Format>;
  using Base::runs;
  using typename Base::Math;
  using typename Base::Scheme;
  using typename Base::Stored;
  static constexpr size_t block_bytes = lanes * sizeof(Stored) / runs;

  static IDATEN_INLINE size_t block_offset(size_t block) { return block * block_bytes; }

  static void pack_panel(const std::byte* stored, size_t columns, size_t depth, std::byte* panel) {
    interleave_columns<2>({stored, columns, block_offset(depth / block_depth) / lanes}, panel);
  }

  // Not inlined: every kind of decoded block shares it.
  [[gnu::noinline, gnu::flatten]] static void decode(const std::byte* panel, size_t block,
                                                     DecodedBlock<Math>& out) {
    const InterleavedRun from = {panel + block_offset(block / runs * runs), block % runs};
    Quads quads;
    U32 factors[Math::groups];
    read_run(static_cast<const Stored*>(nullptr), from, quads, factors);
    IDATEN_UNROLL
    for (size_t vector = 0; vector < block_quads; ++vector) {
      const U32 levels = place_quads(vector, quads[vector & ~size_t{1}], quads[vector | 1]);
      out.quads[vector] = add_to_bytes(levels, Scheme::zero);
    }
    const F32 scale = scales(from) * Base::Unpacker::unit;
    for (size_t group = 0; group < Math::groups; ++group) {
      out.factors[group][0] = scale * to_float(bits_as<I32>(2 * factors[group] + 1));
    }
  }

 private:
  static_assert(Scheme::position == 0);

  static IDATEN_INLINE F32 scales(InterleavedRun from) {
    if constexpr (Format == quant::Format::IQ1_M) {
      using Halves [[gnu::vector_size(2 * lanes)]] = uint16_t;
      Halves bits = {};
      for (size_t part = 0; part < 4; ++part) {
        bits |= load<Halves>(from.address(offsetof(Stored, scales) + 2 * part)) >> 12 << (4 * part);
      }
      return load_f16(&bits);
    } else {
      return load_f16(from.address(offsetof(Stored, scale)));
    }
  }
};

}  // namespace idaten::kernels::IDATEN_ISA
