// All that a program's packed weights depend on, found without packing them.
#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <span>

#include "lowering/packing.h"

namespace idaten::lowering {

// Programs with equal identities have equal packed weights. A cache file holds these bytes.
struct WeightsIdentity {
  // Of the source files' stamps or, without any, of every constant's contents.
  uint64_t source = 0;
  // Of the engine's version, its settings, each weight's format, shape, form and shard, and a
  // freshly packed sample of each kind of weight.
  uint64_t layout = 0;
  std::array<char, 16> isa = {};

  auto operator<=>(const WeightsIdentity&) const = default;
};

WeightsIdentity identify(Reservations reservations, std::span<const ir::Graph* const> graphs,
                         const PackingContext& context);

// Returns once any write to the files would change their stamps. A file system's clock moves in
// steps, so a file that was written during this step can be written again without a trace.
void wait_until_stamps_tell(std::span<const FileStamp> files);

}  // namespace idaten::lowering
