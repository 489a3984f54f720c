#include "quant/stacks.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace idaten::quant {
namespace {

StoredTensor as_matrix(const StoredTensor& stack) {
  return with_leading_axes(stack, {stack.rows()});
}

// Its rows come in runs of `length`, and run i starts at row start_of(i) of the matrix.
StoredTensor from_runs(const StoredTensor& matrix, const Shape& shape, size_t length,
                       std::function<size_t(size_t)> start_of) {
  const auto read = [=, start_of = std::move(start_of)](Region run, std::byte* out) {
    for (size_t row = run.first_row, end = row + run.rows; row < end; row += run.rows) {
      run.first_row = start_of(row / length) + row % length;
      run.rows = std::min(end - row, length - row % length);
      matrix.read(run, out);
      out += run.rows * stored_bytes(matrix.format, run.columns);
    }
  };
  return {matrix.format, shape, read, matrix.by_columns};
}

}  // namespace

StoredTensor with_leading_axes(StoredTensor source, Shape leading) {
  if (leading.elements() != source.rows()) {
    fail(ErrorCode::InvalidArgument, "cannot arrange the rows of a tensor of shape {} as {}",
         source.shape.to_string(), leading.to_string());
  }
  leading.push_back(source.columns());
  source.shape = leading;
  return source;
}

StoredTensor slice_entries(const StoredTensor& stack, size_t first, size_t count) {
  if (stack.shape.rank() != 3) {
    return slice(stack, first, count);
  }
  const size_t rows = stack.shape[1];
  return with_leading_axes(slice(as_matrix(stack), first * rows, count * rows), {count, rows});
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
  return from_runs(as_matrix(stack), {stack.shape[0], count, stack.columns()}, count,
                   [=](size_t entry) { return entry * rows + first; });
}

StoredTensor join_rows(const StoredTensor& first, const StoredTensor& second) {
  if (first.shape != second.shape) {
    fail(ErrorCode::InvalidArgument, "cannot join the rows of tensors of shapes {} and {}",
         first.shape.to_string(), second.shape.to_string());
  }
  if (first.shape.rank() != 3) {
    return transpose(concatenate({transpose(first), transpose(second)}));
  }
  const size_t rows = first.shape[1];
  return from_runs(concatenate({as_matrix(first), as_matrix(second)}),
                   {first.shape[0], 2 * rows, first.columns()}, rows,
                   [rows, all = first.rows()](size_t run) { return run / 2 * rows + run % 2 * all; });
}

}  // namespace idaten::quant
