#include "llm/followers.h"

#include <algorithm>

#include "llm/page_run.h"

namespace idaten::llm {
namespace {

// A message is a run of lists, each after its length. An empty one dismisses the followers.
class MessageWriter {
 public:
  explicit MessageWriter(std::vector<int32_t>& words) : words_(words) { words.clear(); }

  void number(size_t value) { words_.push_back(static_cast<int32_t>(value)); }

  template <typename Item>
  void list(const std::vector<Item>& items) {
    number(items.size());
    const size_t start = words_.size();
    words_.resize(start + items.size() * sizeof(Item) / sizeof(int32_t));
    std::ranges::copy(std::as_bytes(std::span(items)),
                      std::as_writable_bytes(std::span(words_).subspan(start)).begin());
  }

  // Most of a row is beyond every sequence's pages.
  void table(const BatchInputs& inputs, const std::vector<int32_t>& entries) {
    const size_t used = pages_for(std::ranges::max(inputs.positions) + 1);
    number(entries.empty() ? 0 : used);
    for (size_t row = 0; row < inputs.table_rows && !entries.empty(); ++row) {
      std::ranges::copy(std::span(entries).subspan(row * inputs.table_columns, used),
                        std::back_inserter(words_));
    }
  }

 private:
  std::vector<int32_t>& words_;
};

class MessageReader {
 public:
  explicit MessageReader(std::span<const int32_t> words) : rest_(words) {}

  void number(size_t& value) { value = take(1).front(); }

  template <typename Item>
  void list(std::vector<Item>& items) {
    items.resize(take(1).front());
    std::ranges::copy(std::as_bytes(take(items.size() * sizeof(Item) / sizeof(int32_t))),
                      std::as_writable_bytes(std::span(items)).begin());
  }

  void table(const BatchInputs& inputs, std::vector<int32_t>& entries) {
    const size_t used = take(1).front();
    for (size_t row = 0; row < inputs.table_rows && used != 0; ++row) {
      std::ranges::copy(take(used), inputs.row_of(entries, row).begin());
    }
  }

 private:
  std::span<const int32_t> take(size_t count) {
    const std::span<const int32_t> taken = rest_.first(count);
    rest_ = rest_.subspan(count);
    return taken;
  }

  std::span<const int32_t> rest_;
};

template <typename Message, typename Inputs, typename Changes>
void transfer(Message message, Inputs& inputs, Changes& changes) {
  for (auto* list : {&inputs.tokens, &inputs.positions, &inputs.sequences, &inputs.logit_rows,
                     &inputs.regimes}) {
    message.list(*list);
  }
  message.list(inputs.stretches);
  message.number(inputs.table_rows);
  message.number(inputs.table_columns);
  message.table(inputs, inputs.page_table);
  message.table(inputs, inputs.window_table);
  for (auto& of_kind : changes.items) {
    message.list(of_kind);
  }
}

}  // namespace

Followers::Followers(platform::Ranks& ranks, KvPools& kv) : ranks_(ranks), kv_(kv) {
  for (const PageKind kind : ir::page_kinds) {
    kv_[kind].record_in(&changes_[kind]);
  }
}

Followers::~Followers() {
  for (const PageKind kind : ir::page_kinds) {
    kv_[kind].record_in(nullptr);
  }
  message_.clear();
  ranks_.broadcast(message_);
}

void Followers::run(const BatchInputs& inputs, runtime::Execution& execution) {
  transfer(MessageWriter(message_), inputs, changes_);
  for (std::vector<KvPool::Change>& of_kind : changes_.items) {
    of_kind.clear();
  }
  try {
    ranks_.broadcast(message_);
    execution.invoke();
  } catch (const std::exception& error) {
    ranks_.abort(error.what());
  }
}

void follow(const Model& model, platform::WorkerPool& pool, runtime::Sync sync) {
  platform::Ranks& ranks = *model.program.ranks();
  KvPools kv(model, pool);
  BatchRunner runner(model, pool, sync);
  BatchInputs inputs;
  ir::ByPageKind<std::vector<KvPool::Change>> changes;
  std::vector<int32_t> message;
  for (ranks.broadcast(message); !message.empty(); ranks.broadcast(message)) {
    transfer(MessageReader(message), inputs, changes);
    for (const PageKind kind : ir::page_kinds) {
      for (const KvPool::Change& change : changes[kind]) {
        kv[kind].replay(change);
      }
    }
    runner.prepare(inputs, kv);
    runner.execution().invoke();
  }
}

}  // namespace idaten::llm
