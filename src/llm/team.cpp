#include "llm/team.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/digest.h"
#include "base/error.h"
#include "platform/memory.h"
#include "platform/resource_limits.h"

namespace idaten::llm {
namespace {

template <typename Value>
void add_setting(Digest& digest, const Value& value) {
  if constexpr (std::is_arithmetic_v<Value>) {
    digest.add(std::as_bytes(std::span(&value, 1)));
  } else if constexpr (std::is_same_v<Value, std::string>) {
    digest.add(value);
  } else {
    for (const auto& element : value) {
      add_setting<typename Value::value_type>(digest, element);
    }
  }
}

uint64_t digest_model(const models::Checkpoint& checkpoint) {
  Digest digest;
  for (const auto& [key, value] : checkpoint.metadata.entries()) {
    std::visit([&digest = digest.add(key)](const auto& one) { add_setting(digest, one); }, value);
  }
  std::vector<std::byte> row;
  for (const auto& [name, tensor] : checkpoint.tensors) {
    digest.add(name).add(quant::info(tensor.format).name).add(tensor.shape.to_string());
    row.resize(tensor.row_bytes());
    for (size_t half = 0; half <= 2 && tensor.bytes() != 0; ++half) {
      tensor.read_rows(half * (tensor.rows() - 1) / 2, 1, row.data());
      digest.add(row);
    }
  }
  return digest.value();
}

// Two builds with one version number may still cut a model differently.
uint64_t digest_collectives(const ir::Graph& graph) {
  Digest digest;
  for (const ir::Node& node : graph.nodes()) {
    if (const auto* op = std::get_if<ir::AllGather>(&node.op)) {
      digest.add(op->parts.size());
      for (const ir::AllGather::Part& part : op->parts) {
        digest.add(part.rank).add(part.shape.to_string()).add(part.end_expert);
      }
    }
  }
  return digest.value();
}

// Ranks repeat some work, and would choose different experts if they rounded it differently.
uint64_t digest_maths_library() {
  Digest digest;
  for (int step = 1; step < 1000; ++step) {
    const double x = step / 37.0;
    for (const double result : {std::exp(-x), double{std::exp(static_cast<float>(-x))}, std::log(x),
                                std::pow(1e4, -x), std::sin(99 * x), std::cos(99 * x)}) {
      add_setting(digest, static_cast<float>(result));
    }
  }
  return digest.value();
}

uint64_t free_memory() {
  return platform::read_resource_limits().memory_bytes.value_or(SIZE_MAX);
}

}  // namespace

Team::Team(const runtime::Program& program, const platform::WorkerPool& pool) {
  RankSummary own = {pool.workers(), program.constant_bytes(), {}, program.window()};
  for (const ir::PageKind kind : ir::page_kinds) {
    const std::span<const size_t> parts = program.page_bytes(kind);
    own.page_bytes[kind] = std::reduce(parts.begin(), parts.end());
  }
  platform::Ranks* ranks = program.ranks();
  if (ranks == nullptr) {
    members_ = {own};
    return;
  }
  platform::require_same(*ranks, "build's plan for the model",
                         formatted("{:016x}", digest_collectives(program.graph())));
  own.free_bytes = free_memory() / platform::ranks_on_this_host(*ranks);
  members_ = ranks->share(own);
}

size_t Team::page_bytes(ir::PageKind kind) const {
  const auto bytes = [&](const RankSummary& member) { return member.page_bytes[kind]; };
  return bytes(std::ranges::max(members_, {}, bytes));
}

size_t Team::window() const {
  return std::ranges::max(members_, {}, &RankSummary::window).window;
}

uint64_t Team::free_bytes() const {
  return members_.size() == 1 ? free_memory()
                              : std::ranges::min(members_, {}, &RankSummary::free_bytes).free_bytes;
}

void Team::require_memory(size_t bytes, std::string_view purpose) const {
  platform::require_memory(bytes, purpose);
  const auto least = std::ranges::min_element(members_, {}, &RankSummary::free_bytes);
  if (members_.size() > 1 && bytes > least->free_bytes) {
    fail(ErrorCode::OutOfMemory,
         "not enough memory for {} on rank {}: {} MiB needed, {} MiB available", purpose,
         least - members_.begin(), bytes >> 20, least->free_bytes >> 20);
  }
}

void require_same_model(platform::Ranks& ranks, const models::Checkpoint& checkpoint,
                        quant::Format kv) {
  platform::require_same(ranks, "ISA", lowering::default_isa().name);
  platform::require_same(ranks, "IDATEN_HALF_PRODUCTS",
                         formatted("\"{}\"", lowering::half_products_setting()));
  platform::require_same(ranks, "maths library's fingerprint",
                         formatted("{:016x}", digest_maths_library()));
  platform::require_same(ranks, "KV cache's format", quant::info(kv).name);
  platform::require_same(ranks, "model file's fingerprint",
                         formatted("{:016x}", digest_model(checkpoint)));
}

}  // namespace idaten::llm
