#include "job/job.h"

#include <csignal>
#include <cstdlib>

#include "base/error.h"
#include "common.h"
#include "job/mpi_ranks.h"
#include "llm/followers.h"

namespace idaten::cli {
namespace {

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
