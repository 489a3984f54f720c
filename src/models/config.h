// The sizes and constants that every decoder has, read from a checkpoint and checked.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "models/checkpoint.h"

namespace idaten::models {

// A longer context that a model declares is cut to this: beyond it, f32 cannot count positions.
inline constexpr size_t max_context = size_t{1} << 24;

// Where layers differ, the sizes are the last one's.
struct Config {
  std::string architecture;
  size_t layers;
  size_t hidden;
  size_t feed_forward;  // 0 if there are only experts.
  size_t heads;
  size_t kv_heads;
  size_t head_size;
  size_t vocabulary;
  size_t context;
  size_t window;  // Of the layers that have one; 0 for none, or one that spans the context.
  // With LongRoPE, a longer sequence than this has other frequencies at all of its positions.
  size_t short_context = 0;
  float norm_epsilon;
  std::vector<size_t> suppressed_tokens;  // Never to be generated.
};

// Throws Unsupported for an unknown architecture, and for a setting that no family implements.
// build_graph refuses those that the model's own family does not.
Config read_config(const Checkpoint& checkpoint);

}  // namespace idaten::models
