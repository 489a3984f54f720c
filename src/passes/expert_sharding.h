// How a mixture of experts is computed across shards.
//
// Every shard holds some output columns of every expert's matrices, so the load is even whatever
// the tokens choose, and no sum is cut. Experts too narrow to give each shard some are placed
// whole. So are all experts when there are several ranks, since that saves a round trip. The splits
// of their slots count columns of the last axis in the one case, and experts in the other.
#pragma once

#include "passes/sharding_plan.h"

namespace idaten::passes {

// Of an ExpertLinear.
bool is_placed_whole(const ir::Graph& graph, const ir::Node& node, const Shards& shards);

// Nothing for any other node than an ExpertLinear, or a MixExperts that is computed in pieces.
std::optional<NodePlan> plan_experts(const Dataflow& flow, const ir::Node& node,
                                     const Shards& shards);

// A shard's part of an ExpertLinear's weight or bias.
quant::StoredTensor experts_piece(const ir::ExpertLinear& op, const quant::StoredTensor& constant,
                                  Interval range, bool placed_whole);

}  // namespace idaten::passes
