#include <cmath>
#include <utility>

#include "base/half.h"
#include "reference/operators/definitions.h"

namespace idaten::reference {

using namespace ir;

namespace {

// Negative indices become too large for any range.
size_t index_at(const TensorView& indices, size_t position) {
  return static_cast<size_t>(indices.as<int32_t>()[position]);
}

template <typename T>
std::span<T> row_of(const TensorView& tensor, size_t row) {
  const size_t size = tensor.shape().elements(1);
  return {tensor.as<T>() + row * size, size};
}

// The cache's row for a position of a token's sequence; empty if an index is out of range.
template <typename Op>
std::span<float> cached(const TensorView& cache, const Operands& in, size_t token,
                        size_t position) {
  const TensorView& table = in[Op::PageTable];
  const size_t sequence = index_at(in[Op::Sequences], token);
  if (sequence >= table.shape()[0] || position / page_positions >= table.shape()[1]) {
    return {};
  }
  const size_t page = index_at(table, sequence * table.shape()[1] + position / page_positions);
  if (page >= cache.shape()[0] / page_positions) {
    return {};
  }
  return row_of<float>(cache, page * page_positions + position % page_positions);
}

float nearest_f16(float value) {
  return f16_to_float(float_to_f16(value));
}

// Replaces one head's key or value with what a cache gives back for it.
void round_head(quant::Format format, std::span<float> head) {
  const size_t length = quant::info(format).block_elements;
  for (size_t first = 0; first < head.size(); first += length) {
    const std::span block = head.subspan(first, std::min(length, head.size() - first));
    float largest = 0;
    for (float& value : block) {
      value = std::clamp(value, -largest_f16, largest_f16);
      largest = std::max(largest, std::abs(value));
    }
    const float scale = nearest_f16(largest / 127);
    const float factor = scale > 0 ? 1 / scale : 0;
    for (float& value : block) {
      value = format == quant::Format::F16
                  ? nearest_f16(value)
                  : scale * std::nearbyint(std::clamp(value * factor, -127.0F, 127.0F));
    }
  }
}

Failure attend(const Attention& op, const Operands& in, size_t token, size_t head) {
  const TensorView& cache = in[Attention::Cache];
  const Shape& queries = in[Attention::Queries].shape();
  const size_t head_size = queries[2];
  const size_t kv_offset = head / (queries[1] / cache.shape()[2]) * head_size;
  const float* query = &row_of<float>(in[Attention::Queries], token)[head * head_size];
  float* out = &row_of<float>(in.result(), token)[head * head_size];
  const size_t last = index_at(in[Attention::Positions], token);

  // `out` is at each point the weighted mean of the values so far.
  std::fill_n(out, head_size, 0.0F);
  const TensorView* sinks = in.find(Attention::Sinks);
  double log_total = sinks != nullptr ? double{sinks->as<float>()[head]} : -HUGE_VAL;
  for (size_t position = op.window == 0 ? 0 : last - std::min(last, op.window - 1);
       position <= last; ++position) {
    const std::span slot = cached<Attention>(cache, in, token, position);
    if (slot.empty()) {
      return index_out_of_range;
    }
    const float* key = &slot[kv_offset];
    const float* value = key + slot.size() / 2;
    double score = 0;
    for (size_t index = 0; index < head_size; ++index) {
      score += double{query[index]} * key[index] * op.scale;
    }
    log_total = std::max(log_total, score) + std::log1p(std::exp(-std::abs(log_total - score)));
    const double share = std::exp(score - log_total);
    for (size_t index = 0; index < head_size; ++index) {
      out[index] += static_cast<float>(share * (double{value[index]} - out[index]));
    }
  }
  return nullptr;
}

}  // namespace

Failure run(const Embedding& op, const Operands& in) {
  const TensorView& table = in[Embedding::Table];
  const size_t width = table.shape()[1];
  for (size_t token = 0; token < in.result().shape()[0]; ++token) {
    const size_t index = index_at(in[Embedding::Indices], token);
    if (index >= op.rows_before + table.shape()[0] + op.rows_after) {
      return index_out_of_range;
    }
    if (const size_t row = index - op.rows_before; row < table.shape()[0]) {
      copy_elements(table, row * width, in.result(), token * width, width);
    } else {
      std::ranges::fill(row_of<float>(in.result(), token), -0.0F);
    }
  }
  return nullptr;
}

Failure run(const StoreKv& op, const Operands& in) {
  for (size_t token = 0; token < in[StoreKv::Keys].shape()[0]; ++token) {
    const std::span slot =
        cached<StoreKv>(in.result(), in, token, index_at(in[StoreKv::Positions], token));
    if (slot.empty()) {
      return index_out_of_range;
    }
    const auto values =
        std::ranges::copy(row_of<float>(in[StoreKv::Keys], token), slot.begin()).out;
    std::ranges::copy(row_of<float>(in[StoreKv::Values], token), values);
    const size_t head_size = in[StoreKv::Keys].shape()[2];
    for (size_t first = 0; first < slot.size(); first += head_size) {
      round_head(op.format, slot.subspan(first, head_size));
    }
  }
  return nullptr;
}

Failure run(const Attention& op, const Operands& in) {
  const Shape& shape = in.result().shape();
  for (size_t token = 0; token < shape[0]; ++token) {
    for (size_t head = 0; head < shape[1]; ++head) {
      if (const Failure failure = attend(op, in, token, head)) {
        return failure;
      }
    }
  }
  return nullptr;
}

}  // namespace idaten::reference
