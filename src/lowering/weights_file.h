// The file behind a weights cache: finding a program's weights in it, and adding them to it.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "lowering/packing.h"
#include "lowering/weights_identity.h"

namespace idaten::lowering {

// The file is never changed, only replaced, so a process that has mapped it notices nothing. A new
// one holds the programs that this object has served, which keeps stale weights from piling up.
// For one thread at a time.
class WeightsFile {
 public:
  // Throws InvalidFile if `path` is a file of another kind.
  explicit WeightsFile(std::filesystem::path path);

  Blocks provide(Reservations reservations, const WeightsIdentity& identity,
                 const PackingContext& context);
  size_t bytes_in_use() const;

 private:
  struct Served {
    std::vector<std::optional<unsigned>> nodes;  // Of the pool's groups.
    std::map<ir::Shard, Block::weak_type> blocks;
  };

  std::optional<Blocks> find_in_use(const WeightsIdentity& identity,
                                    const platform::WorkerPool& pool) const;
  std::optional<Blocks> load(Reservations reservations, const WeightsIdentity& identity,
                             platform::WorkerPool& pool) const;
  void save(const Blocks& blocks, const WeightsIdentity& identity,
            platform::WorkerPool& pool) const;

  std::filesystem::path path_;
  std::multimap<WeightsIdentity, Served> served_;
};

}  // namespace idaten::lowering
