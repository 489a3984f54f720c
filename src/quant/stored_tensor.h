// A constant tensor in its stored format, read on demand, and views that rearrange one.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "base/file.h"
#include "base/shape.h"
#include "quant/format.h"

namespace idaten::quant {

// A rectangle of a tensor seen as a matrix whose columns are the last axis. Columns are in
// elements, and cover whole blocks.
struct Region {
  size_t first_row = 0;
  size_t rows = 0;
  size_t first_column = 0;
  size_t columns = 0;
};

// Nothing is read until it is asked for, so a model is never in memory twice. Copies are cheap.
struct StoredTensor {
  Format format = Format::F32;
  Shape shape;
  // Writes the region's rows one after another. Safe to call from several threads; may throw.
  std::function<void(const Region&, std::byte* out)> read;
  // Whether it is whole columns, not rows, that are cheap to read.
  bool by_columns = false;

  size_t columns() const { return shape.rank() == 0 ? 1 : shape.back(); }
  size_t rows() const { return columns() == 0 ? 0 : shape.elements() / columns(); }
  size_t row_bytes() const { return stored_bytes(format, columns()); }
  size_t bytes() const { return rows() * row_bytes(); }

  void read_rows(size_t first, size_t count, std::byte* out) const {
    read({first, count, 0, columns()}, out);
  }
  // Of a tensor in F32.
  std::vector<float> read_floats(const Region& region) const;
  // Of one in any format.
  std::vector<float> to_floats() const;
};

StoredTensor from_file(Format format, const Shape& shape, std::shared_ptr<const File> file,
                       uint64_t offset);
StoredTensor from_bytes(Format format, const Shape& shape, std::vector<std::byte> bytes);
StoredTensor from_floats(const Shape& shape, const std::vector<float>& values);

// The next two work along the first axis of a vector or a matrix.
StoredTensor slice(const StoredTensor& source, size_t first, size_t count);
// The parts have one format, and matrices one row length.
StoredTensor concatenate(const std::vector<StoredTensor>& parts);

// Of a matrix, in whole blocks.
StoredTensor slice_columns(const StoredTensor& source, size_t first, size_t count);
// Row i of the result is row source_row(i) of the matrix; for a vector, element i.
StoredTensor permute(const StoredTensor& source, std::function<size_t(size_t)> source_row);
// The same for a matrix's columns, in runs of `length`, which is a whole number of blocks.
StoredTensor permute_columns(const StoredTensor& source, size_t length,
                             std::function<size_t(size_t)> source_run);
// Of a matrix in a float format.
StoredTensor transpose(const StoredTensor& source);
// Decodes and encodes again as it is read. The row length is a whole number of the new blocks.
StoredTensor convert(const StoredTensor& source, Format format);

}  // namespace idaten::quant
