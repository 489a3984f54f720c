// Tiled attention over a paged cache: a call's rows, and the merging of their chunks.
#include "kernels/attention/chunk.h"
#include "kernels/table.h"

namespace idaten::kernels::IDATEN_ISA {
namespace {

constexpr float log2_of_e = 1.44269504F;

size_t head_bytes(const CachedHead& head) {
  return HeadLayout(head).bytes;
}

// A chunk's output and its softmax. Different workers write neighbours, so they share no line.
size_t result_bytes(const CachedHead& head) {
  return pieces(HeadLayout(head).width * sizeof(float) + sizeof(Softmax), cache_line) * cache_line;
}

void store_position(const CachedHead& head, const float* key, const float* value, size_t slot,
                    std::byte* bytes) {
  const HeadLayout layout(head);
  PositionWriter(layout, slot, bytes).write(key, value);
}

// Where a task's arrays start in its scratch.
struct Room {
  size_t queries;
  size_t scores;
  size_t sums;
  size_t outputs;
  size_t strip;
  size_t scales;
  size_t rows;
  size_t seen;
  size_t end = 0;

  Room(size_t count, const HeadLayout& layout) {
    const auto take = [&](size_t bytes) { return (end += bytes) - bytes; };
    const size_t matrix_bytes = count * layout.width * sizeof(float);
    queries = take(matrix_bytes);
    scores = take(count * chunk_positions * sizeof(float));
    sums = take(chunk_pages * matrix_bytes);
    outputs = take(matrix_bytes);
    strip = take(larger(layout.size, page_positions) * strided_tile_columns * sizeof(float));
    // A tile reads past the last row's.
    scales = take(chunk_positions * layout.blocks * sizeof(float) + vector_bytes);
    rows = take(count * sizeof(Row));
    seen = take(pieces(count, strided_tile_rows) * sizeof(PositionRange));
  }
};

size_t scratch_bytes(const CachedHead& head, size_t rows) {
  return Room(rows, HeadLayout(head)).end;
}

class Task : Rows {
 public:
  Task(const Attention& call, std::byte* scratch)
      : Rows{call,
             HeadLayout(call.head),
             call.tokens * call.heads,
             RowTiles(call.tokens * call.heads),
             {~size_t{0}, 0}} {
    const Room room(count, layout);
    const auto floats = [&](size_t offset) { return reinterpret_cast<float*>(scratch + offset); };
    rows = reinterpret_cast<Row*>(scratch + room.rows);
    seen = reinterpret_cast<PositionRange*>(scratch + room.seen);
    queries = floats(room.queries);
    scores = floats(room.scores);
    sums = floats(room.sums);
    strip = floats(room.strip);
    scales = floats(room.scales);
    outputs_ = floats(room.outputs);
    describe_rows();
  }

  void run() {
    attend_chunks([&](size_t row, size_t chunk) {
      merge(row, chunk, rows[row].part, sums_over_pages(row, chunk));
    });
    finish_rows();
  }

  void run_part(const ChunkResults& results, size_t part, size_t parts) {
    const size_t first = extent.begin / chunk_positions;
    const size_t chunks = pieces(extent.end, chunk_positions) - first;
    const auto start_of = [&](size_t index) {
      return (first + index * chunks / parts) * chunk_positions;
    };
    extent = {larger(extent.begin, start_of(part)), smaller(extent.end, start_of(part + 1))};
    attend_chunks([&](size_t row, size_t chunk) {
      float* result = result_of(results, row, chunk);
      const PageSums sum = sums_over_pages(row, chunk);
      for (size_t index = 0; index < layout.size; index += lanes) {
        store(result + index, sum.at(index));
      }
      store(result + layout.width, rows[row].part);
    });
  }

  void merge_parts(const ChunkResults& results) {
    for (size_t chunk = chunk_of(extent.begin); chunk < extent.end; chunk += chunk_positions) {
      for_each_row_in(chunk, [&](size_t row, size_t /*chunk*/) {
        const float* result = result_of(results, row, chunk);
        merge(row, chunk, load<Softmax>(result + layout.width), {result, 0, 1});
      });
    }
    finish_rows();
  }

 private:
  struct PageSums {
    const float* first;
    size_t stride;
    size_t pages;

    IDATEN_INLINE F32 at(size_t index) const {
      F32 sum = load<F32>(first + index);
      IDATEN_UNROLL
      for (size_t page = 1; page < chunk_pages; ++page) {
        if (page < pages) {
          sum += load<F32>(first + page * stride + index);
        }
      }
      return sum;
    }
  };

  PageSums sums_over_pages(size_t row, size_t chunk) const {
    const PositionRange pages = pages_of(rows[row].visible, chunk);
    return {sums_of(pages.begin, row), count * layout.width, pages.end - pages.begin};
  }

  float* result_of(const ChunkResults& results, size_t row, size_t chunk) const {
    return reinterpret_cast<float*>(results.data + chunk / chunk_positions * results.chunk_stride +
                                    rows[row].token * results.token_stride +
                                    rows[row].head * result_bytes(attention.head));
  }

  template <typename Visit>
  void for_each_row_in(size_t chunk, const Visit& visit) const {
    for (size_t row = 0; row < count; ++row) {
      if (!rows[row].visible.within(chunk, chunk_positions).is_empty()) {
        visit(row, chunk);
      }
    }
  }

  // Calls take(row, chunk) for each chunk that a row sees, in order.
  template <typename Take>
  void attend_chunks(const Take& take) const {
    scale_queries();
    for (size_t chunk = chunk_of(extent.begin); chunk < extent.end; chunk += chunk_positions) {
      layout.blocks == 0 ? Chunk<false>(*this, chunk).attend() : Chunk<true>(*this, chunk).attend();
      for_each_row_in(chunk, take);
    }
  }

  void describe_rows() {
    for (size_t token = 0, row = 0; token < attention.tokens; ++token) {
      const size_t end = static_cast<size_t>(attention.positions[token]) + 1;
      const PositionRange own = {attention.window == 0 ? 0 : end - smaller(end, attention.window),
                                 end};
      extent = extent.joined(own);
      for (size_t head = 0; head < attention.heads; ++head, ++row) {
        rows[row] = {own, token, head, {-infinity, 0}};
        PositionRange& tile = seen[row / tiles.height];
        tile = row % tiles.height == 0 ? own : tile.joined(own);
      }
    }
  }

  void scale_queries() const {
    const float scale = attention.scale * log2_of_e;
    for (size_t row = 0; row < count; ++row) {
      const float* query = attention.queries + offset_of(row, attention.query_stride);
      float* scaled = queries + row * layout.width;
      for_each_vector(layout.size, [&](size_t index, size_t valid) {
        store(scaled + index, load_floats(query + index, valid) * scale);
      });
    }
  }

  void merge(size_t row, size_t chunk, Softmax part, PageSums sum) const {
    Softmax& total = rows[row].total;
    const float largest = larger(total.largest, part.largest);
    const F32 old_weight = binary_exponential(broadcast(total.largest - largest));
    const F32 new_weight = binary_exponential(broadcast(part.largest - largest));
    const bool is_first = chunk <= rows[row].visible.begin;
    float* output = outputs_ + row * layout.width;
    for (size_t index = 0, size = layout.size; index < size; index += lanes) {
      // Adding to zero also drops the sign that masked positions may have given a sum of zero.
      const F32 before = is_first ? F32{} : load<F32>(output + index) * old_weight;
      store(output + index, multiply_add(sum.at(index), new_weight, before));
    }
    total = {largest, total.sum * old_weight[0] + part.sum * new_weight[0]};
  }

  float final_factor(const Row& row) const {
    if (attention.sinks == nullptr) {
      return 1.0F / row.total.sum;
    }
    const float sink = attention.sinks[row.head] * log2_of_e;
    const float largest = larger(row.total.largest, sink);
    const float weight = binary_exponential(broadcast(row.total.largest - largest))[0];
    return weight / (row.total.sum * weight + binary_exponential(broadcast(sink - largest))[0]);
  }

  void finish_rows() const {
    for (size_t row = 0; row < count; ++row) {
      float* out = attention.out + offset_of(row, attention.out_stride);
      const float* output = outputs_ + row * layout.width;
      const float factor = final_factor(rows[row]);
      for_each_vector(layout.size, [&](size_t index, size_t valid) {
        store_floats(out + index, load<F32>(output + index) * factor, valid);
      });
    }
  }

  float* outputs_;  // [count][width]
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
    strided_tile_rows, strided_tile_columns, head_bytes, scratch_bytes, store_position, attend,
    result_bytes,      attend_part,          merge_parts};

}  // namespace idaten::kernels::IDATEN_ISA
