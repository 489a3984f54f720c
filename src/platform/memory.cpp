#include "platform/memory.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdint>

#include "base/arithmetic.h"
#include "base/error.h"
#include "platform/node_ledger.h"
#include "platform/resource_limits.h"
#include "platform/system.h"
#include "platform/topology.h"

namespace idaten::platform {
namespace {

constexpr size_t huge_page = size_t{2} << 20;
constexpr size_t max_nodes = 1024;  // Linux's limit.

constinit std::array<NodeLedger, max_nodes> ledgers;
constinit std::atomic<void (*)(std::string_view)> misplacement_reporter = nullptr;
constinit std::atomic<bool> misplacement_reported = false;

double mebibytes(uint64_t bytes) {
  return static_cast<double>(bytes) / (1 << 20);
}

// Binds strictly if the node has room, because a mere preference spills as soon as the page cache
// fills the node, as reading a model does. Returns whether it did.
bool place(std::span<std::byte> pages, unsigned node) {
  const auto memory = node < max_nodes ? read_node_memory(node) : std::nullopt;
  const bool fits = memory && ledgers[node].promise(pages.size(), *memory);
  if (!bind_memory(pages, node, fits ? MemoryPolicy::Strict : MemoryPolicy::Preferred)) {
    if (fits) {
      ledgers[node].release(pages.size());
    }
    report_misplacement(fmt::format("the system refused to bind memory to NUMA node {}", node));
    return false;
  }
  if (memory && !fits) {
    report_misplacement(fmt::format("NUMA node {} is too full for another {:.1f} MiB", node,
                                    mebibytes(pages.size())));
  }
  return fits;
}

}  // namespace

Buffer::Buffer(size_t size, std::optional<unsigned> node) : size_(size) {
  if (size == 0) {
    return;
  }
  const bool huge = size >= huge_page;
  const size_t bytes = checked_add(size, huge ? huge_page : 0);
  data_ = static_cast<std::byte*>(system::map_pages(bytes));
  if (data_ == nullptr) {
    fail(ErrorCode::OutOfMemory, "out of memory: the system refused {:.0f} MiB", mebibytes(size));
  }
  mapping_ = {data_, Unmap{bytes}};
  if (node && !machine_is_simulated() && place({data_, bytes}, *node)) {
    mapping_.get_deleter().strict_node = node;
  }
  if (huge) {
    const auto address = reinterpret_cast<uintptr_t>(data_);
    data_ += round_up(address, huge_page) - address;
    system::request_huge_pages(data_, size);
  }
}

void Buffer::Unmap::operator()(void* start) const {
  system::unmap_pages(start, bytes);
  if (strict_node) {
    ledgers[*strict_node].release(bytes);
  }
}

void require_memory(size_t bytes, std::string_view purpose) {
  // Asking costs several file reads, more than a small buffer is worth.
  constexpr size_t negligible = size_t{16} << 20;
  const auto available = bytes < negligible ? std::nullopt : read_resource_limits().memory_bytes;
  if (available && bytes > *available) {
    fail(ErrorCode::OutOfMemory,
         "not enough memory for {}: {:.0f} MiB needed, {:.0f} MiB available", purpose,
         mebibytes(bytes), mebibytes(*available));
  }
}

size_t peak_resident_bytes() {
  return system::peak_resident_bytes();
}

std::optional<double> share_on_node(std::span<const std::byte> bytes, unsigned node) {
  if (bytes.empty()) {
    return std::nullopt;
  }
  const size_t page = system::page_bytes();
  const size_t lead = reinterpret_cast<uintptr_t>(bytes.data()) % page;
  const size_t total = divide_up(lead + bytes.size(), page);
  std::array<const void*, 1024> pages;
  std::array<int, pages.size()> nodes;
  size_t resident = 0;
  size_t local = 0;
  for (size_t first = 0; first < total; first += pages.size()) {
    const size_t count = std::min(pages.size(), total - first);
    for (size_t index = 0; index < count; ++index) {
      pages[index] = bytes.data() - lead + (first + index) * page;
    }
    if (!system::find_page_nodes({pages.data(), count}, {nodes.data(), count})) {
      return std::nullopt;
    }
    for (const int found : std::span(nodes).first(count)) {
      resident += found >= 0 ? 1 : 0;
      local += std::cmp_equal(found, node) ? 1 : 0;
    }
  }
  if (resident == 0) {
    return std::nullopt;
  }
  return static_cast<double>(local) / static_cast<double>(resident);
}

void on_misplacement(void (*report)(std::string_view line)) {
  misplacement_reporter = report;
}

void report_misplacement(std::string_view what_happened) {
  const auto report = misplacement_reporter.load();
  if (report != nullptr && !misplacement_reported.exchange(true)) {
    report(fmt::format("{}; results are the same, but reading from other nodes is slower",
                       what_happened));
  }
}

}  // namespace idaten::platform
