// The part of SchemaReader that reads arrays and objects.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <set>

#include "base/error.h"
#include "text/grammar/schema_reader.h"

namespace idaten::text::grammar {
namespace {

using Kind = Term::Kind;

// Stands for the schema that nothing satisfies.
Term impossible() {
  static const Schema schema = false;
  return {&schema};
}

// The members of a constant, or the schemas under a keyword.
const Schema* parts_of(const Term& term, std::string_view keyword, Schema::value_t type) {
  const Schema* parts = term.kind == Kind::Constant ? term.part : keyword_of(term, keyword);
  return parts != nullptr && parts->type() == type ? parts : nullptr;
}

Term part_term(const Term& whole, const Schema& part) {
  return {&part, whole.kind == Kind::Constant ? Kind::Constant : Kind::Whole};
}

// What a term demands of the parts that it does not list.
void add_rest(const Term& term, std::string_view keyword, Terms& terms) {
  if (term.kind == Kind::Constant) {
    terms.push_back(impossible());
  } else if (const Schema* rest = keyword_of(term, keyword)) {
    terms.push_back({rest});
  }
}

void require_object(const Schema& value) {
  require(value.is_object(), "it must be an object");
}

void unsupported(const Schema& value) {
  require(value == true, "it is not supported");
}

}  // namespace

bool SchemaReader::read_array(Shape& shape) {
  ArrayShape& array = shape.array;
  read_counts(shape, "Items", array.size);
  each(shape, "prefixItems",
       [](const Schema& items) { require(items.is_array(), "it must be an array"); });
  each(shape, "contains", [](const Schema&) { require(false, "it is not supported"); });
  each(shape, "unevaluatedItems", unsupported);
  each(shape, "uniqueItems", [&](const Schema& is_unique) {
    require(is_unique == false || array.size.most <= 1, "it is not supported");
  });
  for (const Term& term : shape.terms) {
    // Before 2020, a tuple was an array under "items".
    const Schema* old_tuple = parts_of(term, "items", Schema::value_t::array);
    const Schema* tuple =
        old_tuple ? old_tuple : parts_of(term, "prefixItems", Schema::value_t::array);
    const size_t listed = tuple != nullptr ? tuple->size() : 0;
    const std::string_view rest = old_tuple != nullptr ? "additionalItems" : "items";
    budget_.spend((listed + array.first_items.size()) * (4 + array.other_items.size()));
    array.first_items.resize(std::max(array.first_items.size(), listed), array.other_items);
    for (size_t index = 0; index < array.first_items.size(); ++index) {
      if (index < listed) {
        array.first_items[index].push_back(part_term(term, (*tuple)[index]));
      } else {
        add_rest(term, rest, array.first_items[index]);
      }
    }
    add_rest(term, rest, array.other_items);
    if (term.kind == Kind::Constant) {
      array.size.least = std::max<uint32_t>(array.size.least, listed);
    }
  }
  return array.size.least <= array.size.most;
}

bool SchemaReader::read_object(Shape& shape) {
  ObjectShape& object = shape.object;
  each(shape, "unevaluatedProperties", unsupported);
  each(shape, "properties", require_object);
  each(shape, "patternProperties", [&](const Schema& patterns) {
    require_object(patterns);
    for (const auto& entry : patterns.items()) {
      pattern(entry.key());
    }
  });
  list_properties(shape);
  const TextSet* names = read_names(shape);
  uint32_t required = 0;
  for (ObjectShape::Property& property : object.properties) {
    required += property.is_required ? 1 : 0;
    if (!names->contains(property.name)) {
      property.value = {impossible()};
    }
  }
  group_other_properties(shape, names);
  each(shape, "minProperties", [&](const Schema& value) {
    require(count_of(value) <= std::max(required, 1U),
            "above 1, it must be met by required properties");
    object.size.least = std::max(object.size.least, count_of(value));
  });
  each(shape, "maxProperties", [&](const Schema& value) {
    object.size.most = std::min(object.size.most, count_of(value));
  });
  return std::max(required, object.size.least) <= object.size.most;
}

void SchemaReader::list_properties(Shape& shape) {
  auto& properties = shape.object.properties;
  std::map<std::string_view, size_t> positions;
  const auto position_of = [&](const std::string& name) {
    budget_.spend(16 + name.size());
    const auto [entry, is_new] = positions.try_emplace(name, properties.size());
    if (is_new) {
      properties.push_back({name});
    }
    return entry->second;
  };
  std::set<std::pair<const Term*, size_t>> listed;
  for (const Term& term : shape.terms) {
    if (const Schema* parts = parts_of(term, "properties", Schema::value_t::object)) {
      for (auto part = parts->begin(); part != parts->end(); ++part) {
        const size_t position = position_of(part.key());
        properties[position].value.push_back(part_term(term, *part));
        properties[position].is_required |= term.kind == Kind::Constant;
        listed.emplace(&term, position);
      }
    }
  }
  each(shape, "required", [&](const Schema& names) {
    require(names.is_array(), "it must be an array");
    for (const Schema& name : names) {
      const size_t position = position_of(text_of(name));
      properties[position].is_required = true;
    }
  });
  for (const Term& term : shape.terms) {
    if (term.kind == Kind::Required) {
      const size_t position = position_of(text_of(*term.part));
      properties[position].is_only_tag |= !std::exchange(properties[position].is_required, true);
    }
  }
  for (const Term& term : shape.terms) {
    for (size_t position = 0; position < properties.size(); ++position) {
      ObjectShape::Property& property = properties[position];
      std::ranges::copy(unlisted_value(term, property.name, listed.contains({&term, position})),
                        std::back_inserter(property.value));
    }
  }
}

// What a term demands of a property other than under "properties".
Terms SchemaReader::unlisted_value(const Term& term, const std::string& name, bool is_listed) {
  budget_.spend(4 + (term.kind == Kind::Keywords ? term.part->size() : 0));
  Terms value;
  if (const Schema* patterns = keyword_of(term, "patternProperties");
      patterns != nullptr && patterns->is_object()) {
    for (const auto& entry : patterns->items()) {
      budget_.spend(8 + name.size());
      const auto names = text_sets_.find("/" + entry.key());
      if (names != text_sets_.end() && names->second.contains(name)) {
        value.push_back({&entry.value()});
      }
    }
  }
  if (value.empty() && !is_listed) {
    add_rest(term, "additionalProperties", value);
  }
  return value;
}

const TextSet* SchemaReader::read_names(const Shape& shape) {
  const TextSet* names = &everything_;
  for (const Term& term : shape.terms) {
    const Schema* schema = keyword_of(term, "propertyNames");
    if (schema == nullptr) {
      continue;
    }
    std::vector<Shape> options;
    for (const Terms& alternative : document_.expand({{schema}})) {
      options.push_back(fold(alternative, String));
    }
    const auto unite_options = [&] {
      TextSet all;
      for (const Shape& option : options) {
        if (option.values) {
          std::vector<std::string> texts;
          std::ranges::transform(*option.values, std::back_inserter(texts),
                                 [](const Schema* value) { return text_of(*value); });
          all = all.unite(TextSet::of(texts, budget_), budget_);
        } else if (option.written != 0) {
          const TextSet sized =
              TextSet::of_length(option.length.least, option.length.most, budget_);
          all = all.unite(option.strings->intersect(sized, budget_), budget_);
        }
      }
      return all;
    };
    document_.with(*term.part, "propertyNames", [&](const Schema&) {
      names = both(
          names, remembered(formatted("names{}", static_cast<const void*>(schema)), unite_options));
    });
  }
  return names;
}

// A name is offered if it matches one pattern or none, so that its value's schema is known.
void SchemaReader::group_other_properties(Shape& shape, const TextSet* names) {
  struct Patterned {
    const Term* term;
    const TextSet* names;
    const Schema* value;
  };
  std::vector<Patterned> groups;
  bool is_closed = false;
  for (const Term& term : shape.terms) {
    if (keyword_of(term, "patternProperties") != nullptr) {
      document_.with(*term.part, "patternProperties", [&](const Schema& patterns) {
        require_object(patterns);
        for (const auto& entry : patterns.items()) {
          groups.push_back({&term, pattern(entry.key()), &entry.value()});
        }
      });
    }
    const Schema* rest = keyword_of(term, "additionalProperties");
    is_closed |= term.kind == Kind::Constant || (rest != nullptr && *rest == false);
  }
  // A schema that lists its properties and says nothing of others does not ask for any.
  const bool lists_all = shape.mentions("properties") || !groups.empty();
  if (!is_closed && (!lists_all || shape.mentions("additionalProperties"))) {
    groups.push_back({nullptr, &everything_, nullptr});
  }
  if (!groups.empty() && !shape.object.properties.empty()) {
    std::vector<std::string> listed;
    std::ranges::transform(shape.object.properties, std::back_inserter(listed),
                           &ObjectShape::Property::name);
    names = without(names, remembered(formatted("listed{}", text_sets_.size()),
                                      [&] { return TextSet::of(listed, budget_); }));
  }
  for (const Patterned& group : groups) {
    ObjectShape::Group result{both(names, group.names)};
    for (const Patterned& other : groups) {
      if (&other != &group && other.term != nullptr) {
        result.names = without(result.names, other.names);
      }
    }
    for (const Term& term : shape.terms) {
      if (&term == group.term) {
        result.value.push_back({group.value});
      } else {
        add_rest(term, "additionalProperties", result.value);
      }
    }
    if (!result.names->empty()) {
      shape.object.others.push_back(std::move(result));
    }
  }
}

}  // namespace idaten::text::grammar
