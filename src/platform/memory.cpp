#include "platform/memory.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "platform/resource_limits.h"
#include "platform/system.h"
#include "platform/topology.h"

namespace idaten::platform {
namespace {

constinit std::atomic<void (*)(std::string_view)> misplacement_reporter = nullptr;
constinit std::atomic<bool> misplacement_reported = false;

double mebibytes(uint64_t bytes) {
  return static_cast<double>(bytes) / (1 << 20);
}

// Some pages, and where each one is: on a node, or not resident if that is negative.
struct PageBatch {
  static constexpr size_t capacity = 1024;

  std::array<const void*, capacity> pages;
  std::array<int, capacity> nodes;
  size_t count = 0;

  bool locate() { return system::find_page_nodes({pages.data(), count}, {nodes.data(), count}); }

  // Keeps those that are resident on another node.
  void keep_strays(unsigned node) {
    size_t kept = 0;
    for (size_t index = 0; index < count; ++index) {
      if (nodes[index] >= 0 && std::cmp_not_equal(nodes[index], node)) {
        pages[kept++] = pages[index];
      }
    }
    count = kept;
  }
};

// Until `visit` returns false, or the system will not say where the pages are.
template <typename Visit>
void for_each_batch(std::span<const std::byte> bytes, const Visit& visit) {
  const size_t page = system::page_bytes();
  const size_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % page;
  const size_t total = bytes.empty() ? 0 : divide_up(lead + bytes.size(), page);
  PageBatch batch;
  for (size_t first = 0; first < total; first += PageBatch::capacity) {
    batch.count = std::min(PageBatch::capacity, total - first);
    for (size_t index = 0; index < batch.count; ++index) {
      batch.pages[index] = bytes.data() - lead + (first + index) * page;
    }
    if (!batch.locate() || !visit(batch)) {
      return;
    }
  }
}

}  // namespace

Buffer::Buffer(size_t size, std::optional<unsigned> node, Pages pages) : size_(size) {
  if (size == 0) {
    return;
  }
  const bool huge = pages == Pages::Huge && size >= huge_page;
  const size_t bytes = checked_add(size, huge ? huge_page : 0);
  data_ = static_cast<std::byte*>(system::map_pages(bytes));
  if (data_ == nullptr) {
    fail(ErrorCode::OutOfMemory, "out of memory: the system refused {:.0f} MiB", mebibytes(size));
  }
  mapping_ = {data_, Unmap{bytes}};
  if (node && !machine_is_simulated() && !bind_memory({data_, bytes}, *node)) {
    report_misplacement(formatted("the system refused to bind memory to NUMA node {}", *node));
  }
  if (huge) {
    const auto address = reinterpret_cast<uintptr_t>(data_);
    data_ += round_up(address, huge_page) - address;
    system::request_huge_pages(data_, size);
  }
}

void Buffer::Unmap::operator()(void* start) const {
  system::unmap_pages(start, bytes);
}

void discard(std::span<const std::byte> bytes) {
  const size_t page = system::page_bytes();
  const auto address = reinterpret_cast<uintptr_t>(bytes.data());
  if (const size_t skipped = round_up(address, page) - address; bytes.size() >= skipped + page) {
    system::discard_pages(const_cast<std::byte*>(bytes.data()) + skipped,
                          (bytes.size() - skipped) / page * page);
  }
}

void request_huge_pages(std::span<const std::byte> mapping) {
  system::request_huge_pages(const_cast<std::byte*>(mapping.data()), mapping.size());
}

void require_memory(size_t bytes, std::string_view purpose) {
  // Asking costs several file reads, more than a small buffer is worth.
  constexpr size_t negligible = size_t{16} << 20;
  // A 32-bit program runs out of addresses first, of which Linux leaves it three quarters.
  constexpr uint64_t addressable = SIZE_MAX / 4 * 3;
  const auto known = bytes < negligible ? std::nullopt : read_resource_limits().memory_bytes;
  const uint64_t available = std::min(known.value_or(addressable), addressable);
  if (bytes > available) {
    fail(ErrorCode::OutOfMemory,
         "not enough memory for {}: {:.0f} MiB needed, {:.0f} MiB available{}", purpose,
         mebibytes(bytes), mebibytes(available),
         available == addressable && address_bits == 32 ? " in a 32-bit address space" : "");
  }
}

size_t peak_resident_bytes() {
  return system::peak_resident_bytes();
}

std::optional<double> share_on_node(std::span<const std::byte> bytes, unsigned node) {
  size_t resident = 0;
  size_t local = 0;
  for_each_batch(bytes, [&](const PageBatch& batch) {
    for (const int found : std::span(batch.nodes).first(batch.count)) {
      resident += found >= 0 ? 1 : 0;
      local += std::cmp_equal(found, node) ? 1 : 0;
    }
    return true;
  });
  if (resident == 0) {
    return std::nullopt;
  }
  return static_cast<double>(local) / static_cast<double>(resident);
}

void settle(std::span<const std::byte> bytes, std::optional<unsigned> node) {
  if (!node || machine_is_simulated()) {
    return;
  }
  for_each_batch(bytes, [&](PageBatch& batch) {
    batch.keep_strays(*node);
    const size_t strays = batch.count;
    if (strays == 0) {
      return true;
    }
    system::move_pages({batch.pages.data(), strays}, *node);
    batch.locate();
    batch.keep_strays(*node);
    // A few pages may only have been busy.
    const bool is_full = batch.count > strays / 2;
    if (is_full) {
      report_misplacement(formatted("NUMA node {} is too full for its share", *node));
    }
    return !is_full;
  });
}

void on_misplacement(void (*report)(std::string_view line)) {
  misplacement_reporter = report;
}

void report_misplacement(std::string_view what_happened) {
  const auto report = misplacement_reporter.load();
  if (report != nullptr && !misplacement_reported.exchange(true)) {
    report(formatted("{}; results are the same, but reading from other nodes is slower",
                     what_happened));
  }
}

}  // namespace idaten::platform
