// Views of a stack: [entries, rows, columns] of matrices in any format, or [entries, rows] of
// vectors in a float format.
#pragma once

#include "quant/stored_tensor.h"

namespace idaten::quant {

// The same elements, with their rows divided otherwise among the leading axes.
StoredTensor with_leading_axes(StoredTensor source, Shape leading);

StoredTensor slice_entries(const StoredTensor& stack, size_t first, size_t count);
// The same rows of every entry.
StoredTensor slice_rows(const StoredTensor& stack, size_t first, size_t count);
// Each entry's rows of the first, then its rows of the second. They have one format and shape.
StoredTensor join_rows(const StoredTensor& first, const StoredTensor& second);

}  // namespace idaten::quant
