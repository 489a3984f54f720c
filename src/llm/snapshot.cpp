#include "llm/snapshot.h"

#include <algorithm>

#include "llm/draft.h"

namespace idaten::llm {
namespace {

// A window can always go back by this many tokens, which covers any draft.
constexpr size_t rewind_tokens = max_draft_tokens + 1;

size_t less_by(size_t value, size_t amount) {
  return value - std::min(value, amount);
}

}  // namespace

// That the token after `size` others sees.
size_t Snapshot::first_window_page(size_t size) const {
  return less_by(size + 1, kv_->window()) / ir::page_positions;
}

size_t Snapshot::first_kept_page(size_t size) const {
  return first_window_page(less_by(size, rewind_tokens));
}

size_t Snapshot::reach(size_t most) const {
  size_t size = std::min(most, size_);
  if (kv_->is_recurrent()) {
    const auto later = std::ranges::upper_bound(states_, size, {}, &RecurrentState::size);
    size = later == states_.begin() ? 0 : std::prev(later)->size;
  }
  return kv_->window() == 0 || first_window_page(size) >= window_.begin() ? size : 0;
}

Snapshot Snapshot::at(size_t size, Holder holder) const {
  Snapshot earlier(*kv_);
  earlier.size_ = size;
  if (kv_->window() != 0 && size != 0) {
    earlier.window_ = window_.share(first_kept_page(size), pages_for(size), holder);
  }
  if (const auto state = std::ranges::find(states_, size, &RecurrentState::size);
      state != states_.end()) {
    earlier.states_.push_back({size, Page((*kv_)[PageKind::Recurrent], state->page.id(), holder)});
  }
  return earlier;
}

void Snapshot::truncate(size_t size) {
  size_ = size;
  window_.release_from(pages_for(size));
  while (!states_.empty() && states_.back().size > size) {
    states_.pop_back();
  }
  stretches_.clear();
}

void Snapshot::forget_before(size_t size) {
  if (kv_->window() != 0) {
    window_.release_before(first_kept_page(size_));
  }
  size = std::max(size, less_by(size_, rewind_tokens));
  std::erase_if(states_, [&](const RecurrentState& state) { return state.size < size; });
}

// For one token, a fresh page would add half to the traffic. For more it hardly shows, and a pass
// that is cancelled then loses nothing.
bool Snapshot::can_run_in_place(size_t count, std::span<const size_t> stops) const {
  const size_t first_end = stops.empty() ? size_ + count : stops.front();
  return size_ != 0 && first_end == size_ + 1 &&
         !(*kv_)[PageKind::Recurrent].is_shared(states_.back().page.id());
}

size_t Snapshot::states_to_add(size_t count, std::span<const size_t> stops) const {
  if (!kv_->is_recurrent()) {
    return 0;
  }
  const auto inside =
      static_cast<size_t>(std::ranges::count_if(stops, [&](size_t stop) { return stop != size_; }));
  return inside + (can_run_in_place(count, stops) ? 0 : 1);
}

// A sliding window takes a page before it releases one. Losing any of them loses every token, so
// this is for the most that it comes to hold, and not just for the next pass.
size_t Snapshot::window_pages_to_add(size_t count, size_t rows) const {
  if (kv_->window() == 0) {
    return 0;
  }
  const size_t span = std::min(kv_->window(), size_ + count) + rewind_tokens + rows;
  const size_t most = std::min(pages_for(span) + 1, pages_for(size_ + count));
  return std::max(window_.pages_to_add(size_, rows),
                  less_by(most, window_.end() - window_.begin()));
}

void Snapshot::reserve(size_t count, std::span<const size_t> stops) {
  if (kv_->window() != 0) {
    window_.reserve(size_, count);
  }
  if (!kv_->is_recurrent()) {
    return;
  }
  const bool in_place = can_run_in_place(count, stops);
  size_t begin = size_;
  const auto add_stretch_to = [&](size_t end) {
    const int32_t from = begin == 0 ? ir::Stretch::zeros : states_.back().page.id();
    if (begin != size_ || !in_place) {
      states_.push_back({end, Page((*kv_)[PageKind::Recurrent])});
    }
    stretches_.push_back({static_cast<int32_t>(begin - size_), static_cast<int32_t>(end - begin),
                          from, states_.back().page.id()});
    begin = end;
  };
  for (const size_t stop : stops) {
    if (stop != size_) {
      add_stretch_to(stop);
    }
  }
  add_stretch_to(size_ + count);
}

bool Snapshot::runs_in_place() const {
  return !stretches_.empty() && stretches_.front().from == stretches_.front().to;
}

void Snapshot::extend(size_t count) {
  if (kv_->window() != 0) {
    window_.settle(size_, count);
  }
  if (runs_in_place()) {
    ++std::ranges::find(states_, size_, &RecurrentState::size)->size;
  }
  for (const ir::Stretch& stretch : stretches_) {
    (*kv_)[PageKind::Recurrent].settle_once(stretch.to);
  }
  stretches_.clear();
  size_ += count;
}

}  // namespace idaten::llm
