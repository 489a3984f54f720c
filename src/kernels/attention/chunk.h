// Attention over one chunk of positions: the order in which its pages are read.
#pragma once

#include "kernels/attention/page_product.h"
#include "kernels/attention/softmax.h"

namespace idaten::kernels::IDATEN_ISA {

inline size_t chunk_of(size_t position) {
  return position / chunk_positions * chunk_positions;
}

// Of the chunk that starts at `chunk`, the pages that hold any of a range.
inline PositionRange pages_of(PositionRange range, size_t chunk) {
  const PositionRange inside = range.within(chunk, chunk_positions);
  return {inside.begin / page_positions, pieces(inside.end, page_positions)};
}

// One query head of one token.
struct Row {
  PositionRange visible;
  size_t token;
  size_t head;
  Softmax total;
  Softmax part;  // Of the current chunk.
};

// A call's rows, and their arrays in its scratch.
struct Rows {
  const Attention& attention;
  HeadLayout layout;
  size_t count;
  RowTiles tiles;
  PositionRange extent;  // That the call reads.
  Row* rows;
  PositionRange* seen;  // By any row of each tile.
  float* queries;       // [count][width], scaled.
  float* scores;        // [count][chunk_positions]
  float* sums;          // [chunk_pages][count][width]
  float* strip;
  float* scales;  // [chunk_pages][page_positions * blocks]

  size_t offset_of(size_t row, size_t token_stride) const {
    return rows[row].token * token_stride + rows[row].head * layout.size;
  }
  float* sums_of(size_t page, size_t row) const {
    return sums + (page * count + row) * layout.width;
  }
};

// Each page has its own sums of values, so the order in which the pages are read changes no bit.
template <bool Quantised>
class Chunk : Rows {
 public:
  Chunk(const Rows& all, size_t first) : Rows(all), first_(first) {}

  // Leaves each row's softmax, and its weighted sums of values for the pages that it sees.
  [[gnu::noinline]] void attend() const {
    const PositionRange pages = pages_of(extent, first_);
    Lookahead ahead(tiles.are_few() ? tiles.count : 1);
    plan(pages, ahead);
    widen_scales(layout.keys, pages);
    side_by_side(first_) ? score_side_by_side(ahead) : score_in_turn(pages, ahead);
    for (size_t tile = 0; tile < tiles.count; ++tile) {
      weigh_tile(tile);
    }
    widen_scales(layout.values, pages);
    side_by_side(first_) ? sum_side_by_side(ahead) : sum_in_turn(pages, ahead);
  }

 private:
  static_assert(chunk_pages == Lookahead::fetch_lines);

  // How many of `positions` from `start` on are read for rows that see this range.
  static size_t taken(PositionRange range, size_t start, size_t positions) {
    return range.begin < start + positions ? range.within(start, positions).end : 0;
  }

  // One tile is bound by memory. It reads a whole chunk's pages as four long streams.
  bool side_by_side(size_t chunk) const {
    return tiles.count == 1 && extent.begin < chunk + page_positions &&
           chunk + chunk_positions <= extent.end;
  }

  const std::byte* page_at(size_t chunk, size_t page) const {
    return attention.pages[attention.page_ids[chunk / page_positions + page]];
  }

  const std::byte* elements(const Sheet& sheet, size_t page, size_t slot) const {
    return page_at(first_, page) + attention.head_offset + sheet.offset +
           slot * sheet.position_bytes;
  }

  float* scales_at(size_t page, size_t slot) const {
    return scales + (page * page_positions + slot) * layout.blocks;
  }

  // The positions by which prefetches lead those streams: about 2 KiB. More leave the L1 cache
  // before they are used.
  size_t lead() const { return layout.values.position_bytes < 256 ? 16 : 8; }

  void add_streams(size_t chunk, size_t offset, size_t bytes, Lookahead& ahead) const {
    const auto start = [&](size_t page) { return page_at(chunk, page) + offset; };
    ahead.add_streams({start(0), start(1), start(2), start(3)}, bytes);
  }

  void add_page(size_t chunk, size_t page, size_t head, const Sheet& sheet,
                Lookahead& ahead) const {
    const size_t positions = extent.within(chunk + page * page_positions, page_positions).end;
    ahead.add_run(page_at(chunk, page) + head + sheet.offset,
                  pieces(positions, lanes) * lanes * sheet.position_bytes);
  }

  // All but this chunk's first keys, which the one before has fetched, and then the first keys of
  // the next chunk or the next call.
  void plan(PositionRange pages, Lookahead& ahead) const {
    const size_t lead_bytes = lead() * layout.keys.position_bytes;
    size_t head = attention.head_offset;
    if (side_by_side(first_)) {
      const size_t start = layout.keys.offset + lead_bytes;
      add_streams(first_, head + start, layout.bytes - start, ahead);
    } else {
      for (size_t page = pages.begin + 1; page < pages.end; ++page) {
        add_page(first_, page, head, layout.keys, ahead);
      }
      for (size_t page = pages.begin; page < pages.end; ++page) {
        add_page(first_, page, head, layout.values, ahead);
      }
    }
    size_t chunk = first_ + chunk_positions;
    if (chunk >= extent.end) {
      if (attention.next_offset == 0) {
        return;
      }
      head = attention.next_offset;
      chunk = chunk_of(extent.begin);
    }
    const PositionRange next_pages = pages_of(extent, chunk);
    side_by_side(chunk) ? add_streams(chunk, head + layout.keys.offset, lead_bytes, ahead)
                        : add_page(chunk, next_pages.begin, head, layout.keys, ahead);
    // The scales are few, and are fetched at once.
    for (size_t line = 0; Quantised && line < layout.keys.offset; line += cache_line) {
      for (size_t page = next_pages.begin; page < next_pages.end; ++page) {
        __builtin_prefetch(page_at(chunk, page) + head + line);
      }
    }
  }

  void widen_scales(const Sheet& sheet, PositionRange pages) const {
    for (size_t page = pages.begin; Quantised && page < pages.end; ++page) {
      const std::byte* halves = page_at(first_, page) + attention.head_offset + sheet.scales;
      float* floats = scales_at(page, 0);
      for (size_t index = 0, end = layout.scale_bytes / 2; index < end; index += lanes) {
        store(floats + index, load_f16(halves + 2 * index));
      }
    }
  }

  StridedProduct scoring(size_t row, size_t vectors, float* out, size_t out_stride) const {
    return {queries + row * layout.width, layout.width, layout.size, vectors, out, out_stride};
  }

  StridedProduct summing(size_t row, size_t page, size_t slot, size_t positions) const {
    return {.left = scores + row * chunk_positions + page * page_positions + slot,
            .left_stride = chunk_positions,
            .steps = positions,
            .vectors = pieces(layout.size, lanes),
            .out = sums_of(page, row),
            .out_stride = layout.width,
            .accumulate = slot != 0};
  }

  StoredValues<Quantised> values_at(size_t page, size_t slot) const {
    return {elements(layout.values, page, slot), layout.values.position_bytes,
            scales_at(page, slot), layout.blocks};
  }

  // product(row, positions) is that of the rows from `row` on with the page's first positions.
  template <typename Stored, typename Product>
  void multiply(const Stored& stored, size_t page, const Product& product, Lookahead& ahead) const {
    const size_t start = first_ + page * page_positions;
    const auto part = [&](size_t tile) {
      return product(tiles.begin(tile), taken(seen[tile], start, page_positions));
    };
    multiply_page(stored, tiles, product(0, taken(extent, start, page_positions)), part, ahead,
                  strip);
  }

  void score_in_turn(PositionRange pages, Lookahead& ahead) const {
    for (size_t page = pages.begin; page < pages.end; ++page) {
      StoredKeys<Quantised> keys = {.scales = scales_at(page, 0),
                                    .scale_stride = lanes * layout.blocks};
      for (size_t vector = 0; vector < page_positions / lanes; ++vector) {
        keys.vectors[vector] = elements(layout.keys, page, vector * lanes);
      }
      const auto product = [&](size_t row, size_t positions) {
        return scoring(row, pieces(positions, lanes),
                       scores + row * chunk_positions + page * page_positions, chunk_positions);
      };
      multiply(keys, page, product, ahead);
    }
  }

  void sum_in_turn(PositionRange pages, Lookahead& ahead) const {
    for (size_t page = pages.begin; page < pages.end; ++page) {
      const auto product = [&](size_t row, size_t positions) {
        return summing(row, page, 0, positions);
      };
      multiply(values_at(page, 0), page, product, ahead);
    }
  }

  // A tile takes one vector from each page.
  void score_side_by_side(Lookahead& ahead) const {
    for (size_t slot = 0; slot < page_positions; slot += lanes) {
      StoredKeys<Quantised> keys = {.scales = scales_at(0, slot),
                                    .scale_stride = page_positions * layout.blocks};
      for (size_t page = 0; page < chunk_pages; ++page) {
        keys.vectors[page] = elements(layout.keys, page, slot);
      }
      multiply_stored(count, scoring(0, chunk_pages, strip, chunk_pages * lanes), keys, ahead);
      for (size_t place = 0; place < count * chunk_pages; ++place) {
        store(scores + place * page_positions + slot, load<F32>(strip + place * lanes));
      }
    }
  }

  void sum_side_by_side(Lookahead& ahead) const {
    const size_t run = lead();
    for (size_t slot = 0; slot < page_positions; slot += run) {
      for (size_t page = 0; page < chunk_pages; ++page) {
        multiply_stored(count, summing(0, page, slot, run), values_at(page, slot), ahead);
      }
    }
  }

  // Two passes, so that one row's reductions overlap the next one's work.
  void weigh_tile(size_t tile) const {
    const size_t positions = taken(seen[tile], first_, chunk_positions);
    const size_t begin = tiles.begin(tile);
    const size_t end = begin + tiles.size(tile);
    for (size_t row = begin; row < end; ++row) {
      rows[row].part.largest = mask_scores(scores + row * chunk_positions, positions,
                                           rows[row].visible.within(first_, chunk_positions));
    }
    for (size_t row = begin; row < end; ++row) {
      Softmax& part = rows[row].part;
      part.sum = weigh_scores(scores + row * chunk_positions, positions, part.largest);
    }
  }

  size_t first_;
};

}  // namespace idaten::kernels::IDATEN_ISA
