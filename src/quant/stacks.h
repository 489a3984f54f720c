// Views of a stack: [entries, rows, columns] of matrices in any format, or [entries, rows] of
// vectors in a float format.
#pragma once

#include "quant/stored_tensor.h"

namespace idaten::quant {

// The same rows under other leading axes.
StoredTensor reshaped(const StoredTensor& source, const Shape& shape);

StoredTensor slice_entries(const StoredTensor& stack, size_t first, size_t count);
// The same rows of every entry.
StoredTensor slice_rows(const StoredTensor& stack, size_t first, size_t count);
// Rows 2i + parity of every entry, which has an even number.
StoredTensor alternate_rows(const StoredTensor& stack, size_t parity);
// Of matrices in a float format.
StoredTensor transpose_entries(const StoredTensor& stack);
// Each entry's rows of the first, then its rows of the second. They have one format and shape.
StoredTensor join_rows(const StoredTensor& first, const StoredTensor& second);

}  // namespace idaten::quant
