// Spells sets of texts as JSON strings, in UTF-8.
#pragma once

#include <cstdint>
#include <string_view>

#include "text/grammar/network.h"
#include "text/grammar/text_set.h"

namespace idaten::text::grammar {

// How many characters, items or properties.
struct Counts {
  uint32_t least = 0;
  uint32_t most = unbounded;

  bool contains(size_t count) const { return count >= least && count <= most; }
  // The edge that counts one more, and keeps `spare` for later. Without an upper bound it stops
  // counting at the lower, so that states repeat.
  NodeId count_one(Network& network, NodeId from, uint32_t spare = 0) const {
    return most == unbounded ? network.then(from, Step::Count, least, unbounded)
                             : network.then(from, Step::Count, unbounded, most - spare);
  }
  auto operator<=>(const Counts&) const = default;
};

// Adds the texts of that length and a closing quote, and returns their end. There must be one.
// Uses the register if `length` has a bound; a lower one is only for the set of all texts.
NodeId add_string_body(Network& network, NodeId from, const TextSet& texts, Counts length = {});
// The same without escapes, and with `closing` for the quote.
NodeId add_raw_body(Network& network, NodeId from, const TextSet& texts, Counts length,
                    std::string_view closing);

}  // namespace idaten::text::grammar
