// The rules that a grammar is put together from. They match bytes, and particular tokens.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/network.h"

namespace idaten::text::grammar {

// Adds to a network the paths from a node that spell what it matches, and returns their end. It
// adds no edge into the node that it is given. One rule may be used any number of times.
using Rule = std::function<NodeId(Network& network, NodeId from)>;

// Any tokens that print these bytes, which for a spelled control token are its spelling.
Rule literal(std::string bytes);
// That token alone, whatever it prints.
Rule token(TokenId id);
Rule sequence(std::vector<Rule> parts);
// There is at least one option.
Rule choice(std::vector<Rule> options);
Rule optional(Rule rule);
// Any number of times, or not at all.
Rule repeat(Rule rule);

// Nothing, or a short run of spaces, tabs and line ends.
Rule whitespace();
// Any text up to and including the first `delimiter`, which is not empty.
Rule text_until(std::string delimiter);

class Budget;

enum class SchemaMode {
  // A keyword that cannot be enforced is refused. Properties come in the schema's order.
  Strict,
  // Such a keyword, or a malformed one, is passed over. Properties come in any order.
  Lenient,
};

// Gemma writes JSON values with bare keys, and strings without escapes between two of these.
inline constexpr std::string_view gemma_quote = R"(<|"|>)";

enum class Notation { Json, Gemma };

// A JSON value that is valid under the schema, with no space around it. Throws InvalidArgument,
// with the keyword and its path, if the schema cannot be enforced. In either mode, it throws if
// nothing satisfies the schema or if the schema is beyond the limits. The work is also
// charged to `shared`, which so bounds that of many schemas.
Rule json(const nlohmann::ordered_json& schema, SchemaMode mode = SchemaMode::Strict,
          Budget* shared = nullptr, Notation notation = Notation::Json);
Rule json_object(Notation notation = Notation::Json);

}  // namespace idaten::text::grammar
