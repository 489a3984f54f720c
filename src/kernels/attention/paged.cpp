// Tiled attention over a paged f16 cache.
//
// In a page, a head's keys are [positions / lanes][head_size][lanes] and its values are
// [positions][padded head_size]. Scores then vectorise across positions and outputs across the
// head, so both products are one broadcast-and-multiply loop with no horizontal sums, and a row's
// arithmetic is the same in a tile of any height.
#include "kernels/attention/kernels.h"
#include "kernels/attention/weights.h"
#include "kernels/strided_product.h"
#include "kernels/table.h"

namespace idaten::kernels::IDATEN_ISA {
namespace {

constexpr size_t tile_rows = strided_tile_rows;
constexpr float largest_f16 = 65504;

size_t padded(size_t head_size) {
  return pieces(head_size, lanes) * lanes;
}

size_t key_bytes(size_t head_size) {
  return page_positions * head_size * 2;
}

size_t head_bytes(size_t head_size) {
  return key_bytes(head_size) + page_positions * padded(head_size) * 2;
}

// A chunk's output and its softmax. Different workers write neighbours, so they share no line.
size_t result_bytes(size_t head_size) {
  return pieces(padded(head_size) * sizeof(float) + sizeof(Softmax), cache_line) * cache_line;
}

void store_position(const float* key, const float* value, size_t head_size, size_t slot,
                    std::byte* head) {
  // An infinite value would turn even a masked weight of zero into NaN.
  const auto bounded = [](F32 values) {
    return larger(broadcast(-largest_f16), smaller(broadcast(largest_f16), values));
  };
  auto* keys = reinterpret_cast<uint16_t*>(head) + slot / lanes * head_size * lanes + slot % lanes;
  std::byte* values = head + key_bytes(head_size) + slot * padded(head_size) * 2;
  for_each_vector(head_size, [&](size_t index, size_t count) {
    store_f16(values + 2 * index, bounded(load_floats(value + index, count)));
    uint16_t halves[lanes];
    store_f16(halves, bounded(load_floats(key + index, count)));
    for (size_t lane = 0; lane < count; ++lane) {
      keys[(index + lane) * lanes] = halves[lane];
    }
  });
}

class Task {
 public:
  static size_t scratch_bytes(size_t rows, size_t head_size) {
    return (tile_rows * chunk_positions + (2 * rows + tile_rows) * padded(head_size)) *
               sizeof(float) +
           rows * sizeof(Softmax);
  }

  Task(const Attention& attention, std::byte* scratch)
      : attention_(attention),
        rows_(attention.tokens * attention.heads),
        width_(padded(attention.head_size)),
        scores_(reinterpret_cast<float*>(scratch)),
        chunk_outputs_(scores_ + tile_rows * chunk_positions),
        queries_(chunk_outputs_ + tile_rows * width_),
        outputs_(queries_ + rows_ * width_),
        totals_(reinterpret_cast<Softmax*>(outputs_ + rows_ * width_)),
        extent_(visible_to_any(0, rows_)) {}

  void run() {
    start_rows();
    attend_chunks([&](size_t row, size_t /*chunk*/, Softmax part, const float* output) {
      merge(row, part, output);
    });
    finish_rows();
  }

  void run_part(const ChunkResults& results, size_t part, size_t parts) {
    const size_t first = extent_.begin / chunk_positions;
    const size_t chunks = pieces(extent_.end, chunk_positions) - first;
    const auto start_of = [&](size_t index) {
      return (first + index * chunks / parts) * chunk_positions;
    };
    extent_ = {start_of(part), smaller(extent_.end, start_of(part + 1))};
    if (extent_.begin >= extent_.end) {
      return;
    }
    start_rows();
    attend_chunks([&](size_t row, size_t chunk, Softmax softmax, const float* output) {
      float* result = result_of(results, row, chunk);
      for (size_t index = 0; index < width_; index += lanes) {
        store(result + index, load<F32>(output + index));
      }
      store(result + width_, softmax);
    });
  }

  void merge_parts(const ChunkResults& results) {
    start_rows();
    for (size_t row = 0; row < rows_; ++row) {
      const PositionRange visible = visible_to(row);
      for (size_t chunk = chunk_of(visible.begin); chunk < visible.end; chunk += chunk_positions) {
        const float* result = result_of(results, row, chunk);
        merge(row, load<Softmax>(result + width_), result);
      }
    }
    finish_rows();
  }

 private:
  static size_t chunk_of(size_t position) { return position / chunk_positions * chunk_positions; }

  float* result_of(const ChunkResults& results, size_t row, size_t chunk) const {
    return reinterpret_cast<float*>(results.data + chunk / chunk_positions * results.chunk_stride +
                                    row / attention_.heads * results.token_stride +
                                    row % attention_.heads * result_bytes(attention_.head_size));
  }

  PositionRange visible_to(size_t row) const {
    const size_t end = static_cast<size_t>(attention_.positions[row / attention_.heads]) + 1;
    return {attention_.window == 0 ? 0 : end - smaller(end, attention_.window), end};
  }

  PositionRange visible_to_any(size_t first_row, size_t rows) const {
    PositionRange all = visible_to(first_row);
    for (size_t row = first_row + 1; row < first_row + rows; ++row) {
      const PositionRange own = visible_to(row);
      all = {smaller(all.begin, own.begin), larger(all.end, own.end)};
    }
    return all;
  }

  // Relative to the chunk, and perhaps empty.
  static PositionRange within(PositionRange range, size_t chunk) {
    const auto clip = [&](size_t position) {
      return smaller(larger(position, chunk) - chunk, chunk_positions);
    };
    return {clip(range.begin), clip(range.end)};
  }

  const std::byte* keys_at(size_t position) const {
    return attention_.pages[attention_.page_ids[position / page_positions]] +
           attention_.head_offset;
  }

  size_t offset_of(size_t row, size_t token_stride) const {
    return row / attention_.heads * token_stride + row % attention_.heads * attention_.head_size;
  }

  void start_rows() {
    for (size_t row = 0; row < rows_; ++row) {
      const float* query = attention_.queries + offset_of(row, attention_.query_stride);
      for_each_vector(attention_.head_size, [&](size_t index, size_t count) {
        store(queries_ + row * width_ + index,
              load_floats(query + index, count) * attention_.scale);
        store(outputs_ + row * width_ + index, F32{});
      });
      totals_[row] = {-infinity, 0};
    }
  }

  void finish_rows() const {
    for (size_t row = 0; row < rows_; ++row) {
      float* out = attention_.out + offset_of(row, attention_.out_stride);
      const float factor = 1.0F / totals_[row].sum;
      for_each_vector(attention_.head_size, [&](size_t index, size_t count) {
        store_floats(out + index, load<F32>(outputs_ + row * width_ + index) * factor, count);
      });
    }
  }

  // Calls take(row, chunk, softmax, output) for each chunk that a row sees, in order. Chunks are
  // the outer loop, so that every tile after the first finds one in the cache.
  template <typename Take>
  void attend_chunks(const Take& take) {
    for (size_t chunk = chunk_of(extent_.begin); chunk < extent_.end; chunk += chunk_positions) {
      for (size_t first = 0; first < rows_; first += tile_rows) {
        const size_t rows = smaller(tile_rows, rows_ - first);
        Softmax parts[tile_rows];
        attend_tile(first, rows, chunk, parts);
        for (size_t row = 0; row < rows; ++row) {
          const PositionRange own = within(visible_to(first + row), chunk);
          if (own.begin != own.end) {
            take(first + row, chunk, parts[row], chunk_outputs_ + row * width_);
          }
        }
      }
    }
  }

  [[gnu::noinline]] void attend_tile(size_t first_row, size_t rows, size_t chunk, Softmax* parts) {
    const PositionRange needed = within(visible_to_any(first_row, rows), chunk);
    if (needed.begin == needed.end) {
      return;
    }
    score_keys(first_row, rows, chunk, needed.end);
    for (size_t row = 0; row < rows; ++row) {
      parts[row] = weigh_scores(scores_ + row * chunk_positions, needed.end,
                                within(visible_to(first_row + row), chunk));
    }
    sum_values(first_row, rows, chunk, needed.end);
  }

  void score_keys(size_t first_row, size_t rows, size_t chunk, size_t count) const {
    const size_t head_size = attention_.head_size;
    for (size_t start = 0; start < count; start += page_positions) {
      const std::byte* keys = keys_at(chunk + start);
      multiply_strided<true>(rows,
                             {.left = queries_ + first_row * width_,
                              .left_stride = width_,
                              .right = keys,
                              .step_bytes = lanes * 2,
                              .vector_stride_bytes = head_size * lanes * 2,
                              .steps = head_size,
                              .vectors = pieces(smaller(page_positions, count - start), lanes),
                              .out = scores_ + start,
                              .out_stride = chunk_positions,
                              .accumulate = false,
                              .upcoming = first_row == 0 ? keys + key_bytes(head_size) : keys});
    }
  }

  void sum_values(size_t first_row, size_t rows, size_t chunk, size_t count) const {
    for (size_t start = 0; start < count; start += page_positions) {
      const std::byte* values = keys_at(chunk + start) + key_bytes(attention_.head_size);
      const size_t next = chunk + chunk_positions + start;
      multiply_strided<true>(
          rows, {.left = scores_ + start,
                 .left_stride = chunk_positions,
                 .right = values,
                 .step_bytes = width_ * 2,
                 .vector_stride_bytes = lanes * 2,
                 .steps = smaller(page_positions, count - start),
                 .vectors = width_ / lanes,
                 .out = chunk_outputs_,
                 .out_stride = width_,
                 .accumulate = start != 0,
                 .upcoming = first_row == 0 && next < extent_.end ? keys_at(next) : values});
    }
  }

  void merge(size_t row, Softmax part, const float* part_output) {
    Softmax& total = totals_[row];
    const float largest = larger(total.largest, part.largest);
    const F32 old_weight = exponential(broadcast(total.largest - largest));
    const F32 new_weight = exponential(broadcast(part.largest - largest));
    float* output = outputs_ + row * width_;
    for (size_t index = 0; index < width_; index += lanes) {
      store(output + index, multiply_add(load<F32>(part_output + index), new_weight,
                                         load<F32>(output + index) * old_weight));
    }
    total = {largest, total.sum * old_weight[0] + part.sum * new_weight[0]};
  }

  const Attention& attention_;
  size_t rows_;
  size_t width_;
  float* scores_;
  float* chunk_outputs_;
  float* queries_;
  float* outputs_;
  Softmax* totals_;
  PositionRange extent_;
};

void attend(const Attention& attention, std::byte* scratch) {
  Task(attention, scratch).run();
}

void attend_part(const Attention& attention, const ChunkResults& results, size_t part, size_t parts,
                 std::byte* scratch) {
  Task(attention, scratch).run_part(results, part, parts);
}

void merge_parts(const Attention& attention, const ChunkResults& results, std::byte* scratch) {
  Task(attention, scratch).merge_parts(results);
}

}  // namespace

constinit const AttentionKernel attention_kernel = {
    tile_rows, strided_tile_columns, head_bytes,  Task::scratch_bytes, store_position,
    attend,    result_bytes,         attend_part, merge_parts};

}  // namespace idaten::kernels::IDATEN_ISA
