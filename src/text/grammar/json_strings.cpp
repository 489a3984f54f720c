#include "text/grammar/json_strings.h"

#include <algorithm>
#include <map>
#include <string>
#include <tuple>

#include "text/unicode.h"

namespace idaten::text::grammar {
namespace {

using Move = TextSet::Move;

constexpr size_t all_characters = last_code_point + 1 - 0x800;
constexpr std::string_view escaped = "\"\\\b\f\n\r\t";
constexpr std::string_view escape_letters = "\"\\bfnrt";
constexpr std::string_view hex_digits = "0123456789abcdef";

bool has(const Move& move, char32_t code) {
  return move.first <= code && code <= move.last;
}

// Those of its characters that are not plain.
std::string special_characters(const Move& move) {
  std::string found;
  for (char32_t code = move.first; code <= std::min<char32_t>(move.last, '\\'); ++code) {
    if (!is_plain(code)) {
      found += static_cast<char>(code);
    }
  }
  return found;
}

size_t count_plain(const Move& move) {
  return move.last - move.first + 1 - special_characters(move).size();
}

bool has_all_plain(std::span<const Move> moves) {
  size_t count = 0;
  for (const Move& move : moves) {
    count += count_plain(move);
  }
  return count == all_characters - ' ' - 2;
}

// The states from which any plain characters can be read.
std::vector<bool> find_open_states(const TextSet& texts) {
  const auto& states = texts.states();
  std::vector<bool> is_open(states.size());
  std::vector<std::vector<uint32_t>> sources(states.size());
  std::vector<uint32_t> closed;
  for (uint32_t state = 0; state < states.size(); ++state) {
    is_open[state] = has_all_plain(states[state].moves);
    if (!is_open[state]) {
      closed.push_back(state);
    }
    for (const Move& move : states[state].moves) {
      if (count_plain(move) != 0) {
        sources[move.target].push_back(state);
      }
    }
  }
  for (size_t index = 0; index < closed.size(); ++index) {
    for (const uint32_t source : sources[closed[index]]) {
      if (is_open[source]) {
        is_open[source] = false;
        closed.push_back(source);
      }
    }
  }
  return is_open;
}

// Paths to one node share their ends.
class CharacterWriter {
 public:
  explicit CharacterWriter(Network& network) : network_(network) {}

  // Where any character may stand, so may any escape. Elsewhere each has one spelling.
  void add(NodeId from, std::span<const Move> moves, NodeId to) {
    std::string special;
    for (const Move& move : moves) {
      special += special_characters(move);
      char32_t first = std::max<char32_t>(move.first, ' ');
      for (const char32_t gap : {U'"', U'\\'}) {
        if (has(move, gap)) {
          add_utf8(from, first, gap - 1, to);
          first = gap + 1;
        }
      }
      add_utf8(from, first, move.last, to);
    }
    if (special.size() == ' ' + 2 && has_all_plain(moves)) {
      special = "any";
    }
    if (!special.empty()) {
      const auto [escape, is_new] = escapes_.try_emplace({to, special});
      if (is_new) {
        escape->second = special == "any" ? any_escape(to) : escapes_of(special, to);
      }
      network_.read(from, '\\', escape->second);
    }
  }

  void add_raw(NodeId from, std::span<const Move> moves, NodeId to) {
    for (const Move& move : moves) {
      add_utf8(from, move.first, move.last, to);
    }
  }

 private:
  // Cuts the range until each byte of its characters varies independently of the others.
  void add_utf8(NodeId from, char32_t first, char32_t last, NodeId to) {
    if (first > last) {
      return;
    }
    const auto cut_after = [&](char32_t code) {
      add_utf8(from, first, code, to);
      add_utf8(from, code + 1, last, to);
    };
    for (const char32_t longest : {0x7F, 0x7FF, 0xFFFF}) {
      if (first <= longest && longest < last) {
        return cut_after(longest);
      }
    }
    std::string low;
    std::string high;
    append_character(first, low);
    append_character(last, high);
    for (size_t tail = 1; tail < low.size(); ++tail) {
      const char32_t bits = (1U << 6 * tail) - 1;
      if ((first | bits) != (last | bits) && (first & bits) != 0) {
        return cut_after(first | bits);
      }
      if ((first | bits) != (last | bits) && (last & bits) != bits) {
        return cut_after((last & ~bits) - 1);
      }
    }
    for (size_t index = low.size() - 1; index > 0; --index) {
      to = before(low[index], high[index], to);
    }
    network_.add(from,
                 {Step::Bytes, to, static_cast<uint8_t>(low[0]), static_cast<uint8_t>(high[0])});
  }

  NodeId before(uint8_t low, uint8_t high, NodeId to) {
    const auto [entry, is_new] = tails_.try_emplace({to, low, high});
    if (is_new) {
      entry->second = network_.add_node();
      network_.add(entry->second, {Step::Bytes, to, low, high});
    }
    return entry->second;
  }

  NodeId escapes_of(std::string_view characters, NodeId to) {
    const NodeId start = network_.add_node();
    std::map<char, NodeId> by_high_digit;
    for (const char character : characters) {
      if (const size_t index = escaped.find(character); index != std::string_view::npos) {
        network_.read(start, escape_letters[index], to);
        continue;
      }
      const auto [entry, is_new] = by_high_digit.try_emplace(hex_digits[character / 16]);
      if (is_new) {
        entry->second = network_.then(start, std::string("u00") + entry->first);
      }
      network_.read(entry->second, hex_digits[character % 16], to);
    }
    return start;
  }

  // A surrogate comes only in a pair, which is one character.
  NodeId any_escape(NodeId to) {
    const NodeId start = network_.add_node();
    for (const char letter : escape_letters) {
      network_.read(start, letter, to);
    }
    network_.read(start, '/', to);
    const NodeId code = network_.then(start, "u");
    const auto any_digits = [&](NodeId from, size_t count) {
      for (; count > 0; --count) {
        from = hex(from, {{0, 15}});
      }
      return from;
    };
    network_.link(any_digits(hex(code, {{0, 12}, {14, 15}}), 3), to);
    const NodeId d = hex(code, {{13, 13}});
    network_.link(any_digits(hex(d, {{0, 7}}), 2), to);
    const NodeId second = network_.then(any_digits(hex(d, {{8, 11}}), 2), "\\u");
    network_.link(any_digits(hex(hex(second, {{13, 13}}), {{12, 15}}), 2), to);
    return start;
  }

  NodeId hex(NodeId from, std::initializer_list<std::pair<uint32_t, uint32_t>> ranges) {
    const NodeId to = network_.add_node();
    for (const auto& [low, high] : ranges) {
      if (low < 10) {
        network_.add(from, {Step::Bytes, to, '0' + low, '0' + std::min(high, 9U)});
      }
      for (const uint32_t ten : {U'a', U'A'}) {
        if (high >= 10) {
          network_.add(from, {Step::Bytes, to, ten + std::max(low, 10U) - 10, ten + high - 10});
        }
      }
    }
    return to;
  }

  Network& network_;
  std::map<std::tuple<NodeId, uint8_t, uint8_t>, NodeId> tails_;
  std::map<std::pair<NodeId, std::string>, NodeId> escapes_;
};

NodeId add_body(Network& network, NodeId from, const TextSet& texts, Counts length,
                std::string_view closing, bool has_escapes) {
  const auto& states = texts.states();
  const NodeId end = network.add_node();
  const NodeId first = network.then(from, Step::Skip);
  for (size_t state = 1; state < states.size(); ++state) {
    network.add_node();
  }
  const std::vector<uint32_t> distances = texts.distances();
  const std::vector<bool> is_open = find_open_states(texts);
  CharacterWriter writer(network);
  for (uint32_t state = 0; state < states.size(); ++state) {
    const NodeId node = first + state;
    if (states[state].accepts) {
      const NodeId long_enough =
          length.least == 0 ? node : network.then(node, Step::Within, length.least, unbounded);
      network.read(network.then(long_enough, closing.substr(0, closing.size() - 1)), closing.back(),
                   end);
    }
    std::map<uint32_t, std::vector<Move>> by_target;
    for (const Move& move : states[state].moves) {
      if (distances[move.target] < length.most) {
        by_target[move.target].push_back(move);
      }
    }
    for (const auto& [target, moves] : by_target) {
      const NodeId reader =
          length == Counts{} ? node : length.count_one(network, node, distances[target]);
      has_escapes ? writer.add(reader, moves, first + target)
                  : writer.add_raw(reader, moves, first + target);
      if (length.most == unbounded && is_open[state]) {
        network.set_plain_limit(reader, unbounded);
      } else if (length.most != unbounded && target == state && has_all_plain(moves)) {
        network.set_plain_limit(reader, length.most - distances[target]);
      }
    }
  }
  return end;
}

}  // namespace

NodeId add_string_body(Network& network, NodeId from, const TextSet& texts, Counts length) {
  return add_body(network, from, texts, length, "\"", true);
}

NodeId add_raw_body(Network& network, NodeId from, const TextSet& texts, Counts length,
                    std::string_view closing) {
  return add_body(network, from, texts, length, closing, false);
}

}  // namespace idaten::text::grammar
