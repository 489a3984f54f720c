#include "text/grammar/rule.h"

#include <array>
#include <utility>

#include "base/error.h"

namespace idaten::text::grammar {
namespace {

constexpr size_t max_whitespace = 20;

// Node `first + n` is where the text ends with n bytes of the delimiter, as in Knuth, Morris and
// Pratt's search. The byte that completes the delimiter leads to `found`.
void add_search(Network& network, NodeId from, std::string_view delimiter, NodeId found) {
  if (delimiter.empty()) {
    fail(ErrorCode::InvalidArgument, "a grammar's delimiter is empty");
  }
  const NodeId first = network.then(from, Step::Skip);
  for (size_t matched = 1; matched < delimiter.size(); ++matched) {
    network.add_node();
  }
  std::vector<std::array<uint32_t, 256>> next(delimiter.size());
  for (size_t matched = 0, border = 0; matched < delimiter.size(); ++matched) {
    const auto expected = static_cast<uint8_t>(delimiter[matched]);
    auto& row = next[matched] = next[border];
    border = row[expected];
    row[expected] = matched + 1;
    for (uint32_t low = 0, high = 0; low < row.size(); low = ++high) {
      while (high + 1 < row.size() && row[high + 1] == row[low]) {
        ++high;
      }
      if (row[low] < delimiter.size()) {
        network.add(first + matched, {Step::Bytes, first + row[low], low, high});
      } else {
        network.read(first + matched, expected, found);
      }
    }
  }
}

}  // namespace

Rule literal(std::string bytes) {
  return [bytes = std::move(bytes)](Network& network, NodeId from) {
    return network.then(from, bytes);
  };
}

Rule token(TokenId id) {
  return [id](Network& network, NodeId from) { return network.then(from, Step::Token, id); };
}

Rule sequence(std::vector<Rule> parts) {
  return [parts = std::move(parts)](Network& network, NodeId from) {
    for (const Rule& part : parts) {
      from = part(network, from);
    }
    return from;
  };
}

Rule choice(std::vector<Rule> options) {
  if (options.empty()) {
    fail(ErrorCode::InvalidArgument, "a grammar's choice has no options");
  }
  return [options = std::move(options)](Network& network, NodeId from) {
    const NodeId end = network.add_node();
    for (const Rule& option : options) {
      network.link(option(network, from), end);
    }
    return end;
  };
}

Rule optional(Rule rule) {
  return choice({std::move(rule), sequence({})});
}

Rule repeat(Rule rule) {
  return [rule = std::move(rule)](Network& network, NodeId from) {
    const NodeId loop = network.then(from, Step::Skip);
    network.link(rule(network, loop), loop);
    return loop;
  };
}

Rule whitespace() {
  return [](Network& network, NodeId from) {
    const NodeId end = network.then(from, Step::Skip);
    for (size_t count = 0; count < max_whitespace; ++count) {
      const NodeId next = network.add_node();
      for (const char space : {' ', '\t', '\n', '\r'}) {
        network.read(from, space, next);
      }
      network.link(next, end);
      from = next;
    }
    return end;
  };
}

Rule text_until(std::string delimiter) {
  return [delimiter = std::move(delimiter)](Network& network, NodeId from) {
    const NodeId end = network.add_node();
    add_search(network, from, delimiter, end);
    return end;
  };
}

}  // namespace idaten::text::grammar
