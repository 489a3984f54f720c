// Operators that several formats have and the IR lacks, composed of those that it has.
#pragma once

#include <cstdint>

#include "frontends/builder.h"

namespace idaten::frontends {

// The counts, one for each axis, and the lengths, one for each sequence, are i64.
Value tile(Value x, Value counts);
Value reverse_sequences(Value x, Value lengths, int64_t time_axis, int64_t batch_axis);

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
