#include "bandwidth_probe.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/stopwatch.h"
#include "common.h"
#include "lowering/isa_choice.h"
#include "platform/resource_limits.h"
#include "quantiles.h"

namespace idaten::cli {

BandwidthProbe::BandwidthProbe(platform::WorkerPool& pool) : pool_(pool) {
  constexpr uint64_t past_any_cache = uint64_t{2} << 30;
  for (const platform::WorkerGroup& group : pool.groups()) {
    workers_.push_back(group.workers);
  }
  parts_ = std::accumulate(workers_.begin(), workers_.end(), size_t{0});
  const uint64_t available = platform::read_resource_limits().memory_bytes.value_or(UINT64_MAX);
  part_bytes_ = std::min(past_any_cache, available / 4) / parts_ / 4096 * 4096;
  for (const platform::WorkerGroup& group : pool.groups()) {
    buffers_.emplace_back(part_bytes_ * group.workers, group.node);
  }
  for_each_part([&](std::byte* start) { std::memset(start, 1, part_bytes_); });
  for (size_t group = 0; group < buffers_.size(); ++group) {
    platform::settle({buffers_[group].data(), buffers_[group].size()}, pool.groups()[group].node);
  }
}

void BandwidthProbe::sample(size_t shares) {
  constexpr size_t least_passes = 5;
  const kernels::RowKernels& kernels = lowering::default_isa().rows();
  for (size_t pass = 0; pass < least_passes; pass += shares) {
    for (const size_t streams : {1, 2, 4, 8}) {
      const Stopwatch clock;
      for_each_part([&](std::byte* start) { kernels.read_streams(start, part_bytes_, streams); });
      rates_[streams].push_back(per_second(parts_ * part_bytes_, clock.seconds()));
    }
  }
}

double BandwidthProbe::bytes_per_second() const {
  double best = 0;
  for (const auto& [streams, rates] : rates_) {
    best = std::max(best, median(rates));
  }
  return best;
}

void BandwidthProbe::for_each_part(const std::function<void(std::byte*)>& visit) {
  pool_.parallel_for_groups(workers_, 0, [&](size_t group, size_t index, std::byte* /*scratch*/) {
    visit(buffers_[group].data() + index * part_bytes_);
  });
}

}  // namespace idaten::cli
