#include "quant/stored_tensor.h"

#include <algorithm>
#include <cstring>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "quant/codec.h"

namespace idaten::quant {
namespace {

// Copying this many unwanted bytes costs about as much as one more system call.
constexpr size_t cheap_gap_bytes = size_t{16} << 10;
// Temporary buffers of this size stay in the second-level cache.
constexpr size_t batch_bytes = size_t{256} << 10;

size_t rows_per_batch(size_t row_bytes) {
  return std::max<size_t>(1, batch_bytes / std::max<size_t>(1, row_bytes));
}

std::unique_ptr<std::byte[]> scratch(size_t bytes) {
  return std::make_unique_for_overwrite<std::byte[]>(bytes);
}

// Where a region lies among the bytes of a tensor that is stored row after row.
struct Strides {
  Strides(Format format, size_t columns, const Region& region)
      : pitch(stored_bytes(format, columns)),
        width(stored_bytes(format, region.columns)),
        start(region.first_row * pitch + stored_bytes(format, region.first_column)) {}

  void copy_rows(const std::byte* from, size_t rows, std::byte* out) const {
    for (size_t row = 0; row < rows; ++row) {
      std::copy_n(from + row * pitch, width, out + row * width);
    }
  }

  size_t pitch;
  size_t width;
  size_t start;
};

void require_whole_blocks(Format format, size_t elements) {
  if (elements % info(format).block_elements != 0) {
    fail(ErrorCode::InvalidArgument, "{} values are not a whole number of {} blocks of {}",
         elements, info(format).name, info(format).block_elements);
  }
}

void require_vector_or_matrix(std::string_view action, const StoredTensor& tensor) {
  if (tensor.shape.rank() != 1 && tensor.shape.rank() != 2) {
    fail(ErrorCode::InvalidArgument, "cannot {} a tensor of shape {}", action,
         tensor.shape.to_string());
  }
}

void require_float_format(std::string_view action, const StoredTensor& tensor) {
  if (info(tensor.format).block_elements != 1) {
    fail(ErrorCode::Unsupported, "cannot {} a tensor of shape {} that is stored as {}", action,
         tensor.shape.to_string(), info(tensor.format).name);
  }
}

// The fields of a Region that run along a tensor's first axis.
struct FirstAxis {
  explicit FirstAxis(const Shape& shape)
      : first(shape.rank() == 1 ? &Region::first_column : &Region::first_row),
        count(shape.rank() == 1 ? &Region::columns : &Region::rows) {}

  size_t Region::* first;
  size_t Region::* count;
};

size_t region_bytes(Format format, const Region& region) {
  return region.rows * stored_bytes(format, region.columns);
}

// `from` has `rows` rows of `columns` elements, and `out` gets the reverse.
template <size_t ElementBytes>
void transpose_elements(const std::byte* from, size_t rows, size_t columns, std::byte* out) {
  // Working on a band of rows reuses each cache line of both sides before it is evicted.
  constexpr size_t band = 16;
  for (size_t first = 0; first < rows; first += band) {
    for (size_t column = 0; column < columns; ++column) {
      for (size_t row = first; row < std::min(rows, first + band); ++row) {
        std::memcpy(out + (column * rows + row) * ElementBytes,
                    from + (row * columns + column) * ElementBytes, ElementBytes);
      }
    }
  }
}

}  // namespace

std::vector<float> StoredTensor::read_floats(const Region& region) const {
  std::vector<float> values(region.rows * region.columns);
  read(region, reinterpret_cast<std::byte*>(values.data()));
  return values;
}

std::vector<float> StoredTensor::to_floats() const {
  std::vector<float> values(shape.elements());
  if (!values.empty()) {
    convert(*this, Format::F32).read_rows(0, rows(), reinterpret_cast<std::byte*>(values.data()));
  }
  return values;
}

StoredTensor from_file(Format format, const Shape& shape, std::shared_ptr<const File> file,
                       uint64_t offset) {
  StoredTensor tensor{format, shape};
  require_whole_blocks(format, tensor.columns());
  tensor.read = [format, columns = tensor.columns(), file = std::move(file), offset](
                    const Region& region, std::byte* out) {
    const Strides strides(format, columns, region);
    const uint64_t start = offset + strides.start;
    const size_t gap = strides.pitch - strides.width;
    if (gap == 0 || region.rows <= 1) {
      file->read(start, {out, region.rows * strides.width});
      file->check_unchanged();
      return;
    }
    const size_t batch = gap > cheap_gap_bytes ? 1 : rows_per_batch(strides.pitch);
    const auto buffer = scratch(batch * strides.pitch - gap);
    for (size_t row = 0; row < region.rows; row += batch) {
      const size_t rows = std::min(batch, region.rows - row);
      file->read(start + row * strides.pitch, {buffer.get(), rows * strides.pitch - gap});
      strides.copy_rows(buffer.get(), rows, out + row * strides.width);
    }
    file->check_unchanged();
  };
  return tensor;
}

StoredTensor from_bytes(Format format, const Shape& shape, std::vector<std::byte> bytes) {
  StoredTensor tensor{format, shape};
  require_whole_blocks(format, tensor.columns());
  if (bytes.size() != tensor.bytes()) {
    fail(ErrorCode::InvalidArgument, "a {} tensor of shape {} takes {} bytes, not {}",
         info(format).name, shape.to_string(), tensor.bytes(), bytes.size());
  }
  tensor.read = [format, columns = tensor.columns(),
                 data = std::make_shared<const std::vector<std::byte>>(std::move(bytes))](
                    const Region& region, std::byte* out) {
    const Strides strides(format, columns, region);
    strides.copy_rows(data->data() + strides.start, region.rows, out);
  };
  return tensor;
}

StoredTensor from_floats(const Shape& shape, const std::vector<float>& values) {
  const auto bytes = std::as_bytes(std::span(values));
  return from_bytes(Format::F32, shape, {bytes.begin(), bytes.end()});
}

StoredTensor slice(const StoredTensor& source, size_t first, size_t count) {
  require_vector_or_matrix("slice", source);
  if (checked_add(first, count) > source.shape[0]) {
    fail(ErrorCode::InvalidArgument, "the slice {} to {} is outside a tensor of shape {}", first,
         first + count, source.shape.to_string());
  }
  if (source.shape.rank() == 1) {
    require_whole_blocks(source.format, first);
    require_whole_blocks(source.format, count);
  }
  StoredTensor result{source.format, source.shape};
  result.shape[0] = count;
  result.by_columns = source.by_columns;
  result.read = [source, first](Region region, std::byte* out) {
    region.*FirstAxis(source.shape).first += first;
    source.read(region, out);
  };
  return result;
}

StoredTensor concatenate(const std::vector<StoredTensor>& parts) {
  if (parts.empty()) {
    fail(ErrorCode::InvalidArgument, "cannot concatenate no tensors");
  }
  const StoredTensor& model = parts.front();
  require_vector_or_matrix("concatenate", model);
  StoredTensor result{model.format, model.shape};
  result.shape[0] = 0;
  for (const StoredTensor& part : parts) {
    if (part.format != model.format || part.shape.rank() != model.shape.rank() ||
        part.shape.elements(1) != model.shape.elements(1)) {
      fail(ErrorCode::InvalidArgument, "cannot concatenate {} {} and {} {}",
           info(model.format).name, model.shape.to_string(), info(part.format).name,
           part.shape.to_string());
    }
    result.shape[0] = checked_add(result.shape[0], part.shape[0]);
  }
  result.by_columns = parts.front().by_columns;
  result.read = [parts](Region rest, std::byte* out) {
    const auto [first, count] = FirstAxis(parts.front().shape);
    for (const StoredTensor& part : parts) {
      const size_t skipped = std::min(rest.*first, part.shape[0]);
      Region piece = rest;
      piece.*count = std::min(rest.*count, part.shape[0] - skipped);
      if (piece.*count != 0) {
        part.read(piece, out);
        out += region_bytes(part.format, piece);
      }
      rest.*first -= skipped;
      rest.*count -= piece.*count;
    }
  };
  return result;
}

StoredTensor slice_columns(const StoredTensor& source, size_t first, size_t count) {
  if (source.shape.rank() != 2 || checked_add(first, count) > source.columns()) {
    fail(ErrorCode::InvalidArgument, "cannot take columns {} to {} of a tensor of shape {}", first,
         first + count, source.shape.to_string());
  }
  require_whole_blocks(source.format, first);
  require_whole_blocks(source.format, count);
  StoredTensor result{source.format, {source.rows(), count}};
  result.by_columns = source.by_columns;
  result.read = [source, first](Region region, std::byte* out) {
    region.first_column += first;
    source.read(region, out);
  };
  return result;
}

StoredTensor permute(const StoredTensor& source, std::function<size_t(size_t)> source_row) {
  require_vector_or_matrix("permute", source);
  if (source.shape.rank() == 1) {
    require_float_format("permute", source);
  }
  StoredTensor result{source.format, source.shape};
  result.read = [source, source_row = std::move(source_row)](const Region& region, std::byte* out) {
    const auto [first, count] = FirstAxis(source.shape);
    std::vector<std::pair<size_t, size_t>> moves(region.*count);  // From a source row, to a place.
    for (size_t place = 0; place < moves.size(); ++place) {
      moves[place] = {source_row(region.*first + place), place};
    }
    std::ranges::sort(moves);
    if (!moves.empty() && moves.back().first >= source.shape[0]) {
      fail(ErrorCode::InvalidArgument, "a permutation asks for row {} of a tensor of shape {}",
           moves.back().first, source.shape.to_string());
    }

    // Rows that are neighbours in the source are one read, in whatever order they are wanted.
    Region run = region;
    run.*count = 1;
    const size_t width = region_bytes(source.format, run);
    const auto buffer = scratch(moves.size() * width);
    for (size_t start = 0; start < moves.size(); start += run.*count) {
      run.*first = moves[start].first;
      run.*count = 1;
      while (start + run.*count < moves.size() &&
             moves[start + run.*count].first == run.*first + run.*count) {
        ++(run.*count);
      }
      source.read(run, buffer.get());
      for (size_t i = 0; i < run.*count; ++i) {
        std::copy_n(buffer.get() + i * width, width, out + moves[start + i].second * width);
      }
    }
  };
  return result;
}

StoredTensor permute_columns(const StoredTensor& source, size_t length,
                             std::function<size_t(size_t)> source_run) {
  if (source.shape.rank() != 2 || length == 0 || source.columns() % length != 0) {
    fail(ErrorCode::InvalidArgument, "cannot move runs of {} columns in a tensor of shape {}",
         length, source.shape.to_string());
  }
  require_whole_blocks(source.format, length);
  StoredTensor result{source.format, source.shape};
  result.read = [source, length, source_run = std::move(source_run)](const Region& region,
                                                                     std::byte* out) {
    const auto bytes = [&](size_t columns) { return stored_bytes(source.format, columns); };
    const size_t pitch = source.row_bytes();
    const size_t batch = std::min(region.rows, rows_per_batch(pitch));
    const auto buffer = scratch(batch * pitch);
    for (size_t row = 0; row < region.rows; ++row) {
      if (row % batch == 0) {
        source.read_rows(region.first_row + row, std::min(batch, region.rows - row), buffer.get());
      }
      const std::byte* whole = buffer.get() + row % batch * pitch;
      const size_t end = region.first_column + region.columns;
      for (size_t column = region.first_column, count = 0; column < end; column += count) {
        count = std::min(end - column, length - column % length);
        const size_t from = source_run(column / length) * length + column % length;
        if (from >= source.columns()) {
          fail(ErrorCode::InvalidArgument,
               "a permutation asks for column {} of a tensor of shape {}", from,
               source.shape.to_string());
        }
        out = std::copy_n(whole + bytes(from), bytes(count), out);
      }
    }
  };
  return result;
}

StoredTensor transpose(const StoredTensor& source) {
  if (source.shape.rank() != 2) {
    fail(ErrorCode::InvalidArgument, "cannot transpose a tensor of shape {}",
         source.shape.to_string());
  }
  require_float_format("transpose", source);
  StoredTensor result{source.format, {source.shape[1], source.shape[0]}};
  result.by_columns = !source.by_columns;
  result.read = [source](const Region& region, std::byte* out) {
    const auto buffer = scratch(region_bytes(source.format, region));
    source.read({region.first_column, region.columns, region.first_row, region.rows}, buffer.get());
    const auto move =
        info(source.format).block_bytes == 4 ? transpose_elements<4> : transpose_elements<2>;
    move(buffer.get(), region.columns, region.rows, out);
  };
  return result;
}

StoredTensor convert(const StoredTensor& source, Format format) {
  if (format == source.format) {
    return source;
  }
  require_whole_blocks(format, source.columns());
  StoredTensor result{format, source.shape};
  result.by_columns = source.by_columns;
  result.read = [source, format](const Region& region, std::byte* out) {
    // The region covers whole blocks of the new format, but may cut the source's.
    const size_t block = info(source.format).block_elements;
    const size_t lead = region.first_column % block;
    const Region wide{region.first_row, region.rows, region.first_column - lead,
                      round_up(lead + region.columns, block)};
    const auto stored = scratch(region_bytes(source.format, wide));
    source.read(wide, stored.get());

    // A convolution's rows are only as long as its window is wide, so uncut ones go in batches.
    const bool joins_rows = block == 1 && info(format).block_elements == 1;
    const size_t batch = joins_rows ? rows_per_batch(wide.columns * sizeof(float)) : 1;
    std::vector<float> values;
    for (size_t row = 0; row < region.rows; row += batch) {
      const size_t rows = std::min(batch, region.rows - row);
      values.resize(rows * wide.columns);
      decode(source.format, stored.get() + row * stored_bytes(source.format, wide.columns), values);
      encode(format, std::span(values).subspan(lead, rows * region.columns),
             out + row * stored_bytes(format, region.columns));
    }
  };
  return result;
}

}  // namespace idaten::quant
