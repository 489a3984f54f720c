#include "text/reply/markup_rules.h"

#include <algorithm>
#include <map>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

namespace idaten::text {
namespace {

using namespace grammar;

NodeId add_symbol(Network& network, NodeId from, char symbol) {
  if (symbol == ' ') {
    return whitespace()(network, from);
  }
  if (symbol != '#') {
    return network.then(from, symbol == '~' ? " " : std::string_view(&symbol, 1));
  }
  const NodeId end = network.then(from, Step::Bytes, '0', '9');
  network.add(from, {Step::Bytes, end, 'A', 'Z'});
  network.add(from, {Step::Bytes, end, 'a', 'z'});
  return end;
}

// How near a text is to what it must avoid.
struct Approach {
  using Markers = std::vector<std::string_view>;

  Patterns openings;     // What is left of each that still matches.
  Markers markers = {};  // What is left of each that the text ends with a part of.

  bool operator==(const Approach&) const = default;
  bool operator<(const Approach& other) const {
    return std::tie(markers, openings) < std::tie(other.markers, other.openings);
  }

  // Nothing if the byte completes an opening or a marker.
  std::optional<Approach> after(char byte, const Markers& whole) const {
    Approach next;
    for (const Markers* list : {&markers, &whole}) {
      for (const std::string_view rest : *list) {
        if (rest.front() == byte) {
          next.markers.push_back(rest.substr(1));
        }
      }
    }
    for (std::string_view rest : openings) {
      if (rest.front() == ' ' && white_space.find(byte) != rest.npos) {
        next.openings.push_back(rest);
      } else if (rest.remove_prefix(rest.front() == ' ' ? 1 : 0); rest.front() == byte) {
        next.openings.push_back(rest.substr(1));
      }
    }
    const bool is_complete = std::ranges::any_of(next.markers, &std::string_view::empty) ||
                             std::ranges::any_of(next.openings, &std::string_view::empty);
    return is_complete ? std::nullopt : std::optional(std::move(next));
  }
};

}  // namespace

Rule pattern_rule(const Patterns& patterns) {
  std::vector<Rule> options;
  for (const std::string_view pattern : patterns) {
    options.emplace_back([pattern](Network& network, NodeId from) {
      for (const char symbol : pattern) {
        from = add_symbol(network, from, symbol);
      }
      return from;
    });
  }
  return choice(std::move(options));
}

Rule separated(Rule item, Rule separator) {
  return [item = std::move(item), separator = std::move(separator)](Network& network, NodeId from) {
    const NodeId start = network.then(from, Step::Skip);
    const NodeId end = item(network, start);
    network.link(separator(network, end), start);
    return network.then(end, Step::Skip);
  };
}

Rule text_except(Patterns openings, std::vector<std::string_view> markers) {
  return [openings = std::move(openings), markers = std::move(markers)](Network& network,
                                                                        NodeId from) {
    const NodeId end = network.add_node();
    std::map<Approach, NodeId> nodes;
    std::vector<std::pair<Approach, NodeId>> pending;
    const auto node_of = [&](const Approach& approach) {
      if (!nodes.contains(approach)) {
        pending.emplace_back(approach, nodes[approach] = network.add_node());
      }
      return nodes[approach];
    };
    network.link(from, node_of({openings}));
    while (!pending.empty()) {
      const auto [approach, node] = std::move(pending.back());
      pending.pop_back();
      network.link(node, end);
      for (uint32_t low = 0, high = 0; low <= 255; low = ++high) {
        const std::optional<Approach> next = approach.after(static_cast<char>(low), markers);
        while (high < 255 && approach.after(static_cast<char>(high + 1), markers) == next) {
          ++high;
        }
        if (next) {
          network.add(node, {Step::Bytes, node_of(*next), low, high});
        }
      }
    }
    return end;
  };
}

}  // namespace idaten::text
