#include "text/grammar/schema_reader.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>

#include "base/error.h"
#include "base/utf8.h"
#include "text/grammar/formats.h"
#include "text/grammar/numbers.h"
#include "text/grammar/pattern.h"

namespace idaten::text::grammar {
namespace {

using Kind = Term::Kind;

// How far into required properties the proof that two branches differ looks.
constexpr size_t proof_depth = 3;

std::string decimal_of(const Schema& value) {
  require(value.is_number() && std::isfinite(value.get<double>()), "it must be a number");
  return value.is_number_integer() ? value.dump() : to_decimal(value.get<double>());
}

// The nearest double on the side of `toward`, so that no reader rounds a value onto the bound.
std::string decimal_beyond(const Schema& bound, double toward) {
  decimal_of(bound);
  return to_decimal(std::nextafter(bound.get<double>(), toward));
}

unsigned type_of(const Schema& value) {
  return value.is_null()      ? Null
         : value.is_boolean() ? Boolean
         : value.is_number()  ? Number
         : value.is_string()  ? String
         : value.is_array()   ? Array
                              : Object;
}

unsigned type_named(const std::string& name) {
  static const std::map<std::string, unsigned> types = {
      {"null", Null},     {"boolean", Boolean}, {"integer", Number}, {"number", Number},
      {"string", String}, {"array", Array},     {"object", Object}};
  const auto type = types.find(name);
  require(type != types.end(), "it names no JSON type");
  return type->second;
}

// Equal for equal scalars, such as 1 and 1.0.
std::string identity_of(const Schema& scalar) {
  if (scalar.is_number()) {
    return decimal_of(scalar);
  }
  return scalar.is_string() ? '"' + text_of(scalar) : scalar.dump();
}

void keep_common(std::vector<const Schema*>& values, const std::vector<const Schema*>& others) {
  std::set<std::string> identities;
  for (const Schema* other : others) {
    identities.insert(identity_of(*other));
  }
  std::erase_if(values,
                [&](const Schema* value) { return !identities.contains(identity_of(*value)); });
}

}  // namespace

bool Shape::mentions(std::string_view keyword) const {
  return std::ranges::any_of(terms, [&](const Term& term) { return keyword_of(term, keyword); });
}

SchemaReader::SchemaReader(const Schema& root, SchemaMode mode, Budget* shared)
    : budget_(Budget::for_one_schema, shared), document_(root, mode, budget_) {}

const TextSet* SchemaReader::remembered(const std::string& key,
                                        const std::function<TextSet()>& make) {
  budget_.spend(8 + key.size() / 16);
  const auto known = text_sets_.find(key);
  return known != text_sets_.end() ? &known->second
                                   : &text_sets_.emplace(key, make()).first->second;
}

const TextSet* SchemaReader::pattern(const std::string& text) {
  return remembered("/" + text, [&] { return compile_pattern(text, budget_); });
}

const TextSet* SchemaReader::both(const TextSet* left, const TextSet* right) {
  if (left == &everything_ || right == &everything_) {
    return left == &everything_ ? right : left;
  }
  return remembered(
      formatted("{}&{}", static_cast<const void*>(left), static_cast<const void*>(right)),
      [&] { return left->intersect(*right, budget_); });
}

const TextSet* SchemaReader::without(const TextSet* left, const TextSet* right) {
  return remembered(
      formatted("{}-{}", static_cast<const void*>(left), static_cast<const void*>(right)),
      [&] { return left->subtract(*right, budget_); });
}

void SchemaReader::each(const Shape& shape, std::string_view keyword,
                        const std::function<void(const Schema&)>& read) {
  for (const Term& term : shape.terms) {
    if (term.kind == Kind::Keywords) {
      document_.with(*term.part, keyword, read);
    }
  }
}

void SchemaReader::read_counts(const Shape& shape, std::string_view subject, Counts& counts) {
  each(shape, std::string("min").append(subject),
       [&](const Schema& value) { counts.least = std::max(counts.least, count_of(value)); });
  each(shape, std::string("max").append(subject),
       [&](const Schema& value) { counts.most = std::min(counts.most, count_of(value)); });
}

const std::vector<Shape>& SchemaReader::shapes(const Terms& terms) {
  budget_.spend(8 + terms.size());
  if (const auto known = shapes_.find(terms); known != shapes_.end()) {
    return known->second;
  }
  std::vector<Shape> result;
  for (const Terms& alternative : document_.expand(terms)) {
    result.push_back(fold(alternative, any_type));
  }
  return shapes_[terms] = std::move(result);
}

Shape SchemaReader::fold(const Terms& terms, unsigned types) {
  budget_.spend(64);
  Shape shape{terms, types};
  bool integers_only = false;
  const bool is_typed = read_types(shape, integers_only);
  read_values(shape, integers_only);
  shape.written = shape.types;
  // Whoever lists properties or items and names no type means an object or an array.
  const unsigned implied = (shape.mentions("properties") ? unsigned{Object} : 0) |
                           (shape.mentions("items") ? unsigned{Array} : 0);
  if (!is_typed && (implied & shape.types) != 0) {
    shape.written &= implied;
  }
  const auto read_if = [&](JsonType type, const auto& is_possible) {
    if ((shape.types & type) != 0 && !is_possible()) {
      shape.written &= ~type;
    }
  };
  read_if(Number, [&] { return read_numbers(shape, integers_only); });
  read_if(String, [&] { return read_strings(shape); });
  read_if(Array, [&] { return read_array(shape); });
  read_if(Object, [&] { return read_object(shape); });
  return shape;
}

// Returns whether any are named.
bool SchemaReader::read_types(Shape& shape, bool& integers_only) {
  bool is_typed = false;
  each(shape, "type", [&](const Schema& names) {
    require(!names.is_object() && !names.is_null(), "it must be a name or a list of names");
    budget_.spend(2 * names.size());
    unsigned types = 0;
    bool has_fractions = false;
    for (const Schema& name : names) {  // A string is a range of itself.
      types |= type_named(text_of(name));
      has_fractions |= name == "number";
    }
    shape.types &= types;
    integers_only |= !has_fractions;
    is_typed = true;
  });
  return is_typed;
}

void SchemaReader::read_values(Shape& shape, bool integers_only) {
  for (const auto& [part, kind] : shape.terms) {
    if (kind == Kind::Constant && part->is_structured()) {
      shape.types &= type_of(*part);
    } else if (kind == Kind::Constant || kind == Kind::Scalars) {
      std::vector<const Schema*> values;
      for (size_t index = 0; index < (kind == Kind::Scalars ? part->size() : 1); ++index) {
        const Schema& value = kind == Kind::Scalars ? (*part)[index] : *part;
        budget_.spend(16 + (value.is_string() ? text_of(value).size() : 0));
        if (!value.is_structured() && (!integers_only || !value.is_number() || is_whole(value))) {
          values.push_back(&value);
        }
      }
      if (shape.values) {
        keep_common(values, *shape.values);
      }
      shape.values = std::move(values);
    }
  }
  if (shape.values) {
    unsigned types = 0;
    std::erase_if(*shape.values, [&](auto* value) { return (type_of(*value) & shape.types) == 0; });
    for (const Schema* value : *shape.values) {
      types |= type_of(*value);
    }
    shape.types = types;
  }
}

// These return whether a value of their type is possible, as far as its parts do not matter.
bool SchemaReader::read_numbers(Shape& shape, bool integers_only) {
  const TextSet* numbers = shape.values ? &everything_ : &number_spellings(integers_only);
  const auto keep = [&](const char* name, auto make, const std::string& decimal) {
    numbers = both(numbers, remembered(name + decimal, [&] { return make(decimal, budget_); }));
  };
  const auto read_bound = [&](const char* inclusive, const char* exclusive, auto make,
                              double inward) {
    for (const Term& term : shape.terms) {
      if (term.kind != Kind::Keywords) {
        continue;
      }
      // Draft 4 has a flag beside the bound.
      const Schema* flag = keyword_of(term, exclusive);
      document_.with(*term.part, inclusive, [&](const Schema& bound) {
        keep(inclusive, make,
             flag != nullptr && *flag == true ? decimal_beyond(bound, inward) : decimal_of(bound));
      });
      document_.with(*term.part, exclusive, [&](const Schema& bound) {
        if (!bound.is_boolean()) {
          keep(inclusive, make, decimal_beyond(bound, inward));
        }
      });
    }
  };
  constexpr double largest = std::numeric_limits<double>::max();
  read_bound("minimum", "exclusiveMinimum", numbers_from, largest);
  read_bound("maximum", "exclusiveMaximum", numbers_up_to, -largest);
  each(shape, "multipleOf",
       [&](const Schema& unit) { keep("multipleOf", multiples_of, decimal_of(unit)); });
  if (shape.values) {
    std::erase_if(*shape.values, [&](const Schema* value) {
      return value->is_number() && !numbers->contains(decimal_of(*value));
    });
  }
  shape.numbers = numbers;
  return !numbers->empty();
}

bool SchemaReader::read_strings(Shape& shape) {
  const TextSet* strings = &everything_;
  Counts& length = shape.length;
  read_counts(shape, "Length", length);
  each(shape, "pattern",
       [&](const Schema& text) { strings = both(strings, pattern(text_of(text))); });
  each(shape, "format", [&](const Schema& name) {
    const std::optional<Format> format = find_format(text_of(name));
    // zod names formats of its own, and spells each out as a pattern.
    require(format || strings != &everything_, "the format is not known");
    if (format && !format->pattern.empty()) {
      const TextSet* formatted_strings = both(strings, pattern(format->pattern));
      // A local time, as zod describes it, has a pattern that leaves no room for an offset.
      if (!formatted_strings->empty() || (name != "time" && name != "date-time")) {
        strings = formatted_strings;
      }
      length.most = std::min(length.most, format->max_length);
    }
  });
  if (shape.values) {
    std::erase_if(*shape.values, [&](const Schema* value) {
      return value->is_string() && !(length.contains(count_character_starts(text_of(*value))) &&
                                     strings->contains(text_of(*value)));
    });
    return true;
  }
  if (strings != &everything_) {
    each(shape, "minLength", [&](const Schema& value) {
      const uint32_t least = count_of(value);
      strings = both(strings, remembered(formatted("minLength{}", least), [&] {
                       return TextSet::of_length(least, unbounded, budget_);
                     }));
    });
    length.least = 0;
  }
  shape.strings = strings;
  for (const TextSet::State& state : strings->states()) {
    budget_.spend(4 + state.moves.size());
  }
  return !strings->empty() && std::max(length.least, strings->distances()[0]) <= length.most;
}

void SchemaReader::check_exclusions() {
  // A proof may meet further ones.
  for (size_t index = 0; index < document_.exclusions().size(); ++index) {  // NOLINT(*-convert)
    const auto [schema, branches] = document_.exclusions()[index];
    for (size_t second = 1; second < branches.size(); ++second) {
      for (size_t first = 0; first < second; ++first) {
        if (!are_disjoint(branches[first], branches[second], proof_depth)) {
          document_.refuse(*schema, "oneOf",
                           formatted("branches {} and {} differ neither in type nor in a constant "
                                     "or required property; anyOf needs no such proof",
                                     first, second));
        }
      }
    }
  }
}

bool SchemaReader::are_disjoint(const Terms& left, const Terms& right, size_t depth) {
  const std::vector<Shape>& others = shapes(right);
  return std::ranges::all_of(shapes(left), [&](const Shape& shape) {
    return std::ranges::all_of(
        others, [&](const Shape& other) { return are_disjoint(shape, other, depth); });
  });
}

bool SchemaReader::are_disjoint(const Shape& left, const Shape& right, size_t depth) {
  budget_.spend(1);
  const unsigned common = left.types & right.types;
  if (common != 0 && left.values && right.values) {
    budget_.spend(4 * (left.values->size() + right.values->size()));
    std::vector<const Schema*> values = *left.values;
    keep_common(values, *right.values);
    return values.empty();
  }
  return common == 0 || (common == Object && depth > 0 &&
                         (requires_what_is_invalid(left, right, depth - 1) ||
                          requires_what_is_invalid(right, left, depth - 1)));
}

bool SchemaReader::requires_what_is_invalid(const Shape& demanding, const Shape& other,
                                            size_t depth) {
  const auto& listed = other.object.properties;
  return std::ranges::any_of(demanding.object.properties, [&](const auto& property) {
    budget_.spend(1 + listed.size() / 4);
    if (!property.is_required) {
      return false;
    }
    const auto same = std::ranges::find(listed, property.name, &ObjectShape::Property::name);
    // What `other` writes without the tag could be valid under both.
    if (property.is_only_tag && (same == listed.end() || !same->is_required)) {
      return false;
    }
    if (same != listed.end()) {
      return are_disjoint(property.value, same->value, depth);
    }
    return std::ranges::any_of(other.terms, [&](const Term& term) {
      return are_disjoint(property.value, unlisted_value(term, property.name, false), depth);
    });
  });
}

}  // namespace idaten::text::grammar
