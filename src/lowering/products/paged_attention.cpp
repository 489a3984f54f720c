// The operators that use KV pages. In both, a task is a block of tokens for one KV head, and a
// head's tasks are consecutive: causal work then spreads evenly, and a worker reads what it wrote.
#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"
#include "kernels/attention/kernels.h"
#include "lowering/cache_line.h"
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
  StatePlace place;

  template <typename Op>
  static Placement of(const ir::Node& node, const StatePlace& place, Emission& steps) {
    const Shape& table = steps.shape(node.inputs[Op::PageTable]);
    return {steps.dense_input(node.inputs[Op::Positions]),
            steps.dense_input(node.inputs[Op::Sequences]),
            steps.dense_input(node.inputs[Op::PageTable]),
            table[0],
            table[1],
            &steps.state(),
            place};
  }

  std::span<std::byte* const> pages() const { return place.pages(*state); }
  // Negative numbers become too large for any range.
  size_t position(size_t token) const { return *positions.row<uint32_t>(token); }
  size_t sequence(size_t token) const { return *sequences.row<uint32_t>(token); }
  const int32_t* page_ids(size_t token) const { return page_table.row<int32_t>(sequence(token)); }

  // Whether the token's sequence has pages for the positions from `first` to `last`.
  bool check(size_t token, size_t first, size_t last) const {
    const auto exists = [&](int32_t page) { return static_cast<size_t>(page) < pages().size(); };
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
  size_t heads;  // Or groups of them.

  size_t blocks() const { return divide_up(tokens, block_tokens); }
  size_t count() const { return heads * blocks(); }
  size_t head(size_t task) const { return task / blocks(); }
  // Late tokens see the most, and come first so that a step ends on small tasks.
  size_t begin(size_t task) const { return (blocks() - 1 - task % blocks()) * block_tokens; }
  size_t end(size_t task) const { return std::min(tokens, begin(task) + block_tokens); }
};

struct Cache {
  const kernels::AttentionKernel* kernel;
  size_t kv_heads;
  kernels::CachedHead head;
  size_t head_bytes;
  StatePlace place{};

  Cache(ir::ValueId id, quant::Format format, const Compilation& compilation)
      : kernel(&compilation.isa.attention()),
        kv_heads(compilation.graph.value(id).type.shape[0]),
        head{compilation.graph.value(id).type.shape[1], format},
        head_bytes(kernel->head_bytes(head)) {}

  size_t head_offset(size_t index) const { return place.offset + index * head_bytes; }
};

// A head's tokens lie too far apart for the CPU's own prefetchers, so these are fetched this many
// tokens ahead.
constexpr size_t token_lead = 3;

[[gnu::always_inline]] inline void prefetch(const float* floats, size_t count) {
  for (size_t index = 0; index < count; index += line_floats) {
    __builtin_prefetch(floats + index);
  }
}

const float* source_of(const Lines& lines, size_t line) {
  return lines.source.run(line / lines.lines_per_run) + line % lines.lines_per_run * lines.width;
}

void emit_store(const ir::Node& node, const Cache& cache, Emission& steps) {
  const Lines keys = steps.input_lines(node.inputs[StoreKv::Keys]);
  const Lines values = steps.input_lines(node.inputs[StoreKv::Values]);
  const auto placement = Placement::of<StoreKv>(node, cache.place, steps);
  const HeadTasks tasks = {steps.shape(node.inputs[StoreKv::Keys])[0], page_positions,
                           cache.kv_heads};
  const auto body = [=](size_t task, std::byte* scratch) {
    const size_t head = tasks.head(task);
    const size_t size = cache.head.size;
    auto* key = reinterpret_cast<float*>(scratch);
    float* value = key + size;
    for (size_t token = tasks.begin(task), end = tasks.end(task); token < end; ++token) {
      const size_t position = placement.position(token);
      if (!placement.check(token, position, position)) {
        return;
      }
      if (const size_t later = token + token_lead; later < end) {
        prefetch(source_of(keys, later * cache.kv_heads + head), size);
        prefetch(source_of(values, later * cache.kv_heads + head), size);
      }
      std::byte* page = placement.pages()[placement.page_ids(token)[position / page_positions]];
      keys.compute(token * cache.kv_heads + head, 1, key);
      values.compute(token * cache.kv_heads + head, 1, value);
      cache.kernel->store(cache.head, key, value, position % page_positions,
                          page + cache.head_offset(head));
    }
  };
  const std::array places = {placement.positions, placement.sequences, placement.page_table};
  steps.add({"store kv"}, keys.used(values.used(places)), tasks.count(),
            2 * cache.head.size * sizeof(float), body);
}

size_t first_seen(size_t position, size_t window) {
  return window == 0 ? 0 : position - std::min(position, window - 1);
}

// An Attention node's tensors, as calls of the kernel.
struct AttentionCalls {
  Attention op;
  Cache cache;
  Placement placement;
  Lines queries;
  Tensor sinks;
  Tensor out;
  size_t heads;

  std::vector<Tensor> used(const Tensor& results = {}) const {
    return queries.used(std::array{out, sinks, placement.positions, placement.sequences,
                                   placement.page_table, results});
  }

  // Calls visit(call, first_token, first_head) for each run of a task's tokens that are of one
  // sequence. The task's heads share a KV head. The call has no queries yet.
  template <typename Visit>
  void for_each(const HeadTasks& tasks, size_t task, const Visit& visit) const {
    const size_t task_heads = heads / tasks.heads;
    const size_t head = tasks.head(task) * task_heads;
    const size_t stop = tasks.end(task);
    for (size_t begin = tasks.begin(task), end = begin; begin < stop; begin = end) {
      size_t first_position = placement.position(begin);
      size_t last_position = 0;
      for (; end < stop && placement.sequence(end) == placement.sequence(begin); ++end) {
        first_position = std::min(first_position, placement.position(end));
        last_position = std::max(last_position, placement.position(end));
      }
      if (!placement.check(begin, first_seen(first_position, op.window), last_position)) {
        return;
      }
      visit({.out = out.row(begin) + head * cache.head.size,
             .out_stride = static_cast<size_t>(out.strides[0]),
             .tokens = end - begin,
             .heads = task_heads,
             .head = cache.head,
             .scale = op.scale,
             .window = op.window,
             .sinks = sinks.slot != nullptr ? sinks.data() + head : nullptr,
             .positions = placement.positions.row<int32_t>(begin),
             .page_ids = placement.page_ids(begin),
             .pages = placement.pages().data(),
             .head_offset = cache.head_offset(head / (heads / cache.kv_heads))},
            begin, head);
    }
  }

  size_t query_bytes(size_t rows) const {
    return round_up(rows * cache.head.size, line_floats) * sizeof(float);
  }

  // Computes a call's queries at the start of the scratch, and returns the rest.
  std::byte* add_queries(kernels::Attention& call, size_t token, size_t head,
                         std::byte* scratch) const {
    auto* room = reinterpret_cast<float*>(scratch);
    call.queries = room;
    call.query_stride = call.heads * cache.head.size;
    for (size_t index = 0; index < call.tokens; ++index) {
      if (const size_t later = index + token_lead; later < call.tokens) {
        prefetch(source_of(queries, (token + later) * heads + head), call.query_stride);
      }
      queries.compute((token + index) * heads + head, call.heads, room + index * call.query_stride);
    }
    return scratch + query_bytes(call.tokens * call.heads);
  }

  size_t scratch_bytes(const HeadTasks& tasks) const {
    const size_t rows = tasks.block_tokens * heads / tasks.heads;
    return query_bytes(rows) + cache.kernel->scratch_bytes(cache.head, rows);
  }
};

size_t chunks_in(const kernels::Attention& call) {
  const auto [first, last] = std::minmax_element(call.positions, call.positions + call.tokens);
  return static_cast<size_t>(*last) / kernels::chunk_positions + 1 -
         first_seen(static_cast<size_t>(*first), call.window) / kernels::chunk_positions;
}

// A context of one chunk needs no merging. Returns false if the chunks' results would take too much
// memory.
bool emit_over_positions(const AttentionCalls& calls, const HeadTasks& tasks, Emission& steps) {
  constexpr size_t most_bytes = size_t{64} << 20;
  const kernels::AttentionKernel* kernel = calls.cache.kernel;
  const size_t chunks =
      divide_up(calls.placement.table_columns * page_positions, kernels::chunk_positions);
  const size_t head_bytes = kernel->result_bytes(calls.cache.head);
  const size_t token_bytes = calls.heads * head_bytes;
  const size_t chunk_bytes = tasks.tokens * token_bytes;
  if (chunks == 0 || chunks > most_bytes / chunk_bytes) {
    return false;
  }
  // There is room for the longest context, but only the chunks in use are touched.
  const Tensor room = steps.temporary(chunks * chunk_bytes);
  const auto results = [=](size_t token, size_t head) {
    return kernels::ChunkResults{room.data<std::byte>() + token * token_bytes + head * head_bytes,
                                 chunk_bytes, token_bytes};
  };
  const size_t shares = std::min(chunks * calls.heads / tasks.heads, steps.workers());
  const size_t workers_each = steps.workers() / tasks.count();
  const auto body = [=](size_t task, std::byte* scratch) {
    calls.for_each(tasks, task / shares, [&](kernels::Attention call, size_t token, size_t head) {
      // While the context has too few chunks for the workers, they divide the query heads too.
      const size_t used = chunks_in(call);
      const size_t teams = std::clamp<size_t>(workers_each / used, 1, call.heads);
      const size_t parts = shares / teams;
      const size_t team = task % shares / parts;
      const size_t part = task % shares % parts;
      if (team >= teams || (used == 1 && part != 0)) {
        return;
      }
      const size_t first = team * call.heads / teams;
      call.out += first * call.head.size;
      call.sinks = call.sinks != nullptr ? call.sinks + first : nullptr;
      call.heads = (team + 1) * call.heads / teams - first;
      std::byte* rest = calls.add_queries(call, token, head + first, scratch);
      if (used > 1) {
        kernel->attend_part(call, results(token, head + first), part, parts, rest);
      } else {
        kernel->attend(call, rest);
      }
    });
  };
  steps.add({"paged attention, parts"}, calls.used(room), tasks.count() * shares,
            calls.scratch_bytes(tasks), body);
  const HeadTasks merges = {tasks.tokens, tasks.block_tokens, calls.heads};
  steps.add({"paged attention, merge"}, calls.used(room), merges.count(),
            calls.scratch_bytes(merges), [=](size_t task, std::byte* scratch) {
              calls.for_each(merges, task,
                             [&](const kernels::Attention& call, size_t token, size_t head) {
                               if (chunks_in(call) > 1) {
                                 kernel->merge_parts(call, results(token, head), scratch);
                               }
                             });
            });
  return true;
}

// Each block reads its keys and values once, so blocks are as long as the L2 cache allows, unless
// the workers need more tasks. Tokens of different sequences have nothing to share.
HeadTasks choose_tasks(const AttentionCalls& calls, size_t tokens, size_t workers) {
  const size_t kv_heads = calls.cache.kv_heads;
  const size_t group = calls.heads / kv_heads;
  const size_t tile_rows = calls.cache.kernel->tile_rows;
  constexpr size_t most_rows = 96;
  const size_t worthwhile = std::max(tokens / tile_rows, calls.placement.table_rows);
  const size_t blocks = std::max(divide_up(tokens * group, most_rows),
                                 std::min(divide_up(2 * workers, kv_heads), worthwhile));
  const size_t block_tokens = divide_up(tokens, blocks);
  // A long block is a whole number of tiles.
  const size_t granule = block_tokens > tile_rows ? tile_rows / std::gcd(tile_rows, group) : 1;
  return {tokens, round_up(block_tokens, granule), kv_heads};
}

void emit_attention(const Attention& op, const ir::Node& node, const Cache& cache,
                    Emission& steps) {
  const Shape& shape = steps.shape(node.output());
  const AttentionCalls calls = {op,
                                cache,
                                Placement::of<Attention>(node, cache.place, steps),
                                steps.input_lines(node.inputs[Attention::Queries]),
                                steps.dense_input(node.inputs[Attention::Sinks]),
                                steps.dense_output(node.output()),
                                shape[1]};
  const size_t workers = steps.workers();
  const HeadTasks tasks = choose_tasks(calls, shape[0], workers);

  // Few tasks that do not go evenly among the workers would leave some idle over a long context.
  const bool is_uneven = tasks.count() < 4 * workers && tasks.count() % workers != 0;
  if (is_uneven && emit_over_positions(calls, tasks, steps)) {
    return;
  }
  const auto body = [=](size_t task, std::byte* scratch) {
    calls.for_each(tasks, task, [&](kernels::Attention call, size_t token, size_t head) {
      if (tasks.begin(task) == 0 && tasks.head(task) + 1 < tasks.heads) {
        call.next_offset = call.head_offset + calls.cache.head_bytes;
      }
      std::byte* rest = calls.add_queries(call, token, head, scratch);
      calls.cache.kernel->attend(call, rest);
    });
  };
  steps.add({"paged attention"}, calls.used(), tasks.count(), calls.scratch_bytes(tasks), body);
}

}  // namespace

Emitter lower(const StoreKv& op, const ir::Node& node, Compilation& compilation) {
  Cache cache(node.output(), op.format, compilation);
  cache.place = compilation.state.reserve(
      op.window == 0 ? ir::PageKind::Full : ir::PageKind::Window,
      compilation.graph.value(node.output()).shard, cache.kv_heads * cache.head_bytes);
  compilation.state.note_window(op.window);
  compilation.caches[node.output()] = {cache.place, op};
  return [&node, cache](Emission& steps) { emit_store(node, cache, steps); };
}

Emitter lower(const Attention& op, const ir::Node& node, Compilation& compilation) {
  const auto& [place, store] = compilation.caches.at(node.inputs[Attention::Cache]);
  if (store.window != 0 && (op.window == 0 || op.window > store.window)) {
    fail(ErrorCode::InvalidArgument, "attention needs more than its cache's window of {}",
         store.window);
  }
  Cache cache(node.inputs[Attention::Cache], store.format, compilation);
  cache.place = place;
  return [op, &node, cache](Emission& steps) { emit_attention(op, node, cache, steps); };
}

}  // namespace idaten::lowering
