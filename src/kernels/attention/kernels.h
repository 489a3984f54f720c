// The kernels of paged attention, and the arguments that they take.
// Kernel objects include this header, so it defines no functions.
#pragma once

#include <cstddef>
#include <cstdint>

#include "quant/format.h"

namespace idaten::kernels {

// A KV page holds this many positions. Within it, each head's keys and values are contiguous.
inline constexpr size_t page_positions = 64;
// Each chunk gets its own softmax, and chunks are merged in order. They start at fixed absolute
// positions, so the result depends neither on how a prompt was cut up nor on who took which chunk.
inline constexpr size_t chunk_positions = 4 * page_positions;

struct CachedHead {
  size_t size;
  quant::Format format;  // F16 or Q8_0.
};

// Causal attention of some tokens of one sequence, for the query heads that share one KV head.
struct Attention {
  const float* queries;  // [tokens][heads][head_size]
  size_t query_stride;
  float* out;  // Likewise.
  size_t out_stride;
  size_t tokens;
  size_t heads;
  CachedHead head;
  float scale;
  size_t window;       // How many positions a token sees, its own included; 0 for all.
  const float* sinks;  // Null, or for each head a logit that joins its softmax and has no value.
  const int32_t* positions;
  // The sequence's pages, in order, as indices into `pages`. Those before the earliest token's
  // window are not looked at.
  const int32_t* page_ids;
  std::byte* const* pages;
  size_t head_offset;  // Of the KV head's bytes in a page.
  size_t next_offset;  // Likewise of the head that is attended to next, to prefetch; or 0.
};

// Room for what each chunk gives for each row: [chunks][tokens][heads][result_bytes].
struct ChunkResults {
  std::byte* data;
  size_t chunk_stride;  // Both in bytes.
  size_t token_stride;
};

struct AttentionKernel {
  size_t tile_rows;
  size_t tile_columns;
  size_t (*head_bytes)(const CachedHead& head);
  size_t (*scratch_bytes)(const CachedHead& head, size_t rows);  // A row is one head of one token.
  void (*store)(const CachedHead& head, const float* key, const float* value, size_t slot,
                std::byte* bytes);
  void (*attend)(const Attention& attention, std::byte* scratch);
  // The same in two phases, for more tasks than there are heads: each of `parts` calls takes a
  // share of the visible chunks, and then the results are merged.
  size_t (*result_bytes)(const CachedHead& head);
  void (*attend_part)(const Attention& attention, const ChunkResults& results, size_t part,
                      size_t parts, std::byte* scratch);
  void (*merge_parts)(const Attention& attention, const ChunkResults& results, std::byte* scratch);
};

}  // namespace idaten::kernels
