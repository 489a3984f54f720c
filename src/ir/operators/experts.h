// The operators of a mixture of experts. Each token has a slot for each expert that it chose, and
// what passes between them is [tokens, chosen, width].
#pragma once

#include <cstddef>
#include <optional>

#include "base/functions.h"

namespace idaten::ir {

// The indices of each token's largest logits, as i32 [tokens, chosen], in ascending order of index.
// Of equal logits the first wins. NaN counts as the largest, and so reaches the mixture.
struct ChooseExperts {
  enum Input { Logits };
  size_t chosen;
};

// activation(sharpness g) / sharpness * (clamp(up, -limit, limit) + offset), for g = min(gate,
// limit). With the defaults, that is activation(gate) * up.
struct ExpertGate {
  UnaryKind activation = UnaryKind::Silu;  // Or Gelu, or GeluTanh.
  float sharpness = 1;
  float limit = __builtin_inff();
  float offset = 0;

  bool is_plain() const { return sharpness == 1 && limit == __builtin_inff() && offset == 0; }
};

// A Linear for each slot, with its expert's part of the constant weight [experts, columns, depth]
// and of the optional bias [experts, columns]. X is [tokens, depth], which a token's slots share,
// or [tokens, chosen, depth].
struct ExpertLinear {
  enum Input { X, Choices, Weight, Bias };
  // The first half of an expert's columns then gates the second half.
  std::optional<ExpertGate> gate;
  // For a shard that holds only some experts: those of other shards. Their slots in X are not read,
  // and those in the result are left unspecified.
  size_t experts_before = 0;
  size_t experts_after = 0;
};

// Adds up each token's slots in order, to [tokens, width]. A slot is weighted by the softmax of the
// logits [tokens, experts], and by its expert's entry in the optional constant scales [experts].
struct MixExperts {
  enum Input { Slots, Choices, Logits, Scales };
  bool normalised = true;  // Whether the softmax is over the chosen experts alone.
};

}  // namespace idaten::ir
