// How a KV head lies in a page: its layout, and the writing of a position.
//
// Keys are [positions / lanes][head size][lanes] and values [positions][padded head size]. Scores
// then vectorise across positions and outputs across the head, so both products are one
// broadcast-and-multiply loop with no horizontal sums. Q8_0's f16 scales come before both,
// arranged likewise with blocks in place of elements.
#pragma once

#include "kernels/attention/kernels.h"
#include "kernels/simd/math.h"

namespace idaten::kernels::IDATEN_ISA {

inline constexpr size_t code_block = 32;
inline constexpr size_t widest_tile = 4 * lanes;

// The keys or the values of a page.
struct Sheet {
  size_t scales;  // Both from the head's start.
  size_t offset;
  size_t position_bytes;
};

struct HeadLayout {
  size_t size;
  size_t width;   // Of a row of sums, in whole tiles.
  size_t blocks;  // Zero for f16.
  size_t scale_bytes;
  Sheet keys;
  Sheet values;
  size_t bytes;

  explicit HeadLayout(const CachedHead& head)
      : size(head.size),
        width(pieces(size, widest_tile) * widest_tile),
        blocks(head.format == quant::Format::Q8_0 ? pieces(size, code_block) : 0),
        scale_bytes(page_positions * blocks * 2) {
    const size_t element = blocks == 0 ? 2 : 1;
    const size_t row = pieces(size, lanes) * lanes * element;
    keys = {0, 2 * scale_bytes, size * element};
    values = {scale_bytes, keys.offset + page_positions * keys.position_bytes, row};
    // A tile reads past the end of a row, and so of the last one.
    bytes = values.offset + page_positions * row +
            pieces(width * element - row, cache_line) * cache_line;
  }
};

// Values are always finite as they are stored, since even a masked weight of zero would carry NaN
// into the other tokens of a tile. A position with a NaN gets NaN for its key instead, which
// reaches exactly the tokens that see it.
class PositionWriter {
 public:
  PositionWriter(const HeadLayout& layout, size_t slot, std::byte* head)
      : layout_(layout), slot_(slot), head_(head) {}

  void write(const float* key, const float* value) {
    std::byte* value_row = head_ + layout_.values.offset + slot_ * layout_.values.position_bytes;
    std::byte* key_group =
        head_ + layout_.keys.offset + slot_ / lanes * lanes * layout_.keys.position_bytes;
    // A key's first f16, which is an element or a scale.
    uint16_t* first = nullptr;
    if (layout_.blocks == 0) {
      first = reinterpret_cast<uint16_t*>(key_group) + slot_ % lanes;
      for_each_vector(layout_.size, [&](size_t index, size_t count) {
        store_f16(value_row + 2 * index, finite(value + index, count));
        uint16_t halves[lanes];
        store_f16(halves, finite(key + index, count));
        scatter(halves, count, first + index * lanes);
      });
    } else {
      first = reinterpret_cast<uint16_t*>(head_) + slot_ / lanes * layout_.blocks * lanes +
              slot_ % lanes;
      for (size_t block = 0; block < layout_.blocks; ++block) {
        const size_t index = block * code_block;
        const size_t count = smaller(code_block, layout_.size - index);
        store(head_ + layout_.values.scales + 2 * (slot_ * layout_.blocks + block),
              quantise(value + index, count, value_row + index));
        std::byte codes[code_block];
        first[block * lanes] = quantise(key + index, count, codes);
        scatter(codes, count, key_group + index * lanes + slot_ % lanes);
      }
    }
    if (sum_of_lanes(not_numbers_)[0] != 0) {
      *first = 0x7e00;
    }
  }

 private:
  template <typename Element>
  static IDATEN_INLINE void scatter(const Element* from, size_t count, Element* to) {
    for (size_t index = 0; index < count; ++index) {
      to[index * lanes] = from[index];
    }
  }

  IDATEN_INLINE F32 finite(const float* from, size_t count) {
    constexpr float largest_f16 = 65504;
    const F32 values = clamp(load_floats(from, count), -largest_f16, largest_f16);
    const I32 is_number = values <= largest_f16;
    not_numbers_ |= ~is_number;
    return is_number ? values : F32{};
  }

  // Writes whole vectors of codes, and returns the scale's bits.
  uint16_t quantise(const float* from, size_t total, std::byte* codes) {
    F32 largest{};
    for_each_vector(total, [&](size_t index, size_t count) {
      largest = larger(absolute(finite(from + index, count)), largest);
    });
    uint16_t halves[lanes];
    store_f16(halves, largest_of_lanes(largest) / 127.0F);
    const F32 scale = load_f16(halves);
    const F32 factor = scale > 0.0F ? 1.0F / scale : F32{};
    for_each_vector(total, [&](size_t index, size_t count) {
      // A subnormal scale may have been rounded far down.
      store_i8(codes + index,
               round_to_integer(clamp(finite(from + index, count) * factor, -127, 127)));
    });
    return halves[0];
  }

  const HeadLayout& layout_;
  size_t slot_;
  std::byte* head_;
  I32 not_numbers_{};
};

}  // namespace idaten::kernels::IDATEN_ISA
