// A pool for each kind of page, and what the model's state asks of the sequences that use them.
#pragma once

#include <vector>

#include "llm/kv_pool.h"
#include "llm/model.h"

namespace idaten::llm {

using ir::PageKind;
using PageCounts = ir::ByPageKind<size_t>;

// A model with no full attention still has full pages, of no bytes: the prefix cache goes by them.
class KvPools {
 public:
  KvPools(const Model& model, const platform::WorkerPool& workers);

  KvPool& operator[](PageKind kind) { return pools_[static_cast<size_t>(kind)]; }
  const KvPool& operator[](PageKind kind) const { return pools_[static_cast<size_t>(kind)]; }
  size_t bytes_in_use() const;

  // Of the layers with window pages; 0 if there are none.
  size_t window() const { return window_; }
  bool is_recurrent() const { return (*this)[PageKind::Recurrent].page_bytes() != 0; }
  // Whether a sequence needs a checkpoint to go back to an earlier length.
  bool needs_checkpoints() const { return window_ != 0 || is_recurrent(); }

  // LongRoPE's regime for a sequence of this length. Nothing that is cached in one serves the
  // other.
  bool is_long(size_t length) const { return short_context_ != 0 && length > short_context_; }
  // The most tokens that can be added on trial to a sequence of this length.
  size_t room_for_draft(size_t length) const;

 private:
  std::vector<KvPool> pools_;
  size_t window_;
  size_t short_context_;
};

// Each costs a recurrent model a whole state, in memory and in bandwidth.
inline constexpr size_t max_recurrent_draft_tokens = 7;

}  // namespace idaten::llm
