// The operators that use KV pages. In both, a task is a block of tokens for one KV head, and a
// head's tasks are consecutive: causal work then spreads evenly, and a worker reads what it wrote.
#include <algorithm>

#include "base/arithmetic.h"
#include "lowering/products/family.h"

namespace idaten::lowering {
namespace {

using ir::Attention;
using ir::page_positions;
using ir::StoreKv;

static_assert(page_positions == kernels::page_positions);

constexpr const char* bad_placement = "a position, sequence or KV page is out of range";

// Where each token belongs. These are the caller's data, so steps check them before use.
struct Placement {
  Tensor positions;
  Tensor sequences;
  Tensor page_table;
  size_t table_rows;
  size_t table_columns;
  RunState* state;

  template <typename Op>
  static Placement of(const ir::Node& node, Emission& steps) {
    const Shape& table = steps.shape(node.inputs[Op::PageTable]);
    return {steps.dense_input(node.inputs[Op::Positions]),
            steps.dense_input(node.inputs[Op::Sequences]),
            steps.dense_input(node.inputs[Op::PageTable]),
            table[0],
            table[1],
            &steps.state()};
  }

  // Negative numbers become too large for any range.
  size_t position(size_t token) const { return *positions.row<uint32_t>(token); }
  size_t sequence(size_t token) const { return *sequences.row<uint32_t>(token); }
  const int32_t* page_ids(size_t token) const { return page_table.row<int32_t>(sequence(token)); }

  // Whether the token's sequence has pages for the positions from `first` to `last`.
  bool check(size_t token, size_t first, size_t last) const {
    const auto exists = [&](int32_t page) {
      return static_cast<size_t>(page) < state->pages.size();
    };
    if (sequence(token) < table_rows && last / page_positions < table_columns &&
        std::all_of(page_ids(token) + first / page_positions,
                    page_ids(token) + last / page_positions + 1, exists)) {
      return true;
    }
    state->fail(bad_placement);
    return false;
  }
};

struct HeadTasks {
  size_t tokens;
  size_t block_tokens;
  size_t kv_heads;

  size_t blocks() const { return divide_up(tokens, block_tokens); }
  size_t count() const { return kv_heads * blocks(); }
  size_t head(size_t task) const { return task / blocks(); }
  size_t begin(size_t task) const { return task % blocks() * block_tokens; }
  size_t end(size_t task) const { return std::min(tokens, begin(task) + block_tokens); }
};

struct Cache {
  const kernels::AttentionKernel* kernel;
  size_t kv_heads;
  size_t head_size;
  size_t head_bytes;
  size_t offset;

  Cache(ir::ValueId id, const Compilation& compilation)
      : kernel(&compilation.isa.attention()),
        kv_heads(compilation.graph.value(id).type.shape[0]),
        head_size(compilation.graph.value(id).type.shape[1]),
        head_bytes(kernel->head_bytes(head_size)),
        offset(compilation.cache_offsets.at(id)) {}

  size_t head_offset(size_t head) const { return offset + head * head_bytes; }
};

void emit_store(const ir::Node& node, const Cache& cache, Emission& steps) {
  const Tensor keys = steps.input_runs(node.inputs[StoreKv::Keys], ir::row_major_order(3), 2);
  const Tensor values = steps.input_runs(node.inputs[StoreKv::Values], ir::row_major_order(3), 2);
  const auto placement = Placement::of<StoreKv>(node, steps);
  const HeadTasks tasks = {steps.shape(node.inputs[StoreKv::Keys])[0], page_positions,
                           cache.kv_heads};
  const auto body = [=](size_t task, std::byte* /*scratch*/) {
    const size_t head = tasks.head(task);
    for (size_t token = tasks.begin(task); token < tasks.end(task); ++token) {
      const size_t position = placement.position(token);
      if (!placement.check(token, position, position)) {
        return;
      }
      std::byte* page =
          placement.state->pages[placement.page_ids(token)[position / page_positions]];
      cache.kernel->store(keys.row(token) + head * cache.head_size,
                          values.row(token) + head * cache.head_size, cache.head_size,
                          position % page_positions, page + cache.head_offset(head));
    }
  };
  steps.add(
      {"store kv"},
      std::array{keys, values, placement.positions, placement.sequences, placement.page_table},
      tasks.count(), 0, body);
}

void emit_attention(const Attention& op, const ir::Node& node, const Cache& cache,
                    Emission& steps) {
  const Shape& shape = steps.shape(node.output());
  const Tensor queries =
      steps.input_runs(node.inputs[Attention::Queries], ir::row_major_order(3), 2);
  const Tensor out = steps.dense_output(node.output());
  const auto placement = Placement::of<Attention>(node, steps);
  const size_t group = shape[1] / cache.kv_heads;
  // A whole number of tiles whatever the group size, and enough to repay fetching the keys.
  const HeadTasks tasks = {shape[0], 4 * cache.kernel->tile_rows, cache.kv_heads};

  const auto body = [=](size_t task, std::byte* scratch) {
    const size_t first_column = tasks.head(task) * group * cache.head_size;
    for (size_t begin = tasks.begin(task), end = begin; begin < tasks.end(task); begin = end) {
      size_t last_position = 0;
      for (; end < tasks.end(task) && placement.sequence(end) == placement.sequence(begin); ++end) {
        last_position = std::max(last_position, placement.position(end));
      }
      if (!placement.check(begin, 0, last_position)) {
        return;
      }
      cache.kernel->attend({.queries = queries.row(begin) + first_column,
                            .query_stride = static_cast<size_t>(queries.strides[0]),
                            .out = out.row(begin) + first_column,
                            .out_stride = static_cast<size_t>(out.strides[0]),
                            .tokens = end - begin,
                            .heads = group,
                            .head_size = cache.head_size,
                            .scale = op.scale,
                            .window = op.window,
                            .positions = placement.positions.row<int32_t>(begin),
                            .page_ids = placement.page_ids(begin),
                            .pages = placement.state->pages.data(),
                            .head_offset = cache.head_offset(tasks.head(task))},
                           scratch);
    }
  };
  steps.add(
      {"paged attention"},
      std::array{queries, out, placement.positions, placement.sequences, placement.page_table},
      tasks.count(), cache.kernel->scratch_bytes(tasks.block_tokens * group, cache.head_size),
      body);
}

}  // namespace

Emitter lower(const StoreKv& /*op*/, const ir::Node& node, Compilation& compilation) {
  compilation.cache_offsets[node.output()] = compilation.page_bytes;
  const Cache cache(node.output(), compilation);
  compilation.page_bytes = cache.head_offset(cache.kv_heads);
  return [&node, cache](Emission& steps) { emit_store(node, cache, steps); };
}

Emitter lower(const Attention& op, const ir::Node& node, Compilation& compilation) {
  const Cache cache(node.inputs[Attention::Cache], compilation);
  return [op, &node, cache](Emission& steps) { emit_attention(op, node, cache, steps); };
}

}  // namespace idaten::lowering
