// A JSON Schema as a document: its references, its combinators, and the paths that errors name.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <compare>
#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "text/grammar/rule.h"
#include "text/grammar/text_set.h"

namespace idaten::text::grammar {

using Schema = nlohmann::ordered_json;

inline constexpr size_t max_schema_depth = 128;
inline constexpr size_t max_alternatives = 1024;

// A demand on a value, made by a part of the document.
struct Term {
  enum class Kind : uint8_t {
    Whole,     // It is valid under this schema.
    Keywords,  // The same, without references, combinators, `enum` and `const`.
    Constant,  // It equals this.
    Scalars,   // It is one of the scalars in this array.
    Required,  // If an object, it has the property of this name.
  };

  const Schema* part = nullptr;
  Kind kind = Kind::Whole;

  auto operator<=>(const Term&) const = default;
};
// All of them hold. The order is that of the properties.
using Terms = std::vector<Term>;

// Null if `object` lacks the key or is no object.
const Schema* find_member(const Schema& object, std::string_view key);
// Null unless the term is Keywords and has this one.
const Schema* keyword_of(const Term& term, std::string_view keyword);
bool is_whole(const Schema& value);

// For reading a keyword's value. They throw InvalidArgument, to which `with` adds the keyword.
void require(bool condition, std::string_view reason);
const std::string& text_of(const Schema& value);
uint32_t count_of(const Schema& value);

class SchemaDocument {
 public:
  // The branches of a `oneOf`, which are expanded as if it were `anyOf`.
  struct Exclusion {
    const Schema* schema;
    std::vector<Terms> branches;
  };

  // Throws if it is nested too deeply. `root` and `budget` must outlive it.
  SchemaDocument(const Schema& root, SchemaMode mode, Budget& budget);

  // The same demands as alternatives, in which no term is Whole.
  std::vector<Terms> expand(const Terms& terms);
  // Those that `expand` has met so far.
  const std::vector<Exclusion>& exclusions() const { return exclusions_; }

  // If the schema has the keyword, calls `read` with its value. An Error from that refuses the
  // keyword by name, or in lenient mode passes over it.
  void with(const Schema& schema, std::string_view keyword,
            const std::function<void(const Schema&)>& read) const;
  // Returns only in lenient mode.
  void refuse(const Schema& schema, std::string_view keyword, std::string_view reason) const;

 private:
  void survey(const Schema& part, const Schema& resource, size_t depth);
  const std::vector<Terms>& expand(const Schema& schema);
  std::vector<Terms> expand_keywords(const Schema& schema);
  std::vector<Terms> expand_choice(const Schema& schema, std::string_view keyword);
  const Schema& resolve(const Schema& schema, const Schema& reference) const;
  void multiply(std::vector<Terms>& product, const std::vector<Terms>& factor);
  std::string path_of(const Schema& part) const;

  const Schema& root_;
  SchemaMode mode_;
  Budget& budget_;
  std::map<const Schema*, const Schema*> resources_;  // What "#" means to each that has a $ref.
  std::map<const Schema*, std::vector<Terms>> expansions_;
  std::set<const Schema*> expanding_;
  std::vector<Exclusion> exclusions_;
};

}  // namespace idaten::text::grammar
