#include "common/report.h"

#include <algorithm>
#include <map>

#include "base/error.h"

namespace idaten::integrations {
namespace {

std::string counted(size_t count, std::string_view noun) {
  return formatted("{} {}{}", count, noun, count == 1 ? "" : "s");
}

// A model's names must not add lines to a log, or send commands to a terminal.
std::string as_line(std::string text) {
  std::ranges::replace_if(text, [](unsigned char byte) { return byte < ' ' || byte == 0x7f; }, '?');
  return text + '\n';
}

std::string list_types(std::span<const Candidate> nodes, const Group& group) {
  std::map<std::string_view, size_t> counts;
  for (const size_t index : group) {
    ++counts[nodes[index].type];
  }
  std::string list;
  for (const auto& [type, count] : counts) {
    list += formatted("{}{} {}", list.empty() ? "" : ", ", count, type);
  }
  return list;
}

}  // namespace

std::string report(std::span<const Candidate> nodes, const Partitioning& partitioning,
                   std::string_view graph) {
  const auto& [groups, reasons] = partitioning;
  std::string text =
      as_line(formatted("Idaten takes {} of {}{}{}, in {}", std::ranges::count(reasons, ""),
                        counted(nodes.size(), "node"), graph.empty() ? "" : " of ", graph,
                        counted(groups.size(), "partition")));
  for (size_t index = 0; index < groups.size(); ++index) {
    text += as_line(formatted("  partition {}: {}", index + 1, list_types(nodes, groups[index])));
  }
  for (size_t index = 0; index < nodes.size(); ++index) {
    if (!reasons[index].empty()) {
      text += as_line(formatted("  the host keeps {} '{}': {}", nodes[index].type,
                                nodes[index].name, reasons[index]));
    }
  }
  return text;
}

}  // namespace idaten::integrations
