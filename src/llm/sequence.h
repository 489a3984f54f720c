// Tokens that have been evaluated, and the pages that hold what the model keeps of them.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "llm/snapshot.h"
#include "text/tokenizer/vocabulary.h"

namespace idaten::llm {

using text::TokenId;

// How many tokens the two begin with alike.
size_t common_prefix(std::span<const TokenId> first, std::span<const TokenId> second);

// Where a sequence may have to go back to after a pass. It never changes a result.
struct Rollback {
  // To before any of this many last tokens, until a pass adds one that is certain.
  size_t tentative = 0;
  // To these lengths, which ascend. Those that the pass starts at or crosses get a checkpoint.
  std::span<const size_t> marks;
};

// A window or a recurrent state cannot go back to just any length. A sequence then falls back to
// its last checkpoint before, and the tokens between are lost: they must be evaluated again.
//
// It may share pages with others. The pools must outlive it.
class Sequence {
 public:
  static constexpr size_t max_checkpoints = 4;
  static constexpr size_t max_stretches = 1 + max_checkpoints + max_recurrent_draft_tokens;

  explicit Sequence(KvPools& kv, uint64_t scope = 0)
      : kv_(kv), scope_(scope), pages_(kv[PageKind::Full]), state_(kv) {}
  Sequence(const Sequence&) = delete;
  Sequence& operator=(const Sequence&) = delete;

  size_t size() const { return state_.size(); }
  std::span<const TokenId> tokens() const { return text().first(size()); }
  // Those, and then the lost ones.
  std::span<const TokenId> text() const { return text_; }
  bool is_long() const { return is_long_; }  // See KvPools::is_long().
  uint64_t scope() const { return scope_; }  // It shares pages only with others of this scope.
  const PageRun& pages() const { return pages_; }
  const Snapshot& state() const { return state_; }

  // How many of `tokens` need no evaluation. The last one always does, since logits are not kept.
  size_t reusable(std::span<const TokenId> tokens) const;
  // Cuts the text to this length.
  void truncate(size_t size);
  // Takes the regime of a sequence of this length. A change loses every token.
  void aim_at(size_t length);
  // Keeps only what serves to evaluate `tokens`.
  void prepare_for(std::span<const TokenId> tokens);
  // Makes the tentative tokens certain.
  void commit() { state_.forget_before(size()); }

  // Becomes the first `size` of `tokens`, in the regime of all of them. `pages` are the full ones,
  // and `state` reaches that size.
  void share(std::span<const TokenId> tokens, size_t size, std::span<const int32_t> pages,
             const Snapshot& state);
  // They ascend.
  std::vector<Snapshot> take_checkpoints() { return std::exchange(checkpoints_, {}); }

  // Before a pass: takes the pages for this many more tokens.
  void reserve(size_t count, const Rollback& rollback = {});
  // How many more to set aside for `count` tokens, in passes of up to `chunk`.
  PageCounts pages_to_add(size_t count, const Rollback& rollback = {},
                          size_t chunk = SIZE_MAX) const;
  // After the pass that has evaluated them.
  void extend(std::span<const TokenId> tokens, const Rollback& rollback = {});
  // After a pass that has failed instead, and may have run in part.
  void abandon(bool has_run);

 private:
  std::span<const size_t> marks_in(size_t count, const Rollback& rollback) const;
  std::vector<size_t> stops_in(size_t count, const Rollback& rollback) const;
  size_t reach(size_t most) const;
  void fall_back(size_t most);
  void add_checkpoint(size_t size);

  KvPools& kv_;
  uint64_t scope_;
  std::vector<TokenId> text_;
  bool is_long_ = false;
  PageRun pages_;
  Snapshot state_;
  std::vector<Snapshot> checkpoints_;  // By size, and none beyond the state's.
};

}  // namespace idaten::llm
