// Tells the user what was delegated, and why the rest was not.
#pragma once

#include <span>
#include <string>

#include "common/partitioner.h"

namespace idaten::integrations {

// Lines of text: the totals, the operators of each partition, and each node that the host keeps.
// `graph` tells one of a model's graphs from the others.
std::string report(std::span<const Candidate> nodes, const Partitioning& partitioning,
                   std::string_view graph = {});

}  // namespace idaten::integrations
