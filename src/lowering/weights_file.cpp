#include "lowering/weights_file.h"

#include <algorithm>
#include <system_error>

#include "base/arithmetic.h"
#include "base/digest.h"
#include "base/mapped_file.h"
#include "lowering/weights_index.h"

namespace idaten::lowering {
namespace {

using Bytes = std::span<const std::byte>;

constexpr size_t piece_bytes = size_t{4} << 20;

// Evenly spread, from the block's first byte to its last. They cover all of one up to 4 MiB.
uint64_t digest_samples(Bytes block) {
  constexpr size_t sample_bytes = size_t{16} << 10;
  constexpr uint64_t samples = 256;
  if (block.size() <= samples * sample_bytes) {
    return Digest().add(block).value();
  }
  Digest digest;
  for (uint64_t index = 0; index < samples; ++index) {
    const uint64_t first = (block.size() - sample_bytes) * index / (samples - 1);
    digest.add(block.subspan(static_cast<size_t>(first), sample_bytes));
  }
  return digest.value();
}

uint64_t digest_all(Bytes block, platform::WorkerPool& pool) {
  std::vector<uint64_t> parts(divide_up(block.size(), piece_bytes));
  Jobs jobs(pool);
  jobs.add_pieces(ir::unsharded, block.size(), piece_bytes, [&](size_t first, size_t count) {
    parts[first / piece_bytes] = Digest().add(block.subspan(first, count)).value();
  });
  jobs.run();
  return Digest().add(std::as_bytes(std::span(parts))).value();
}

std::vector<std::optional<unsigned>> nodes_of(const platform::WorkerPool& pool) {
  std::vector<std::optional<unsigned>> nodes(pool.groups().size());
  std::ranges::transform(pool.groups(), nodes.begin(), &platform::WorkerGroup::node);
  return nodes;
}

// The page cache keeps a page on whichever node first read it, so bound workers take a copy.
bool can_map(const platform::WorkerPool& pool) {
  return MappedFile::allows_replacement && !pool.groups().front().node;
}

// Whichever file has the name at one moment.
class Snapshot {
 public:
  explicit Snapshot(const std::filesystem::path& path) {
    try {
      file_.emplace(path);
    } catch (const Error& error) {
      if (error.code() == ErrorCode::NotFound) {
        return;
      }
      throw;
    }
    index_ = read_weights_index(*file_);
  }

  const std::vector<BlockRecord>& records() const { return index_.records; }

  Block map(const BlockRecord& record) {
    if (!mapping_) {
      mapping_ = std::make_shared<const MappedFile>(*file_);
      platform::request_huge_pages(std::as_bytes(std::span(mapping_->bytes())));
    }
    return make_block(
        std::as_bytes(std::span(mapping_->bytes()))
            .subspan(static_cast<size_t>(record.offset), static_cast<size_t>(record.bytes)),
        mapping_);
  }

  // To the shard's node. The copy is whole once the jobs have run.
  Block copy(const BlockRecord& record, ir::Shard shard, Jobs& jobs) const {
    platform::Buffer buffer = allocate(shard, static_cast<size_t>(record.bytes), jobs.pool());
    jobs.add_pieces(shard, buffer.size(), piece_bytes,
                    [this, &record, to = buffer.data()](size_t first, size_t count) {
                      file_->read(record.offset + first, {to + first, count});
                    });
    return make_block(std::move(buffer));
  }

  // A file that something has written to, or copied, is read in full.
  bool is_intact(const BlockRecord& record, Bytes block, platform::WorkerPool& pool) const {
    return index_.is_untouched ? digest_samples(block) == record.digest_of_samples
                               : digest_all(block, pool) == record.digest_of_all;
  }

 private:
  std::optional<File> file_;
  WeightsIndex index_;
  std::shared_ptr<const MappedFile> mapping_;
};

}  // namespace

WeightsFile::WeightsFile(std::filesystem::path path) : path_(std::move(path)) {
  if (path_.empty()) {
    fail(ErrorCode::InvalidArgument, "the name of the weights cache file is empty");
  }
  const Snapshot is_a_cache(path_);
  // The working folder may change, and a link should lead to the new file, not be replaced by it.
  std::error_code error;
  if (auto resolved = weakly_canonical(absolute(path_, error), error); !error) {
    path_ = std::move(resolved);
  }
}

Blocks WeightsFile::provide(Reservations reservations, const WeightsIdentity& identity,
                            const PackingContext& context) {
  if (reservations.empty()) {
    return {};
  }
  platform::WorkerPool& pool = context.pool;
  std::optional<Blocks> blocks = find_in_use(identity, pool);
  if (blocks) {
    place(reservations, *blocks);
    return *blocks;
  }
  blocks = load(reservations, identity, pool);
  if (!blocks) {
    wait_until_stamps_tell(context.source_files);
    blocks = pack_together(reservations, pool);
    save(*blocks, identity, pool);
    // Another process may have replaced the file already.
    if (auto shared = can_map(pool) ? load(reservations, identity, pool) : std::nullopt) {
      blocks = std::move(shared);
    }
  }
  place(reservations, *blocks);
  Served served = {nodes_of(pool), {blocks->begin(), blocks->end()}};
  std::erase_if(served_, [&](const auto& earlier) {
    return earlier.first == identity && earlier.second.nodes == served.nodes;
  });
  served_.emplace(identity, std::move(served));
  return *blocks;
}

std::optional<Blocks> WeightsFile::find_in_use(const WeightsIdentity& identity,
                                               const platform::WorkerPool& pool) const {
  for (auto [entry, end] = served_.equal_range(identity); entry != end; ++entry) {
    Blocks blocks;
    for (const auto& [shard, block] : entry->second.blocks) {
      blocks.emplace(shard, block.lock());
    }
    if (entry->second.nodes == nodes_of(pool) &&
        std::ranges::none_of(blocks, [](const auto& block) { return !block.second; })) {
      return blocks;
    }
  }
  return std::nullopt;
}

std::optional<Blocks> WeightsFile::load(Reservations reservations, const WeightsIdentity& identity,
                                        platform::WorkerPool& pool) const {
  Snapshot snapshot(path_);
  std::map<ir::Shard, const BlockRecord*> records;
  for (const auto& wanted : bytes_by_shard(reservations)) {
    const auto record = std::ranges::find_if(snapshot.records(), [&](const BlockRecord& found) {
      return found.identity == identity && found.shard == wanted.first &&
             found.bytes == wanted.second;
    });
    if (record == snapshot.records().end()) {
      return std::nullopt;
    }
    records[wanted.first] = &*record;
  }

  if (!can_map(pool)) {
    require_room(reservations);
  }
  Blocks blocks;
  Jobs jobs(pool);
  for (const auto& [shard, record] : records) {
    blocks.emplace(shard,
                   can_map(pool) ? snapshot.map(*record) : snapshot.copy(*record, shard, jobs));
  }
  jobs.run();
  const bool is_intact = std::ranges::all_of(blocks, [&](const auto& block) {
    return snapshot.is_intact(*records.at(block.first), *block.second, pool);
  });
  return is_intact ? std::optional(blocks) : std::nullopt;
}

void WeightsFile::save(const Blocks& blocks, const WeightsIdentity& identity,
                       platform::WorkerPool& pool) const {
  std::vector<BlockToWrite> contents;
  for (const auto& [shard, block] : blocks) {
    contents.push_back({{.identity = identity,
                         .shard = shard,
                         .bytes = block->size(),
                         .digest_of_samples = digest_samples(*block),
                         .digest_of_all = digest_all(*block, pool)},
                        *block});
  }
  std::vector<Block> others;
  {
    // The old file is closed before the new one takes its name.
    Snapshot old(path_);
    for (const BlockRecord& record : old.records()) {
      if (record.identity == identity || !served_.contains(record.identity)) {
        continue;
      }
      Jobs jobs(pool);
      const Block block =
          MappedFile::allows_replacement ? old.map(record) : old.copy(record, ir::unsharded, jobs);
      jobs.run();
      if (digest_all(*block, pool) == record.digest_of_all) {
        contents.push_back({record, *others.emplace_back(block)});
      }
    }
  }
  write_weights_file(path_, contents);
}

size_t WeightsFile::bytes_in_use() const {
  size_t total = 0;
  for (const auto& [identity, served] : served_) {
    for (const auto& [shard, weak] : served.blocks) {
      const Block block = weak.lock();
      total += block ? block->size() : 0;
    }
  }
  return total;
}

}  // namespace idaten::lowering
