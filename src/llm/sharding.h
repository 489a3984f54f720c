// How a model is spread over a pool's groups: as planned, and as the system has placed it.
#pragma once

#include <optional>
#include <vector>

#include "llm/model.h"
#include "llm/session.h"

namespace idaten::llm {

struct ShardSummary {
  // Its share of a layer, and of the embedding and the head.
  size_t heads = 0;
  size_t kv_heads = 0;
  size_t feed_forward = 0;
  size_t experts = 0;  // Of which it has `feed_forward` columns each.
  size_t vocabulary = 0;

  size_t weight_bytes = 0;
  size_t kv_bytes_per_position = 0;      // In the layers that see all positions.
  size_t window_bytes_per_position = 0;  // In the others.
  size_t recurrent_bytes = 0;            // For each sequence.
  // The rest are for decoding one token.
  size_t activation_bytes = 0;
  size_t read_bytes = 0;  // Of matrices. An embedding that is not the head is held, but not read.
  size_t remote_bytes = 0;
  size_t steps = 0;
};

struct ShardingSummary {
  std::vector<ShardSummary> shards;
  size_t window = 0;
  // How often a group waits for the others, for the group that does so most.
  size_t global_waits_per_token = 0;
  size_t global_waits_per_layer = 0;
};

// Counts from the steps that would decode a token. It reads no matrices.
ShardingSummary summarise_sharding(const ModelFile& file, platform::WorkerPool& pool,
                                   runtime::Sync sync);

// The share of a shard's resident pages that is on its node; for several buffers, the least. Each
// is empty if the shard has no node or no such pages, or the system will not say.
struct ShardPlacement {
  std::optional<double> weights;
  std::optional<double> kv;
  std::optional<double> activations;
};

// Of a session that has just run on this pool.
std::vector<ShardPlacement> find_placement(const Session& session,
                                           const platform::WorkerPool& pool);

}  // namespace idaten::llm
