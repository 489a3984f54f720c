// The ranks of an Open MPI job.
#pragma once

#include <functional>
#include <string>

#include "base/error.h"
#include "platform/ranks.h"

namespace idaten::cli {

// Joins the job, and leaves it when every rank's work has returned. If the work throws, the process
// must exit, which makes mpirun end the others. Throws Unsupported in a build without Open MPI.
void with_mpi_ranks(const std::function<void(platform::Ranks&)>& work);

inline std::string name_of_rank(const platform::Ranks& ranks) {
  return formatted("rank {} on {}", ranks.rank(), ranks.host());
}

}  // namespace idaten::cli
