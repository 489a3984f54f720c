#include "frontends/model_bytes.h"

#include <algorithm>

namespace idaten::frontends {

quant::StoredTensor ModelBytes::stored(quant::Format format, const Shape& shape,
                                       std::string_view part) const {
  if (file) {
    return quant::from_file(format, shape, file, part.data() - all.data());
  }
  quant::StoredTensor tensor = {format, shape};
  tensor.read = [read = reader(part), format, pitch = tensor.row_bytes()](
                    const quant::Region& region, std::byte* out) {
    const size_t width = stored_bytes(format, region.columns);
    const size_t first = region.first_row * pitch + stored_bytes(format, region.first_column);
    for (size_t row = 0; row < region.rows; ++row) {
      read(first + row * pitch, width, out + row * width);
    }
  };
  return tensor;
}

ModelBytes::Reader ModelBytes::reader(std::string_view part) const {
  if (file) {
    const auto start = static_cast<uint64_t>(part.data() - all.data());
    return [source = file, start](size_t offset, size_t bytes, std::byte* out) {
      source->read(start + offset, {out, bytes});
      source->check_unchanged();
    };
  }
  return [alive = owner, part](size_t offset, size_t bytes, std::byte* out) {
    std::copy_n(reinterpret_cast<const std::byte*>(part.data()) + offset, bytes, out);
  };
}

}  // namespace idaten::frontends
