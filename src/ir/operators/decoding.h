// The operators of a language model's decoder. A batch is flat: its first axis counts tokens.
#pragma once

#include <cstddef>

#include "quant/format.h"

namespace idaten::ir {

// Row i of the result is row indices[i] of a constant matrix in any stored format.
struct Embedding {
  enum Input { Table, Indices };
  // For a shard's part of a table: the rows that other shards hold. Those give -0, which changes no
  // sum, so the shards' results add up to the row exactly.
  size_t rows_before = 0;
  size_t rows_after = 0;
};

inline constexpr size_t page_positions = 64;

// Writes keys and values [tokens, kv_heads, head_size] into paged state. Token i goes to
// position positions[i] of the sequence whose pages are row sequences[i] of the page table. The
// result, [kv_heads, head_size], takes no memory: it names the cache and orders its readers.
struct StoreKv {
  enum Input { Keys, Values, Positions, Sequences, PageTable };
  // F16 or Q8_0, whose blocks start afresh in each head. Magnitudes stop at the largest f16.
  quant::Format format = quant::Format::F16;
  // The widest window of its readers, which puts it in window pages; 0 for full pages.
  size_t window = 0;
};

// Causal attention of queries [tokens, heads, head_size] over their sequences' cached positions.
// Consecutive heads share a KV head. Only the pages that a token sees need exist. The optional
// sinks, f32 [heads], are logits that join each head's softmax and have no value.
struct Attention {
  enum Input { Queries, Cache, Positions, Sequences, PageTable, Sinks };
  float scale;
  size_t window = 0;  // How many positions a token sees, its own included; 0 for all.
};

}  // namespace idaten::ir
