// Running under mpirun, as one of the ranks that share a language model.
#pragma once

#include <functional>

#include "commands.h"

namespace idaten::cli {

// Whether mpirun has started this process as one of several.
bool is_one_of_ranks();

// Rank 0 runs the command. The others load their shards of its model, and follow its passes.
void run_as_rank(const std::function<void(const Options&)>& command, Options options);

}  // namespace idaten::cli
