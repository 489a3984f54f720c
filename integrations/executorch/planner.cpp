// What the Python side asks at export: which nodes to delegate, and whether a blob is sound.
#include <algorithm>
#include <exception>
#include <map>
#include <optional>
#include <set>

#include "base/arithmetic.h"
#include "common/claims.h"
#include "common/options.h"
#include "common/report.h"
#include "executorch/blob.h"
#include "frontends/aten/importer.h"

namespace idaten::integrations::executorch {
namespace {

using namespace frontends::aten;

// Maps groups of a request's nodes. Any valid values may stand in for the constants, since a kernel
// is chosen by its operands' being constant.
class GroupImporter {
 public:
  explicit GroupImporter(const Blob& request)
      : whole_(request.graph), part_{.tensors = whole_.tensors}, uses_(whole_.tensors.size()) {
    const auto is_float = [&](size_t tensor) {
      return whole_.tensors[tensor].type.find("float") != std::string::npos;
    };
    size_t integer_bytes = 0;
    size_t float_bytes = 0;
    for (const auto [tensor, bytes] : request.withheld) {
      size_t& most = is_float(tensor) ? float_bytes : integer_bytes;
      most = std::max(most, round_up(bytes, sizeof(int64_t)));
    }
    // Zero is a valid index and zero point, but no scale. This byte makes one in every float type.
    stand_ins_.assign(float_bytes, 0x3c).append(integer_bytes, 0);
    part_.bytes.all = stand_ins_;
    for (const auto [tensor, bytes] : request.withheld) {
      part_.tensors[tensor].data =
          part_.bytes.all.substr(is_float(tensor) ? 0 : float_bytes, bytes);
    }
    for (const NodeView& node : whole_.nodes) {
      for (const size_t tensor : operands_of(node)) {
        ++uses_[tensor];
      }
    }
    for (const Port& output : whole_.outputs) {
      ++uses_[output.tensor];
    }
  }
  GroupImporter(const GroupImporter&) = delete;
  GroupImporter& operator=(const GroupImporter&) = delete;

  // Only results that are used elsewhere are outputs, so it fuses as the delegate will.
  ir::Graph import(const Group& group) {
    part_.nodes.clear();
    part_.outputs.clear();
    std::set<size_t> inputs;
    std::map<size_t, size_t> uses_elsewhere;  // Of each result.
    for (const size_t index : group) {
      const NodeView& node = part_.nodes.emplace_back(whole_.nodes[index]);
      for (const size_t tensor : operands_of(node)) {
        if (uses_elsewhere.contains(tensor)) {
          --uses_elsewhere[tensor];
        } else if (!part_.tensors[tensor].data) {
          inputs.insert(tensor);
        }
      }
      for (const std::optional<size_t> output : node.outputs) {
        if (output) {
          uses_elsewhere[*output] = uses_[*output];
        }
      }
    }
    part_.inputs.clear();
    for (const size_t tensor : inputs) {
      part_.inputs.push_back({tensor});
    }
    for (const auto& [tensor, uses] : uses_elsewhere) {
      if (uses != 0) {
        part_.outputs.push_back({tensor});
      }
    }
    return import_graph(part_);
  }

 private:
  const GraphView& whole_;
  std::string stand_ins_;
  GraphView part_;
  std::vector<size_t> uses_;  // Of each tensor, by nodes and as an output.
};

class Planner {
 public:
  explicit Planner(const Blob& request)
      : graph_(request.graph), groups_(request), producers_(graph_.tensors.size()) {
    for (const auto& [key, value] : request.options) {
      options_.set(key, value);
    }
    for (size_t index = 0; index < graph_.nodes.size(); ++index) {
      add_candidate(graph_.nodes[index], request.hints[index]);
    }
    // A node that the host cannot run must not follow its reader there.
    for (const Candidate& reader : candidates_) {
      for (const size_t producer : reader.producers) {
        if (!reader.verdict.refusal.empty() && request.hints[producer].is_required) {
          candidates_[producer].stays_with_readers = false;
        }
      }
    }
  }

  // Gives the report, and each node's partition, counted from 1.
  std::string run(std::span<int64_t> places) {
    Partitioning result;
    do {
      result = choose_claims(without_early_edges(), options_,
                             [&](const Group& group) { return groups_.import(group); });
      std::ranges::fill(places, 0);
      for (size_t group = 0; group < result.groups.size(); ++group) {
        for (const size_t index : result.groups[group]) {
          places[index] = static_cast<int64_t>(group + 1);
        }
      }
    } while (refuse_escaping_integers(places));
    std::string text = report(candidates_, result);
    options_.save_report(text);
    return text;
  }

 private:
  bool gives_integer(const NodeView& node) const {
    return std::ranges::any_of(node.outputs, [&](std::optional<size_t> output) {
      return output && graph_.tensors[*output].type == symbolic_integer;
    });
  }

  void add_candidate(const NodeView& node, Hints hints) {
    Candidate candidate = {
        .name = node.name,
        .type = node.type,
        .verdict = dry_run([&] { return import_node(graph_, node); }),
        .stays_with_readers = hints.is_constant || is_dequantisation(node) || gives_integer(node),
        .host_may_lack_it = hints.is_required};
    if (hints.is_required) {
      candidate.verdict.work += options_.least_work;
    }
    bool is_early = gives_integer(node);
    for (const size_t tensor : operands_of(node)) {
      if (const std::optional<size_t> producer = producers_[tensor]) {
        candidate.producers.push_back(*producer);
        // What stays with its readers would follow this node to the host.
        const Candidate& before = candidates_[*producer];
        candidate.host_may_lack_it |= before.stays_with_readers && before.host_may_lack_it;
        is_early = is_early && is_early_[*producer];
      }
    }
    for (const std::optional<size_t> output : node.outputs) {
      if (output) {
        producers_[*output] = candidates_.size();
      }
    }
    candidates_.push_back(std::move(candidate));
    is_early_.push_back(is_early);
  }

  // The host can compute an integer from the inputs' extents before any partition, so it parts
  // none.
  std::vector<Candidate> without_early_edges() const {
    std::vector<Candidate> nodes = candidates_;
    for (Candidate& node : nodes) {
      std::erase_if(node.producers, [&](size_t producer) {
        return is_early_[producer] && !candidates_[producer].verdict.refusal.empty();
      });
    }
    return nodes;
  }

  // A delegate can be given integers, but gives only tensors.
  bool refuse_escaping_integers(std::span<int64_t> places) {
    bool has_refused = false;
    const auto note_reader = [&](std::optional<size_t> producer, int64_t place) {
      if (producer && places[*producer] != 0 && places[*producer] != place &&
          gives_integer(graph_.nodes[*producer])) {
        candidates_[*producer].verdict.refusal = "its integer is needed outside a partition";
        places[*producer] = 0;
        has_refused = true;
      }
    };
    for (const Port& output : graph_.outputs) {
      note_reader(producers_[output.tensor], 0);
    }
    for (size_t reader = candidates_.size(); reader-- > 0;) {
      for (const size_t producer : candidates_[reader].producers) {
        note_reader(producer, places[reader]);
      }
    }
    return has_refused;
  }

  const GraphView& graph_;
  GroupImporter groups_;
  Options options_;
  std::vector<std::optional<size_t>> producers_;  // Of each tensor.
  std::vector<Candidate> candidates_;
  std::vector<bool> is_early_;
};

// The text lasts until the thread's next call.
template <typename Action>
bool answer(const char** text, const Action& action) {
  thread_local std::string kept;
  bool succeeded = true;
  try {
    kept = action();
  } catch (const std::exception& error) {
    kept = error.what();
    succeeded = false;
  }
  *text = kept.c_str();
  return succeeded;
}

}  // namespace

// Both give whether they succeeded. If not, the text is the reason.
extern "C" {

// There is a place for each of the blob's nodes. The text is the report.
[[gnu::visibility("default")]] bool idaten_executorch_plan(const char* blob, size_t size,
                                                           const char** text, int64_t* places) {
  return answer(text, [&] {
    const Blob request = parse_blob({blob, size});
    return Planner(request).run({places, request.graph.nodes.size()});
  });
}

[[gnu::visibility("default")]] bool idaten_executorch_check(const char* blob, size_t size,
                                                            const char** text) {
  return answer(text, [&] {
    import_graph(parse_blob({blob, size}).graph);
    return "";
  });
}
}

}  // namespace idaten::integrations::executorch
