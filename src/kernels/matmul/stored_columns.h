// Packing starts by turning the stored rows of a panel's columns on their side, so that a vector
// holds the same four bytes of every column. All else is then done to the whole panel at once.
#pragma once

#include <type_traits>

#include "kernels/simd/bf16_stores.h"
#include "kernels/simd/transpose.h"

namespace idaten::kernels::IDATEN_ISA {

// Up to `lanes` stored rows, one after another.
struct StoredColumns {
  const std::byte* data;
  size_t count;
  size_t bytes;  // Of each.

  // The `lanes` words from `offset` on. Whatever lies outside the rows is zero.
  IDATEN_INLINE void load_words(size_t offset, U32* words) const {
    const std::byte* from = data + offset;
    size_t stride = bytes;
    U32 edge[lanes];
    if (count != lanes || offset + vector_bytes > bytes) [[unlikely]] {
      copy_edge(offset, edge);
      from = reinterpret_cast<const std::byte*>(edge);
      stride = vector_bytes;
    }
    U32 square[lanes];
    IDATEN_UNROLL
    for (size_t column = 0; column < lanes; ++column) {
      square[column] = load<U32>(from + column * stride);
    }
    transpose(square);
    IDATEN_UNROLL
    for (size_t word = 0; word < lanes; ++word) {
      words[word] = square[word];
    }
  }

  // Rounds `size` up to whole vectors, and adds spare words of zero for reads that straddle the
  // end.
  static constexpr size_t spare_words = 2;
  [[gnu::noinline]] void load_stretch(size_t offset, size_t size, U32* words) const {
    for (size_t done = 0; done < size; done += vector_bytes, words += lanes) {
      load_words(offset + done, words);
    }
    for (size_t word = 0; word < spare_words; ++word) {
      words[word] = U32{};
    }
  }

 private:
  [[gnu::noinline]] void copy_edge(size_t offset, U32* edge) const {
    for (size_t column = 0; column < lanes; ++column) {
      edge[column] = U32{};
      if (column < count) {
        __builtin_memcpy(edge + column, data + column * bytes + offset,
                         smaller(vector_bytes, bytes - offset));
      }
    }
  }
};

// Both keep the low bits of each lane.
IDATEN_INLINE void store_halves(void* to, U32 values) {
  store_upper_halves(to, values << 16);
}

IDATEN_INLINE void store_bytes(void* to, U32 values) {
  store_i8(to, bits_as<I32>(values << 24) >> 24);
}

// Writes `Unit` bytes of each column in turn. The last unit is filled up with zeros.
template <size_t Unit>
[[gnu::noinline]] void interleave_columns(StoredColumns columns, std::byte* panel) {
  static_assert(Unit == 2 || Unit == 4 || Unit == 8);
  for (size_t offset = 0; offset < columns.bytes; offset += vector_bytes) {
    U32 words[lanes];
    columns.load_words(offset, words);
    IDATEN_UNROLL
    for (size_t unit = 0; unit < vector_bytes / Unit; ++unit) {
      if (offset + unit * Unit >= columns.bytes) {
        break;
      }
      std::byte* to = panel + (offset + unit * Unit) * lanes;
      if constexpr (Unit == 2) {
        store_halves(to, words[unit / 2] >> (unit % 2 * 16));
      } else if constexpr (Unit == 4) {
        store(to, words[unit]);
      } else {
        const U32 both[2] = {words[2 * unit], words[2 * unit + 1]};
        store(to, interleave<0>(both));
        store(to + vector_bytes, interleave<1>(both));
      }
    }
  }
}

// The reader, for quant/unpack.h, of one stored block of each column. It is asked for the fields
// of the first column's block, and takes only their places from that.
struct EveryColumn {
  const void* block;
  const U32* words;
  size_t lead;  // How many bytes of the first word come before the block.

  IDATEN_INLINE U32 quad(const void* bytes) const { return word_at(offset_of(bytes)); }

  template <typename Field>
  IDATEN_INLINE U32 value(const Field& field) const {
    using Lanes = std::conditional_t<std::is_signed_v<Field>, I32, U32>;
    constexpr size_t spare_bits = 32 - 8 * sizeof(Field);
    const size_t offset = offset_of(&field);
    const U32 at_top = word_at(offset / 4 * 4) << (spare_bits - offset % 4 * 8);
    return bits_as<U32>(bits_as<Lanes>(at_top) >> spare_bits);
  }

 private:
  IDATEN_INLINE size_t offset_of(const void* field) const {
    return static_cast<const std::byte*>(field) - static_cast<const std::byte*>(block);
  }

  IDATEN_INLINE U32 word_at(size_t offset) const {
    const size_t skipped = lead + offset % 4;
    const U32* word = words + offset / 4 + skipped / 4;
    const size_t shift = skipped % 4 * 8;
    return shift == 0 ? word[0] : word[0] >> shift | word[1] << (32 - shift);
  }
};

}  // namespace idaten::kernels::IDATEN_ISA
