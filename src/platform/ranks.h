// The processes that run one model together, on one host or several. The program that starts them
// supplies the transport.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <type_traits>
#include <vector>

#include "platform/topology.h"

namespace idaten::platform {

// Every rank calls the same collectives in the same order, from one thread at a time. A collective
// that fails ends the job.
class Ranks {
 public:
  // Each rank's floats in a buffer that is laid out alike on all of them.
  struct Regions {
    std::vector<int> starts;
    std::vector<int> counts;
  };

  virtual ~Ranks() = default;

  virtual size_t rank() const = 0;
  virtual size_t count() const = 0;
  virtual std::string_view host() const = 0;

  // These two wait for as long as it takes, and soon leave the core to others.
  virtual void share_bytes(std::span<const std::byte> own, std::span<std::byte> all) = 0;
  // Rank 0's words replace the others'.
  virtual void broadcast(std::vector<int32_t>& words) = 0;

  // For a pass, in which all ranks arrive at about the same time. These fill in the other ranks'
  // regions: on every rank, and on rank 0 alone.
  virtual void all_gather(float* buffer, const Regions& regions) noexcept = 0;
  virtual void gather(float* buffer, const Regions& regions) noexcept = 0;

  // For a rank that cannot take part in a collective that the others are waiting in.
  [[noreturn]] virtual void abort(std::string_view reason) noexcept = 0;

  // Every rank's value, in their order.
  template <typename Value>
    requires std::is_trivially_copyable_v<Value>
  std::vector<Value> share(const Value& own) {
    std::vector<Value> all(count());
    share_bytes(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all)));
    return all;
  }
};

// The rest are collectives too.

// Throws on each rank whose text is not rank 0's, with "its SUBJECT is ...".
void require_same(Ranks& ranks, std::string_view subject, std::string_view text);

// This rank included.
size_t ranks_on_this_host(Ranks& ranks);

// Ranks that may all use the same cores of one host divide them, node by node.
Machine share_of_machine(Ranks& ranks, Machine machine);

}  // namespace idaten::platform
