// Partitions a host's graph, leaving it the nodes that it would run faster than Idaten.
#pragma once

#include <functional>
#include <vector>

#include "common/options.h"
#include "common/partitioner.h"

namespace idaten::integrations {

// `import` maps a group, or throws its refusal. It names each node after the candidate that it
// comes from. Whether a node has a kernel shows only in its group, where its weights are constants.
Partitioning choose_claims(std::vector<Candidate> nodes, const Options& options,
                           const std::function<ir::Graph(const Group&)>& import);

}  // namespace idaten::integrations
