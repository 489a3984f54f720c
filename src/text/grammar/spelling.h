// How a notation for JSON values spells its constants, strings and keys.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/json_strings.h"
#include "text/grammar/schema_document.h"

namespace idaten::text::grammar {

// Each function throws InvalidArgument for what the notation cannot spell.
class Spelling {
 public:
  virtual ~Spelling() = default;

  // Every way to write the value.
  virtual std::vector<std::string> constant(const Schema& value) const = 0;
  // Adds a string with its quotes, as add_string_body takes it, and returns its end.
  virtual NodeId add_string(Network& network, NodeId from, const TextSet& texts,
                            Counts length) const = 0;

  // What every key starts with. The other two spell the rest of one, with its colon.
  virtual std::string_view key_opening() const = 0;
  virtual std::string key(const std::string& name) const = 0;
  virtual NodeId add_keys(Network& network, NodeId from, const TextSet& names) const = 0;
};

// The budget must outlive it.
std::unique_ptr<const Spelling> make_spelling(Notation notation, Budget& budget);

}  // namespace idaten::text::grammar
