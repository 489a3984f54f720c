// Folds the keywords that apply to a value into the shapes that the value may have.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "text/grammar/json_strings.h"
#include "text/grammar/schema_document.h"

namespace idaten::text::grammar {

// Bits.
enum JsonType : unsigned { Null = 1, Boolean = 2, Number = 4, String = 8, Array = 16, Object = 32 };
inline constexpr unsigned any_type = 63;

struct ArrayShape {
  std::vector<Terms> first_items;
  Terms other_items;
  Counts size;
};

struct ObjectShape {
  struct Property {
    std::string name;
    Terms value;
    bool is_required = false;
    bool is_only_tag = false;  // Always written, for a discriminator, but valid values may lack it.
  };
  // Properties that are not listed. No two groups share a name, and none is without one.
  struct Group {
    const TextSet* names;
    Terms value;
  };

  std::vector<Property> properties;
  std::vector<Group> others;
  Counts size;  // The least is at most 1, or met by the required properties.
};

// One alternative. Each part counts only if its type is among the `written`.
struct Shape {
  Terms terms;
  unsigned types = any_type;                         // No valid value has another.
  unsigned written = 0;                              // Those of them that are offered to the model.
  std::optional<std::vector<const Schema*>> values;  // If there are, nothing else is valid.
  const TextSet* numbers = nullptr;
  const TextSet* strings = nullptr;
  Counts length;  // As add_string_body takes it.
  ArrayShape array;
  ObjectShape object;

  bool mentions(std::string_view keyword) const;
};

// What it returns lives as long as it does, and equal demands mostly give the same objects.
class SchemaReader {
 public:
  SchemaReader(const Schema& root, SchemaMode mode, Budget* shared);

  const std::vector<Shape>& shapes(const Terms& terms);
  // Refuses each `oneOf` met so far unless no value can be valid under two of its branches.
  void check_exclusions();
  Budget& budget() { return budget_; }

 private:
  const TextSet* remembered(const std::string& key, const std::function<TextSet()>& make);
  const TextSet* pattern(const std::string& text);
  const TextSet* both(const TextSet* left, const TextSet* right);
  const TextSet* without(const TextSet* left, const TextSet* right);
  void each(const Shape& shape, std::string_view keyword,
            const std::function<void(const Schema&)>& read);
  void read_counts(const Shape& shape, std::string_view subject, Counts& counts);

  Shape fold(const Terms& terms, unsigned types);
  bool read_types(Shape& shape, bool& integers_only);
  void read_values(Shape& shape, bool integers_only);
  bool read_numbers(Shape& shape, bool integers_only);
  bool read_strings(Shape& shape);
  bool read_array(Shape& shape);
  bool read_object(Shape& shape);
  void list_properties(Shape& shape);
  Terms unlisted_value(const Term& term, const std::string& name, bool is_listed);
  const TextSet* read_names(const Shape& shape);
  void group_other_properties(Shape& shape, const TextSet* names);

  bool are_disjoint(const Terms& left, const Terms& right, size_t depth);
  bool are_disjoint(const Shape& left, const Shape& right, size_t depth);
  bool requires_what_is_invalid(const Shape& demanding, const Shape& other, size_t depth);

  Budget budget_;
  SchemaDocument document_;
  std::map<Terms, std::vector<Shape>> shapes_;
  std::map<std::string, TextSet> text_sets_;
  const TextSet everything_ = TextSet::everything();
};

}  // namespace idaten::text::grammar
