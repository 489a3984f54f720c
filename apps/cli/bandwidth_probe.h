// Measures what a pool's threads read from their own nodes' DRAM.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "platform/memory.h"
#include "platform/worker_pool.h"

namespace idaten::cli {

class BandwidthProbe {
 public:
  explicit BandwidthProbe(platform::WorkerPool& pool);

  // Takes one of `shares` shares of the passes.
  void sample(size_t shares);
  // With whichever number of streams is fastest.
  double bytes_per_second() const;

 private:
  void for_each_part(const std::function<void(std::byte*)>& visit);

  platform::WorkerPool& pool_;
  std::vector<size_t> workers_;  // Of each group.
  size_t parts_ = 0;
  size_t part_bytes_ = 0;
  std::vector<platform::Buffer> buffers_;
  std::map<size_t, std::vector<double>> rates_;  // By the number of streams.
};

}  // namespace idaten::cli
