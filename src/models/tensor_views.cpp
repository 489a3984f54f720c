#include "models/tensor_views.h"

#include <algorithm>
#include <memory>
#include <span>

#include "base/error.h"

namespace idaten::models {

quant::StoredTensor stacked(const std::vector<quant::StoredTensor>& parts) {
  const Shape& shape = parts.front().shape;
  std::vector<quant::StoredTensor> matrices;
  for (const quant::StoredTensor& part : parts) {
    if (part.shape != shape || shape.rank() == 0 || shape.rank() > 2) {
      fail(ErrorCode::InvalidFile, "cannot stack the shapes {} and {}", shape.to_string(),
           part.shape.to_string());
    }
    matrices.push_back(reshaped(part, {part.rows(), part.columns()}));
  }
  return reshaped(quant::concatenate(matrices), shape.rank() == 1
                                                    ? Shape{parts.size(), shape[0]}
                                                    : Shape{parts.size(), shape[0], shape[1]});
}

quant::StoredTensor mapped(const quant::StoredTensor& source,
                           std::function<float(float)> function) {
  const auto read = [floats = quant::convert(source, quant::Format::F32),
                     map = std::move(function)](const quant::Region& region, std::byte* out) {
    std::vector<float> values = floats.read_floats(region);
    std::ranges::transform(values, values.begin(), map);
    std::ranges::copy(std::as_bytes(std::span(values)), out);
  };
  return {quant::Format::F32, source.shape, read};
}

quant::StoredTensor computed_vector(size_t size, std::function<std::vector<float>()> compute) {
  const auto read = [size, values = std::move(compute)](const quant::Region& region,
                                                        std::byte* out) {
    quant::from_floats({size}, values()).read(region, out);
  };
  return {quant::Format::F32, {size}, read};
}

}  // namespace idaten::models
