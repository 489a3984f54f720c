#include "passes/weight_views.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace idaten::passes {
namespace {

using quant::Region;
using quant::StoredTensor;

// Reads consecutive elements, which may start and end within a row.
void read_run(const StoredTensor& source, size_t first, size_t count, std::byte* out) {
  const size_t width = source.columns();
  while (count > 0) {
    const size_t column = first % width;
    const size_t rows = column == 0 ? std::max<size_t>(count / width, 1) : 1;
    const size_t columns = std::min(count, width - column);
    source.read({first / width, rows, column, columns}, out);
    first += rows * columns;
    count -= rows * columns;
    out += stored_bytes(source.format, rows * columns);
  }
}

// Where the source has each of a region's rows.
std::vector<ptrdiff_t> row_starts(const Shape& shape, const ir::Layout& layout,
                                  const Region& region) {
  const size_t last = shape.rank() - 1;
  Shape index = Shape::filled(last, 0);
  ptrdiff_t place =
      layout.offset + static_cast<ptrdiff_t>(region.first_column) * layout.strides[last];
  for (size_t axis = last, rest = region.first_row; axis-- > 0; rest /= shape[axis]) {
    index[axis] = rest % shape[axis];
    place += static_cast<ptrdiff_t>(index[axis]) * layout.strides[axis];
  }
  // Rows may be as short as a window is wide, which leaves no time for a division in each.
  std::vector<ptrdiff_t> starts(region.rows);
  for (ptrdiff_t& start : starts) {
    start = place;
    for (size_t axis = last; axis-- > 0; index[axis] = 0) {
      place += layout.strides[axis];
      if (++index[axis] < shape[axis]) {
        break;
      }
      place -= static_cast<ptrdiff_t>(shape[axis]) * layout.strides[axis];
    }
  }
  return starts;
}

template <size_t Size>
void pick_rows(const std::byte* from, ptrdiff_t first, const std::vector<ptrdiff_t>& starts,
               size_t columns, ptrdiff_t step, std::byte* out) {
  for (ptrdiff_t place : starts) {
    for (size_t column = 0; column < columns; ++column, place += step, out += Size) {
      std::memcpy(out, from + (place - first) * Size, Size);
    }
  }
}

}  // namespace

StoredTensor strided_view(const StoredTensor& source, const Shape& shape,
                          const ir::Layout& layout) {
  const bool is_dense = ir::is_dense(shape, layout.strides, ir::row_major_order(shape.rank()));
  const auto read = [=](const Region& region, std::byte* out) {
    if (region.rows == 0 || region.columns == 0) {
      return;
    }
    if (is_dense && region.columns == shape.back()) {
      read_run(source, layout.offset + region.first_row * region.columns,
               region.rows * region.columns, out);
      return;
    }
    // One read of everything between the region's ends is cheaper than one for each piece.
    const std::vector<ptrdiff_t> starts = row_starts(shape, layout, region);
    const ptrdiff_t step = layout.strides[shape.rank() - 1];
    const ptrdiff_t reach = step * static_cast<ptrdiff_t>(region.columns - 1);
    const ptrdiff_t first = std::ranges::min(starts) + std::min<ptrdiff_t>(reach, 0);
    const size_t count = std::ranges::max(starts) + std::max<ptrdiff_t>(reach, 0) + 1 - first;
    const size_t size = stored_bytes(source.format, 1);
    const auto buffer = std::make_unique_for_overwrite<std::byte[]>(count * size);
    read_run(source, first, count, buffer.get());
    (size == sizeof(float) ? pick_rows<4> : pick_rows<2>)(buffer.get(), first, starts,
                                                          region.columns, step, out);
  };
  return {source.format, shape, read};
}

StoredTensor scaled_view(const StoredTensor& source, std::vector<float> factors) {
  const size_t rows_per_factor = source.rows() / factors.size();
  const auto read = [floats = convert(source, quant::Format::F32), rows_per_factor,
                     shared = std::make_shared<const std::vector<float>>(std::move(factors))](
                        const Region& region, std::byte* out) {
    floats.read(region, out);
    for (size_t row = 0; row < region.rows; ++row) {
      const float factor = (*shared)[(region.first_row + row) / rows_per_factor];
      for (size_t column = 0; column < region.columns; ++column, out += sizeof(float)) {
        float value = 0;
        std::memcpy(&value, out, sizeof(float));
        value *= factor;
        std::memcpy(out, &value, sizeof(float));
      }
    }
  };
  return {quant::Format::F32, source.shape, read, source.by_columns};
}

StoredTensor narrow_float_view(std::shared_ptr<const ir::Literal> literal) {
  const auto [dtype, shape] = literal->type;
  StoredTensor result = {dtype == DType::F16 ? quant::Format::F16 : quant::Format::BF16, shape};
  result.read = [literal = std::move(literal), size = size_of(dtype), width = result.columns()](
                    const Region& region, std::byte* out) {
    for (size_t row = region.first_row; row < region.first_row + region.rows; ++row) {
      out = std::copy_n(literal->bytes.data() + (row * width + region.first_column) * size,
                        region.columns * size, out);
    }
  };
  return result;
}

std::optional<std::vector<float>> per_channel(const ir::ValueInfo& value, const Shape& result,
                                              size_t axis) {
  const Shape& shape = value.type.shape;
  if (!value.stored || shape.rank() > result.rank()) {
    return std::nullopt;
  }
  const size_t lead = result.rank() - shape.rank();
  const size_t count = shape.elements();
  if (count != 1 && (axis < lead || shape[axis - lead] != count || count != result[axis])) {
    return std::nullopt;
  }
  std::vector<float> values = value.stored->to_floats();
  values.resize(result[axis], values[0]);
  return std::ranges::all_of(values, [](float element) { return std::isfinite(element); })
             ? std::optional(std::move(values))
             : std::nullopt;
}

}  // namespace idaten::passes
