// Weights that are still to be packed, the memory that they go to, and packing them in parallel.
#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ir/graph.h"
#include "platform/memory.h"
#include "platform/worker_pool.h"

namespace idaten::kernels {
struct Isa;
}

namespace idaten::lowering {

// How to make some packed weights. Tasks run in parallel, on zeroed memory, and may throw. Each
// should read a part of the source, of about a megabyte at most, so that it is never resident
// twice.
struct Packing {
  size_t bytes;
  size_t tasks;
  size_t scratch_bytes;
  std::function<void(size_t task, std::byte* packed, std::byte* scratch)> fill;
};

struct Packed {
  // Aligned to a cache line. It is set after every node is lowered and before any is emitted.
  const std::byte* data = nullptr;
};

struct Reservation {
  const ir::ValueInfo* value;
  std::string form;
  Packing packing;
  Packed packed;

  ir::Shard shard() const { return value->shard; }
  // With the padding that aligns the next one.
  size_t room() const;
};

// Of one program and its subprograms, in an order that depends only on the graph.
using Reservations = std::span<Reservation* const>;

// Packed weights that lie together. The pointer keeps their buffer or mapping alive.
using Block = std::shared_ptr<const std::span<const std::byte>>;
using Blocks = std::multimap<ir::Shard, Block>;

Block make_block(std::span<const std::byte> bytes, std::shared_ptr<const void> owner);
Block make_block(platform::Buffer buffer);

// What a program is compiled from and for.
struct PackingContext {
  platform::WorkerPool& pool;
  const kernels::Isa& isa;
  std::span<const FileStamp> source_files;  // None if the graph was not just as a loader made it.
};

// Loops that run side by side, each on the workers of its shard.
class Jobs {
 public:
  using Body = std::function<void(size_t task, std::byte* scratch)>;

  explicit Jobs(platform::WorkerPool& pool) : pool_(pool), by_group_(pool.groups().size()) {}

  platform::WorkerPool& pool() const { return pool_; }

  void add(ir::Shard shard, size_t tasks, size_t scratch_bytes, Body body);
  // The body gets the start and the size of each of the pieces that make up `bytes`.
  void add_pieces(ir::Shard shard, size_t bytes, size_t piece_bytes,
                  std::function<void(size_t first, size_t count)> body);
  void run();

 private:
  struct Job {
    const Body* body;
    size_t task;
  };

  platform::WorkerPool& pool_;
  std::deque<Body> bodies_;
  std::vector<std::vector<Job>> by_group_;
  size_t scratch_bytes_ = 0;
};

std::map<ir::Shard, size_t> bytes_by_shard(std::span<const Reservation* const> reservations);
// Throws OutOfMemory unless they would all fit.
void require_room(Reservations reservations);
// On the shard's node.
platform::Buffer allocate(ir::Shard shard, size_t bytes, const platform::WorkerPool& pool);

// Gives the reservations their places, one after another in their shard's only block.
void place(Reservations reservations, const Blocks& blocks);
// Packs and places them, in one new block for each shard.
Blocks pack_together(Reservations reservations, platform::WorkerPool& pool);

}  // namespace idaten::lowering
