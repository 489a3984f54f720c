#include "quant/stacks.h"

#include <algorithm>
#include <memory>
#include <utility>
#include <vector>

#include "base/error.h"

namespace idaten::quant {
namespace {

StoredTensor as_matrix(const StoredTensor& stack) {
  return reshaped(stack, {stack.rows(), stack.columns()});
}

// A tensor whose rows come in runs of `length`. read_run(run, region, out) reads a region whose
// rows count from the start of that run.
template <typename ReadRun>
StoredTensor from_runs(Format format, const Shape& shape, bool by_columns, size_t length,
                       const ReadRun& read_run) {
  const auto read = [=](Region part, std::byte* out) {
    for (size_t row = part.first_row, end = row + part.rows; row < end; row += part.rows) {
      part.first_row = row % length;
      part.rows = std::min(end - row, length - part.first_row);
      read_run(row / length, part, out);
      out += part.rows * stored_bytes(format, part.columns);
    }
  };
  return {format, shape, read, by_columns};
}

// Reading the rows between as well takes less time than a system call for each.
StoredTensor every_other_row(const StoredTensor& matrix, size_t parity) {
  const auto read = [=](const Region& region, std::byte* out) {
    const size_t width = stored_bytes(matrix.format, region.columns);
    const auto pairs = std::make_unique_for_overwrite<std::byte[]>(2 * region.rows * width);
    matrix.read({2 * region.first_row, 2 * region.rows, region.first_column, region.columns},
                pairs.get());
    for (size_t row = 0; row < region.rows; ++row) {
      std::copy_n(pairs.get() + (2 * row + parity) * width, width, out + row * width);
    }
  };
  return {matrix.format, {matrix.rows() / 2, matrix.columns()}, read, matrix.by_columns};
}

}  // namespace

StoredTensor reshaped(const StoredTensor& source, const Shape& shape) {
  StoredTensor result = {source.format, shape, {}, source.by_columns};
  if (result.columns() != source.columns() || result.rows() != source.rows()) {
    fail(ErrorCode::InvalidFile, "the shape {} cannot be seen as {}", source.shape.to_string(),
         shape.to_string());
  }
  // Shared, because the source may hold hundreds of parts.
  result.read = [shared = std::make_shared<const StoredTensor>(source)](
                    const Region& region, std::byte* out) { shared->read(region, out); };
  return result;
}

StoredTensor slice_entries(const StoredTensor& stack, size_t first, size_t count) {
  if (stack.shape.rank() != 3) {
    return slice(stack, first, count);
  }
  const size_t rows = stack.shape[1];
  return reshaped(slice(as_matrix(stack), first * rows, count * rows),
                  {count, rows, stack.columns()});
}

StoredTensor slice_rows(const StoredTensor& stack, size_t first, size_t count) {
  if (stack.shape.rank() != 3) {
    return slice_columns(stack, first, count);
  }
  const size_t rows = stack.shape[1];
  if (first > rows || count > rows - first) {
    fail(ErrorCode::InvalidArgument, "cannot take rows {} to {} of a tensor of shape {}", first,
         first + count, stack.shape.to_string());
  }
  return from_runs(stack.format, {stack.shape[0], count, stack.columns()}, stack.by_columns, count,
                   [=](size_t entry, Region part, std::byte* out) {
                     part.first_row += entry * rows + first;
                     stack.read(part, out);
                   });
}

StoredTensor alternate_rows(const StoredTensor& stack, size_t parity) {
  if (stack.shape.rank() != 3) {
    return transpose(every_other_row(transpose(stack), parity));
  }
  return reshaped(every_other_row(as_matrix(stack), parity),
                  {stack.shape[0], stack.shape[1] / 2, stack.columns()});
}

StoredTensor transpose_entries(const StoredTensor& stack) {
  if (stack.shape.rank() != 3 || stack.shape.elements() == 0) {
    fail(ErrorCode::InvalidFile, "the shape {} is not that of some matrices",
         stack.shape.to_string());
  }
  const size_t rows = stack.shape[1];
  return from_runs(stack.format, {stack.shape[0], stack.columns(), rows}, !stack.by_columns,
                   stack.columns(),
                   [rows, matrix = as_matrix(stack)](size_t entry, Region part, std::byte* out) {
                     transpose(slice(matrix, entry * rows, rows)).read(part, out);
                   });
}

StoredTensor join_rows(const StoredTensor& first, const StoredTensor& second) {
  if (first.shape != second.shape || first.format != second.format) {
    fail(ErrorCode::InvalidArgument, "cannot join the rows of {} {} and {} {}",
         info(first.format).name, first.shape.to_string(), info(second.format).name,
         second.shape.to_string());
  }
  if (first.shape.rank() != 3) {
    return transpose(concatenate({transpose(first), transpose(second)}));
  }
  const size_t rows = first.shape[1];
  return from_runs(first.format, {first.shape[0], 2 * rows, first.columns()}, first.by_columns,
                   rows, [=](size_t run, Region part, std::byte* out) {
                     part.first_row += run / 2 * rows;
                     (run % 2 == 0 ? first : second).read(part, out);
                   });
}

}  // namespace idaten::quant
