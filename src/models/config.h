// The sizes and constants of a decoder, read from a checkpoint and checked.
#pragma once

#include <cstddef>
#include <string>

#include "models/checkpoint.h"
#include "models/rope.h"

namespace idaten::models {

// A longer context that a model declares is cut to this: beyond it, f32 cannot count positions.
inline constexpr size_t max_context = size_t{1} << 24;

struct Config {
  std::string architecture;
  size_t layers;
  size_t hidden;
  size_t feed_forward;
  size_t heads;
  size_t kv_heads;
  size_t head_size;
  size_t vocabulary;
  size_t context;
  size_t window;  // Of attention; 0 for none.
  float norm_epsilon;
  RopeConfig rope;
};

// Throws Unsupported for an unknown architecture, and for a setting that would change the
// arithmetic in a way that is not implemented.
Config read_config(const Checkpoint& checkpoint);

}  // namespace idaten::models
