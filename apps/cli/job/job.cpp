#include "job/job.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>

#include "base/error.h"
#include "common.h"
#include "job/mpi_ranks.h"
#include "llm/followers.h"
#include "platform/system.h"

namespace idaten::cli {
namespace {

bool is_set(const char* variable) {
  return std::getenv(variable) != nullptr;
}

// Unasked, mpirun keeps each of two ranks to one core, and each of more to one socket. That suits
// programs without threads. The CPUs of the launcher are those that the job was given.
void undo_default_binding() {
  constexpr std::array choices = {
      "OMPI_MCA_hwloc_base_binding_policy", "OMPI_MCA_hwloc_base_cpu_set",
      "OMPI_MCA_hwloc_base_cpu_list",       "OMPI_MCA_rmaps_base_mapping_policy",
      "OMPI_MCA_rmaps_base_cpus_per_rank",  "OMPI_MCA_rmaps_rank_file_path"};
  platform::system::CpuMask mask;
  if (is_set("OMPI_MCA_orte_bound_at_launch") && std::ranges::none_of(choices, is_set) &&
      sched_getaffinity(getppid(), sizeof(mask), reinterpret_cast<cpu_set_t*>(&mask)) == 0) {
    platform::system::set_thread_affinity(mask);
  }
}

void follow_first_rank(const Options& options) {
  // A service manager signals every process, and rank 0 needs the others to finish its requests.
  std::signal(SIGINT, SIG_IGN);
  std::signal(SIGTERM, SIG_IGN);
  const llm::ModelFile file = open_any_model(options);
  platform::WorkerPool pool(worker_layout(options));
  const std::unique_ptr<runtime::WeightsCache> cache = open_weights_cache(options);
  llm::follow(llm::Model(file, pool, cache.get(), options.ranks), pool, options.session.sync);
}

}  // namespace

bool is_one_of_ranks() {
  const char* count = std::getenv("OMPI_COMM_WORLD_SIZE");
  return count != nullptr && std::string_view(count) != "1";
}

void run_as_rank(const std::function<void(const Options&)>& command, Options options) {
  undo_default_binding();
  with_mpi_ranks([&](platform::Ranks& ranks) {
    options.ranks = &ranks;
    if (options.weights_cache) {
      *options.weights_cache += formatted(".rank-{}-of-{}", ranks.rank(), ranks.count());
    }
    const auto check_version = [&] { platform::require_same(ranks, "version", IDATEN_VERSION); };
    if (ranks.rank() == 0) {
      check_version();
      command(options);
    } else {
      with_subject(name_of_rank(ranks), [&] {
        check_version();
        follow_first_rank(options);
      });
    }
  });
}

}  // namespace idaten::cli
