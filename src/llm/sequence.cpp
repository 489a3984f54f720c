#include "llm/sequence.h"

#include <algorithm>

#include "base/error.h"

namespace idaten::llm {

size_t common_prefix(std::span<const TokenId> first, std::span<const TokenId> second) {
  return std::ranges::mismatch(first, second).in1 - first.begin();
}

size_t Sequence::reach(size_t most) const {
  size_t best = state_.reach(most);
  for (const Snapshot& checkpoint : checkpoints_) {
    best = std::max(best, checkpoint.reach(most));
  }
  return best;
}

size_t Sequence::reusable(std::span<const TokenId> tokens) const {
  if (tokens.empty() || kv_.is_long(tokens.size()) != is_long_) {
    return 0;
  }
  return reach(common_prefix(text_, tokens.first(tokens.size() - 1)));
}

// It allocates nothing on the way to 0.
void Sequence::fall_back(size_t most) {
  const size_t size = reach(most);
  if (state_.reach(most) != size) {
    const auto source = std::ranges::find(
        checkpoints_, size, [&](const Snapshot& checkpoint) { return checkpoint.reach(most); });
    state_ = source->at(size, Holder::Sequence);
  }
  state_.truncate(size);
  pages_.release_from(pages_for(size));
  while (!checkpoints_.empty() && checkpoints_.back().size() > size) {
    checkpoints_.pop_back();
  }
}

void Sequence::truncate(size_t size) {
  fall_back(size);
  text_.resize(std::min(size, text_.size()));
}

void Sequence::aim_at(size_t length) {
  if (kv_.is_long(length) != is_long_) {
    fall_back(0);
    is_long_ = !is_long_;
  }
}

void Sequence::prepare_for(std::span<const TokenId> tokens) {
  aim_at(tokens.size());
  truncate(common_prefix(text_, tokens.first(tokens.size() - 1)));
}

void Sequence::share(std::span<const TokenId> tokens, size_t size, std::span<const int32_t> pages,
                     const Snapshot& state) {
  truncate(0);
  aim_at(tokens.size());
  text_.assign(tokens.begin(), tokens.begin() + static_cast<ptrdiff_t>(size));
  for (const int32_t page : pages.first(pages_for(size))) {
    pages_.append_shared(page);
  }
  state_ = state.at(size, Holder::Sequence);
}

std::span<const size_t> Sequence::marks_in(size_t count, const Rollback& rollback) const {
  if (!kv_.needs_checkpoints()) {
    return {};
  }
  const std::span<const size_t> marks(
      std::ranges::lower_bound(rollback.marks, std::max<size_t>(size(), 1)),
      std::ranges::lower_bound(rollback.marks, size() + count));
  return marks.last(std::min(marks.size(), max_checkpoints));
}

// The lengths at which a pass must leave a recurrent state behind.
std::vector<size_t> Sequence::stops_in(size_t count, const Rollback& rollback) const {
  std::vector<size_t> stops;
  if (kv_.is_recurrent()) {
    const size_t end = size() + count;
    const size_t certain = end - std::min({rollback.tentative, count, max_recurrent_draft_tokens});
    std::ranges::copy_if(marks_in(count, rollback), std::back_inserter(stops),
                         [&](size_t mark) { return mark < certain; });
    for (size_t stop = certain; stop < end; ++stop) {
      stops.push_back(stop);
    }
  }
  return stops;
}

PageCounts Sequence::pages_to_add(size_t count, const Rollback& rollback, size_t chunk) const {
  const size_t rows = std::min(count, chunk);
  PageCounts pages;
  pages[PageKind::Full] = pages_.pages_to_add(size(), count);
  pages[PageKind::Window] = state_.window_pages_to_add(count, rows);
  pages[PageKind::Recurrent] = state_.states_to_add(rows, stops_in(rows, rollback));
  return pages;
}

void Sequence::reserve(size_t count, const Rollback& rollback) {
  if (!is_long_ && kv_.is_long(size() + count)) {
    fail(ErrorCode::InvalidArgument,
         "a sequence must be evaluated anew to outgrow the model's original context");
  }
  pages_.reserve(size(), count);
  state_.reserve(count, stops_in(count, rollback));
}

void Sequence::extend(std::span<const TokenId> tokens, const Rollback& rollback) {
  const size_t start = size();
  if (common_prefix(text().subspan(start), tokens) != tokens.size()) {
    text_.resize(start);
    text_.insert(text_.end(), tokens.begin(), tokens.end());
  }
  const std::span<const size_t> marks = marks_in(tokens.size(), rollback);
  pages_.settle(start, tokens.size());
  state_.extend(tokens.size());
  for (const size_t mark : marks) {
    add_checkpoint(mark);
  }
  state_.forget_before(rollback.tentative >= tokens.size() ? 0 : size() - rollback.tentative);
}

void Sequence::add_checkpoint(size_t size) {
  if (!checkpoints_.empty() && checkpoints_.back().size() == size) {
    return;
  }
  // The first is most often the system prompt's, which outlasts the turns.
  if (checkpoints_.size() == max_checkpoints) {
    checkpoints_.erase(checkpoints_.begin() + 1);
  }
  checkpoints_.push_back(state_.at(size, Holder::Sequence));
}

void Sequence::abandon(bool has_run) {
  const size_t evaluated = size();
  if (has_run && state_.runs_in_place()) {
    state_.truncate(0);
  }
  fall_back(evaluated);
}

}  // namespace idaten::llm
