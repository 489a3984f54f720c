// The part of a sequence's state that moves on with it: its window pages and its recurrent state.
#pragma once

#include <span>
#include <vector>

#include "llm/kv_pools.h"
#include "llm/page_run.h"

namespace idaten::llm {

// It can go back a little: for as long as it holds the window, and to the recurrent states that it
// has kept. With neither kind of state it is empty, and goes back to any length.
class Snapshot {
 public:
  explicit Snapshot(KvPools& kv) : kv_(&kv), window_(kv[PageKind::Window]) {}

  size_t size() const { return size_; }
  const PageRun& window() const { return window_; }

  // The greatest length up to `most` that it can go back to, which may be 0.
  size_t reach(size_t most) const;
  // Both are for a length that it reaches. Neither copies a page.
  Snapshot at(size_t size, Holder holder) const;
  void truncate(size_t size);
  // Releases what is only needed to go back to before this length.
  void forget_before(size_t size);

  // Before a pass of `count` tokens. It will reach the `stops` afterwards, which ascend from size()
  // to before the pass's end.
  void reserve(size_t count, std::span<const size_t> stops);
  size_t states_to_add(size_t count, std::span<const size_t> stops) const;
  // For that pass, with tokens counted from its first.
  std::span<const ir::Stretch> stretches() const { return stretches_; }
  // Whether the pass overwrites the state that it starts from.
  bool runs_in_place() const;
  // After it.
  void extend(size_t count);

  // How far its window can grow during `count` more tokens, in passes of `rows`.
  size_t window_pages_to_add(size_t count, size_t rows) const;

 private:
  struct RecurrentState {
    size_t size;
    Page page;
  };

  size_t first_window_page(size_t size) const;
  size_t first_kept_page(size_t size) const;
  bool can_run_in_place(size_t count, std::span<const size_t> stops) const;

  KvPools* kv_;
  size_t size_ = 0;
  PageRun window_;
  std::vector<RecurrentState> states_;  // By size. Outside a pass, the last is at size_.
  std::vector<ir::Stretch> stretches_;
};

}  // namespace idaten::llm
