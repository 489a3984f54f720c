// Rotary position embeddings.
#pragma once

namespace idaten::ir {

// The factors of a rotary embedding, [tokens, 2, width]: cosines, then signed sines, times
// `magnitude`. Layers share them. The last two inputs are optional: a token whose regime is not 0
// takes the long frequencies.
struct RotaryTable {
  enum Input { Positions, Frequencies, LongFrequencies, Regimes };
  bool interleaved;  // Whether element 2i turns with 2i + 1, or element i with i + width / 2.
  float magnitude;
};

// y = x * cosines + partner(x) * sines, for x [tokens, heads, head_size]. If the table is narrower
// than a head, the rest of the head stays as it is.
struct Rope {
  enum Input { X, Table };
  bool interleaved;
};

}  // namespace idaten::ir
