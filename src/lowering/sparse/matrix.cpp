#include "lowering/sparse/matrix.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "platform/memory.h"

namespace idaten::lowering::sparse {
namespace {

using kernels::sparse_block_columns;
using kernels::sparse_chunk_depth;

// The weights of one column in one chunk.
struct Terms {
  size_t count = 0;
  std::array<float, sparse_chunk_depth + 1> weights;
  std::array<uint8_t, sparse_chunk_depth + 1> lines;

  void take(std::span<const float> values) {
    size_t found = 0;
    for (size_t line = 0; line < values.size(); ++line) {
      weights[found] = values[line];
      lines[found] = static_cast<uint8_t>(line);
      found += values[line] != 0 ? 1 : 0;
    }
    count = found;
    weights[count] = 0;
    lines[count] = sparse_chunk_depth;
  }
};

template <typename Value>
void put(std::byte*& out, const Value& value) {
  std::memcpy(out, &value, sizeof value);
  out += sizeof value;
}

// Columns with like counts share a group, which leaves little to pad and the loops' ends easy to
// predict.
void append_run(const kernels::SparseKernels& kernels, std::span<const Terms> columns,
                std::vector<std::byte>& bytes) {
  std::vector<uint8_t> order(columns.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](uint8_t own) { return std::pair(columns[own].count, own); });
  for (size_t first = 0; first < order.size(); first += kernels.group_columns) {
    const auto members = std::span(order).subspan(first, kernels.group_columns);
    kernels::SparseGroup group = {.steps = static_cast<uint32_t>(columns[members.back()].count)};
    std::ranges::copy(members, group.columns);
    const size_t start = bytes.size();
    bytes.resize(start + sizeof group +
                 group.steps * members.size() * (sizeof(float) + sizeof(uint16_t)));
    std::byte* out = bytes.data() + start;
    put(out, group);
    for (size_t step = 0; step < group.steps; ++step) {
      for (const uint8_t member : members) {
        put(out, columns[member].weights[std::min(step, columns[member].count)]);
      }
      for (const uint8_t member : members) {
        const size_t line = columns[member].lines[std::min(step, columns[member].count)];
        put(out, static_cast<uint16_t>(line * kernels.line_bytes));
      }
    }
  }
}

}  // namespace

bool looks_sparse(const quant::StoredTensor& stored) {
  if (stored.format != quant::Format::F32 && stored.format != quant::Format::F16) {
    return false;
  }
  // Even one line of a matrix that cannot fit may be too large to read.
  platform::require_memory(stored.bytes(), "the model's weights");
  const quant::StoredTensor floats = quant::convert(stored, quant::Format::F32);
  constexpr size_t sample = 1024;
  const size_t lines = floats.by_columns ? floats.columns() : floats.rows();
  const size_t length = floats.shape.elements() / lines;
  const size_t count = std::min(lines, divide_up(sample, length));
  const size_t first = (lines - count) / 2;
  const std::vector<float> values =
      floats.read_floats(floats.by_columns ? quant::Region{0, length, first, count}
                                           : quant::Region{first, count, 0, length});
  return 2 * static_cast<size_t>(std::ranges::count(values, 0.0F)) >= values.size();
}

std::optional<Matrix> reserve_matrix(Compilation& compilation, ir::ValueId id, double least_zeros) {
  const quant::StoredTensor& stored = *compilation.graph.value(id).stored;
  const std::string form = "sparse blocks";
  // A tied weight is packed once.
  if (compilation.constants.has_other_form(id, form) || !looks_sparse(stored)) {
    return std::nullopt;
  }
  const quant::StoredTensor floats = quant::convert(stored, quant::Format::F32);

  const kernels::SparseKernels& kernels = compilation.isa.sparse();
  Matrix matrix = {floats.shape[0], floats.shape[1], nullptr, {0}};
  const size_t rows_per_column = floats.rows() / matrix.columns;
  const double most_weights = (1 - least_zeros) * static_cast<double>(floats.shape.elements());
  size_t weights = 0;
  const auto bytes = std::make_shared<std::vector<std::byte>>();
  std::vector<Terms> terms;
  for (size_t first = 0; first < matrix.columns; first += sparse_block_columns) {
    const size_t count = std::min(sparse_block_columns, matrix.columns - first);
    const std::vector<float> values =
        floats.read_floats({first * rows_per_column, count * rows_per_column, 0, floats.columns()});
    terms.resize(round_up(count, kernels.lanes));
    for (size_t start = 0; start < matrix.depth; start += sparse_chunk_depth) {
      const size_t depth = std::min(sparse_chunk_depth, matrix.depth - start);
      for (size_t column = 0; column < terms.size(); ++column) {
        terms[column].take(column < count
                               ? std::span(values).subspan(column * matrix.depth + start, depth)
                               : std::span<const float>());
        weights += terms[column].count;
      }
      append_run(kernels, terms, *bytes);
    }
    if (static_cast<double>(weights) > most_weights) {
      return std::nullopt;
    }
    matrix.block_starts.push_back(bytes->size());
  }
  const auto fill = [bytes](size_t /*task*/, std::byte* packed, std::byte* /*scratch*/) {
    std::ranges::copy(*bytes, packed);
  };
  matrix.packed = &compilation.constants.reserve(id, form, {bytes->size(), 1, 0, fill});
  return matrix;
}

}  // namespace idaten::lowering::sparse
