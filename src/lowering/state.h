// Where operators keep what outlasts a pass, and how recurrent ones find it while they run.
#pragma once

#include <span>

#include "ir/operators/state.h"
#include "lowering/step_list.h"

namespace idaten::lowering {

// The same bytes of every page of a kind.
struct StatePlace {
  ir::PageKind kind;
  size_t part;
  size_t offset;

  std::span<std::byte* const> pages(const RunState& state) const { return state.pages[kind][part]; }
};

// A page has a part for each shard. An unsharded graph has one part.
class StateLayout {
 public:
  explicit StateLayout(const ir::Graph& graph);

  // It starts on a cache line if the page does.
  StatePlace reserve(ir::PageKind kind, ir::Shard shard, size_t bytes);
  void note_window(size_t window) { window_ = std::max(window_, window); }

  // Of each part. All are zero for a kind that the graph does not use.
  std::span<const size_t> page_bytes(ir::PageKind kind) const { return page_bytes_[kind]; }
  // The widest of the layers with window pages.
  size_t window() const { return window_; }

 private:
  ir::ByPageKind<std::vector<size_t>> page_bytes_;
  size_t window_ = 0;
};

// A recurrent operator's view of a pass. Its steps list `table` among the tensors that they use.
struct Stretches {
  StatePlace place;
  Tensor table;  // The operator's input, dense.
  Shape shape;   // Of that.
  size_t batch_tokens;
  RunState* state;

  size_t sequences() const { return shape[0]; }

  // Calls visit(first_token, tokens, from, to) for each of a sequence's stretches, in order. `from`
  // and `to` point to the operator's place in two pages, or in one; `from` is null for zeros.
  template <typename Visit>
  void for_each(size_t sequence, const Visit& visit) const {
    const std::span<std::byte* const> pages = place.pages(*state);
    const auto floats_in = [&](int32_t page) {
      return page == ir::Stretch::zeros ? nullptr
                                        : reinterpret_cast<float*>(pages[page] + place.offset);
    };
    for (const ir::Stretch& stretch :
         std::span(table.data<const ir::Stretch>() + sequence * shape[1], shape[1])) {
      if (stretch.fits(batch_tokens, pages.size())) {
        const float* from = floats_in(stretch.from);
        visit(static_cast<size_t>(stretch.first), static_cast<size_t>(stretch.tokens), from,
              floats_in(stretch.to));
      } else if (stretch.tokens != 0) {
        state->fail("a stretch of tokens or a page of recurrent state is out of range");
        return;
      }
    }
  }
};

}  // namespace idaten::lowering
