#include "platform/ranks.h"

#include <algorithm>
#include <array>

#include "base/digest.h"
#include "base/error.h"

namespace idaten::platform {

void require_same(Ranks& ranks, std::string_view subject, std::string_view text) {
  // Versions are compared through this, so its size must never change.
  std::array<char, 128> own = {};
  text.copy(own.data(), own.size() - 1);
  if (const auto first = ranks.share(own).front(); first != own) {
    fail(ErrorCode::InvalidArgument, "its {} is {}, but rank 0's is {}", subject, text,
         first.data());
  }
}

size_t ranks_on_this_host(Ranks& ranks) {
  const uint64_t host = Digest().add(ranks.host()).value();
  return std::ranges::count(ranks.share(host), host);
}

Machine share_of_machine(Ranks& ranks, Machine machine) {
  Digest allowed;
  allowed.add(ranks.host());
  for (const Core& core : machine.cores) {
    allowed.add(std::as_bytes(std::span(core.cpus)));
  }
  const std::vector<uint64_t> all = ranks.share(allowed.value());
  const size_t rivals = std::ranges::count(all, allowed.value());
  const size_t place = std::ranges::count(std::span(all).first(ranks.rank()), allowed.value());

  std::ranges::stable_sort(machine.cores, {}, &Core::node);
  const size_t first = place * machine.cores.size() / rivals;
  const size_t end = std::max((place + 1) * machine.cores.size() / rivals, first + 1);
  const auto own = std::span(machine.cores).subspan(first, end - first);
  machine.cores = std::vector(own.begin(), own.end());
  const size_t neighbours = ranks_on_this_host(ranks);
  if (machine.cpu_quota) {
    *machine.cpu_quota /= static_cast<double>(neighbours);
  }
  return machine;
}

}  // namespace idaten::platform
