#include "lowering/weights_identity.h"

#include <algorithm>
#include <chrono>
#include <thread>

#include "base/arithmetic.h"
#include "base/digest.h"
#include "lowering/isa_choice.h"

namespace idaten::lowering {
namespace {

uint64_t digest_stamps(std::span<const FileStamp> files) {
  Digest digest;
  for (const FileStamp& file : files) {
    digest.add(file.size).add(file.number);
    digest.add(file.modified.time_since_epoch().count());
    digest.add(file.changed.time_since_epoch().count());
  }
  return digest.value();
}

// Whole rows or whole columns, whichever are cheap to read.
std::vector<quant::Region> pieces_of(const quant::StoredTensor& tensor) {
  constexpr size_t piece_bytes = size_t{256} << 10;
  const bool by_columns = tensor.by_columns && quant::info(tensor.format).block_elements == 1;
  const size_t lines = by_columns ? tensor.columns() : tensor.rows();
  std::vector<quant::Region> pieces;
  if (tensor.bytes() != 0) {
    const size_t step = divide_up(piece_bytes, tensor.bytes() / lines);
    for (size_t first = 0; first < lines; first += step) {
      const size_t count = std::min(step, lines - first);
      pieces.push_back(by_columns ? quant::Region{0, tensor.rows(), first, count}
                                  : quant::Region{first, count, 0, tensor.columns()});
    }
  }
  return pieces;
}

uint64_t digest_constants(std::span<const ir::Graph* const> graphs, platform::WorkerPool& pool) {
  struct Piece {
    const quant::StoredTensor* tensor;
    quant::Region region;

    size_t bytes() const { return region.rows * stored_bytes(tensor->format, region.columns); }
  };
  Digest digest;
  std::vector<Piece> pieces;
  size_t largest = 0;
  for (const ir::Graph* graph : graphs) {
    for (const ir::ValueInfo& value : graph->values()) {
      if (value.literal) {
        digest.add(value.literal->bytes);
      } else if (value.stored) {
        for (const quant::Region& region : pieces_of(*value.stored)) {
          largest = std::max(largest, pieces.emplace_back(Piece{&*value.stored, region}).bytes());
        }
      }
    }
  }
  std::vector<uint64_t> parts(pieces.size());
  pool.parallel_for(pieces.size(), largest, [&](size_t index, std::byte* scratch) {
    pieces[index].tensor->read(pieces[index].region, scratch);
    parts[index] = Digest().add({scratch, pieces[index].bytes()}).value();
  });
  return digest.add(std::as_bytes(std::span(parts))).value();
}

// Weights of one kind are packed by the same code, with the same geometry.
uint64_t digest_kind(const Reservation& reservation) {
  const ir::ValueInfo& value = *reservation.value;
  Digest digest;
  digest.add(reservation.form).add(reservation.packing.bytes).add(reservation.packing.tasks);
  digest.add(value.stored ? quant::info(value.stored->format).name : name_of(value.type.dtype));
  for (const size_t extent : value.type.shape) {
    digest.add(extent);
  }
  return digest.value();
}

// The first task writes at the start of a weight, and the last one at its end.
uint64_t digest_sample(const Packing& packing, bool at_end, std::byte* scratch) {
  if (packing.tasks == 0 || (at_end && packing.tasks == 1)) {
    return 0;
  }
  const platform::Buffer buffer(packing.bytes, {}, platform::Buffer::Pages::Small);
  packing.fill(at_end ? packing.tasks - 1 : 0, buffer.data(), scratch);
  const std::span<const std::byte> packed = {buffer.data(), buffer.size()};
  const size_t share = divide_up(packed.size(), packing.tasks);
  return Digest().add(at_end ? packed.last(share) : packed.first(share)).value();
}

// The samples notice a change to a layout, an encoder or a pass that no version number announces.
uint64_t digest_layout(Reservations reservations, std::span<const ir::Graph* const> graphs,
                       platform::WorkerPool& pool) {
  Digest digest;
  digest.add(IDATEN_VERSION).add(half_products_setting());
  std::map<uint64_t, const Packing*> kinds;
  for (const Reservation* reservation : reservations) {
    const uint64_t kind = digest_kind(*reservation);
    digest.add(kind).add(reservation->shard()).add(reservation->value->name);
    kinds.try_emplace(kind, &reservation->packing);
  }
  // Which of the constants each weight is made from.
  std::map<const ir::ValueInfo*, size_t> numbers;
  for (const ir::Graph* graph : graphs) {
    for (const ir::ValueInfo& value : graph->values()) {
      if (value.is_constant()) {
        digest.add(value.type.shape.elements());
        numbers.emplace(&value, numbers.size());
      }
    }
  }
  for (const Reservation* reservation : reservations) {
    digest.add(numbers.at(reservation->value));
  }

  std::vector<uint64_t> samples(2 * kinds.size());
  uint64_t* next = samples.data();
  Jobs jobs(pool);
  for (const auto& [kind, packing] : kinds) {
    jobs.add(ir::unsharded, 2, packing->scratch_bytes,
             [next, sampled = packing](size_t end, std::byte* scratch) {
               next[end] = digest_sample(*sampled, end != 0, scratch);
             });
    next += 2;
  }
  jobs.run();
  return digest.add(std::as_bytes(std::span(samples))).value();
}

}  // namespace

WeightsIdentity identify(Reservations reservations, std::span<const ir::Graph* const> graphs,
                         const PackingContext& context) {
  WeightsIdentity identity = {.source = context.source_files.empty()
                                            ? digest_constants(graphs, context.pool)
                                            : digest_stamps(context.source_files),
                              .layout = digest_layout(reservations, graphs, context.pool)};
  context.isa.name.copy(identity.isa.data(), identity.isa.size());
  return identity;
}

void wait_until_stamps_tell(std::span<const FileStamp> files) {
  using namespace std::chrono_literals;
  for (const FileStamp& file : files) {
    const FileTime written = std::max(file.changed, file.modified);
    // FAT's steps are the longest. Finer ones follow a timer interrupt.
    const std::chrono::nanoseconds step = written.time_since_epoch() % 1s == 0s ? 2s : 20ms;
    if (const FileTime now = std::chrono::system_clock::now();
        written > now - step && written < now + step) {
      std::this_thread::sleep_for(written + step - now);
    }
  }
}

}  // namespace idaten::lowering
