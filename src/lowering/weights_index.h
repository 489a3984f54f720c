// The format of a weights cache file:
//
//   header | a record for each block | the blocks, aligned | the header's mark again
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "base/file.h"
#include "lowering/weights_identity.h"

namespace idaten::lowering {

// One shard of one program's weights.
struct BlockRecord {
  WeightsIdentity identity;
  uint64_t shard = 0;
  uint64_t offset = 0;
  uint64_t bytes = 0;
  uint64_t digest_of_samples = 0;
  uint64_t digest_of_all = 0;
};

struct WeightsIndex {
  // None if the file is damaged, or of another version.
  std::vector<BlockRecord> records;
  // Whether the file still has the date that its writer gave it.
  bool is_untouched = false;
};

// Throws InvalidFile if the file was never a weights cache.
WeightsIndex read_weights_index(const File& file);

struct BlockToWrite {
  BlockRecord record;  // Its offset is ignored.
  std::span<const std::byte> bytes;
};

// Replaces the file at once, or throws and leaves it as it was.
void write_weights_file(const std::filesystem::path& path, std::span<const BlockToWrite> blocks);

}  // namespace idaten::lowering
