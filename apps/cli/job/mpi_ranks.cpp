#include "job/mpi_ranks.h"

#ifdef IDATEN_MPI
#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <thread>

#include "base/stopwatch.h"
#include "job/watchdog.h"
#include "platform/signal.h"
#include "terminal.h"
#endif

namespace idaten::cli {

#ifdef IDATEN_MPI
namespace {

// A blocking collective spins, and would keep a core of each host busy under an idle server.
void wait_idly(MPI_Request& request) {
  const auto is_done = [&] {
    int done = 0;
    MPI_Test(&request, &done, MPI_STATUS_IGNORE);
    return done != 0;
  };
  const Stopwatch clock;
  for (bool done = platform::spin_until(is_done); !done; done = is_done()) {
    constexpr double longest_nap = 0.002;
    std::this_thread::sleep_for(
        std::chrono::duration<double>(std::min(clock.seconds() / 32, longest_nap)));
  }
}

// NOLINTBEGIN(clang-analyzer-optin.mpi.MPI-Checker): it does not know that MPI_Test ends a request.
class MpiRanks final : public platform::Ranks {
 public:
  MpiRanks() {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
    MPI_Comm_size(MPI_COMM_WORLD, &count_);
    int length = 0;
    MPI_Get_processor_name(host_.data(), &length);
  }

  size_t rank() const override { return rank_; }
  size_t count() const override { return count_; }
  std::string_view host() const override { return host_.data(); }

  void share_bytes(std::span<const std::byte> own, std::span<std::byte> all) override {
    const auto size = static_cast<int>(own.size());
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Iallgather(own.data(), size, MPI_BYTE, all.data(), size, MPI_BYTE, MPI_COMM_WORLD,
                   &request);
    wait_idly(request);
  }

  // The length travels with the first words, as many as Open MPI sends without a handshake.
  void broadcast(std::vector<int32_t>& words) override {
    std::array<int32_t, 1000> head = {static_cast<int32_t>(words.size())};
    const auto in_head = [&] { return std::min(words.size(), head.size() - 1); };
    std::copy_n(words.begin(), in_head(), head.begin() + 1);
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Ibcast(head.data(), head.size(), MPI_INT32_T, 0, MPI_COMM_WORLD, &request);
    watch_on_first_rank([&] { wait_idly(request); });
    words.resize(head[0]);
    std::copy_n(head.begin() + 1, in_head(), words.begin());
    if (const auto rest = std::span(words).subspan(in_head()); !rest.empty()) {
      watchdog_.watch([&] {
        MPI_Bcast(rest.data(), static_cast<int>(rest.size()), MPI_INT32_T, 0, MPI_COMM_WORLD);
      });
    }
  }

  void all_gather(float* buffer, const Regions& regions) noexcept override {
    watchdog_.watch([&] {
      MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_FLOAT, buffer, regions.counts.data(),
                     regions.starts.data(), MPI_FLOAT, MPI_COMM_WORLD);
    });
  }

  void gather(float* buffer, const Regions& regions) noexcept override {
    watchdog_.watch([&] {
      MPI_Gatherv(rank_ == 0 ? MPI_IN_PLACE : buffer + regions.starts[rank_], regions.counts[rank_],
                  MPI_FLOAT, buffer, regions.counts.data(), regions.starts.data(), MPI_FLOAT, 0,
                  MPI_COMM_WORLD);
    });
  }

  void finish() { watch_on_first_rank(MPI_Finalize); }

  // Not MPI_Abort, since another thread may be inside the library.
  [[noreturn]] void abort(std::string_view reason) noexcept override {
    print_error(formatted("{}: {}", name_of_rank(*this), reason));
    std::_Exit(EXIT_FAILURE);
  }

 private:
  // The others may wait for it for any length of time, as for a request.
  void watch_on_first_rank(const std::function<void()>& wait) {
    rank_ == 0 ? watchdog_.watch(wait) : wait();
  }

  int rank_ = 0;
  int count_ = 0;
  std::array<char, MPI_MAX_PROCESSOR_NAME> host_ = {};
  Watchdog watchdog_{[this](std::string_view reason) { abort(reason); }};
};
// NOLINTEND(clang-analyzer-optin.mpi.MPI-Checker)

}  // namespace

void with_mpi_ranks(const std::function<void(platform::Ranks&)>& work) {
  // A collective is a step, which any worker may run.
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided);
  if (provided < MPI_THREAD_SERIALIZED) {
    fail(ErrorCode::Unsupported, "this Open MPI was built without support for threads");
  }
  MpiRanks ranks;
  work(ranks);
  ranks.finish();
}
#else
void with_mpi_ranks(const std::function<void(platform::Ranks&)>& /*work*/) {
  fail(ErrorCode::Unsupported,
       "this idaten was built without Open MPI; install libopenmpi-dev and build it from source");
}
#endif

}  // namespace idaten::cli
