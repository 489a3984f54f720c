// Operators that several formats have and the IR lacks, composed of those that it has.
#pragma once

#include <cstdint>

#include "frontends/builder.h"

namespace idaten::frontends {

// Of floats or of integers.
Value relu(Value x);

// The counts, one for each axis, and the lengths, one for each sequence, are i64.
Value tile(Value x, Value counts);
Value reverse_sequences(Value x, Value lengths, int64_t time_axis, int64_t batch_axis);

// The first `count` codes along the last axis of u8 bytes, with a byte for each. The first code is
// in the lowest bits.
Value unpack_last_axis(Value bytes, size_t bits, Value count);

// Repeats each head of x [batch, heads, ...] until there are as many as `model` has.
Value repeat_heads(Value x, Value model);
// Zeros in the rows of x whose query an optional attention bias lets look nowhere.
Value unless_blind(Value x, Value bias);

struct Suppression {
  Value boxes;  // [images, count, 4]: two corners, or else a centre and a size.
  bool is_centred = false;
  Value scores;  // [images, classes, count]
  // The rest are scalars, the first an i64.
  Value most_per_class;
  Value most_overlap;
  Value score_to_exceed;
};

// Non-maximum suppression. Gives i64 rows of (image, class, box), each class's best first.
Value suppress_overlaps(const Suppression& task);

}  // namespace idaten::frontends
