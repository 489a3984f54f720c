#include "text/reply/tagged_arguments.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <initializer_list>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "text/reply/markup_rules.h"

namespace idaten::text {
namespace {

using namespace grammar;
using OrderedJson = nlohmann::ordered_json;
using Keywords = std::initializer_list<std::string_view>;

// Each has a bit in the grammar's register.
constexpr size_t max_parameters = 32;

struct Parameter {
  std::string key;
  Rule value;  // With the closing tag.
  bool is_required = false;
};

// A strict tool may use only these keywords in the schema, besides annotations.
void allow_only(const Tool& tool, const OrderedJson& schema, Keywords allowed) {
  const Keywords annotations = {"$comment", "$defs",      "$schema",     "default", "definitions",
                                "examples", "deprecated", "description", "title",   "type"};
  if (!tool.strict || !schema.is_object()) {
    return;
  }
  for (const auto& [key, value] : schema.items()) {
    if (std::ranges::count(allowed, key) + std::ranges::count(annotations, key) == 0) {
      fail(ErrorCode::InvalidArgument,
           "the schema's {} cannot be enforced here, since the model writes arguments as tags, and "
           "strings without quotes",
           OrderedJson(key).dump(-1, ' ', false, OrderedJson::error_handler_t::replace));
    }
  }
}

bool has_reference(const OrderedJson& schema) {
  return schema.is_structured() &&
         (schema.contains("$ref") || std::any_of(schema.begin(), schema.end(), has_reference));
}

// The `$id` makes the part's references lead into the tool's schema.
Rule json_of_part(const Tool& tool, const OrderedJson& part, Budget& budget) {
  const SchemaMode mode = tool.strict ? SchemaMode::Strict : SchemaMode::Lenient;
  if (!has_reference(part)) {
    return json(part, mode, &budget);
  }
  OrderedJson whole = *tool.parameters;
  whole["$id"] = "tool";
  whole["value"] = part;
  return json({{"$ref", "#/tool/value"}, {"tool", std::move(whole)}}, mode, &budget);
}

bool lists_values(const OrderedJson* schema) {
  return schema->contains("const") || field(*schema, "enum").is_array();
}

// With the closing tag.
Rule any_value(const TagSyntax& tags) {
  if (!tags.has_cdata) {
    return text_until(std::string(tags.close));
  }
  return choice(
      {sequence({text_except({cdata_open}, {tags.close}), literal(std::string(tags.close))}),
       sequence({literal(std::string(cdata_open)),
                 text_until(formatted("{}{}", cdata_close, tags.close))})});
}

void add_listed_values(const TagSyntax& tags, const OrderedJson& schema,
                       std::vector<Rule>& options) {
  const OrderedJson values =
      schema.contains("const") ? OrderedJson::array({schema.at("const")}) : schema.at("enum");
  for (const OrderedJson& value : values) {
    const std::string bare = value.is_string() ? value.get<std::string>() : value.dump();
    const bool is_wrapped = tags.has_cdata && bare.find_first_of("<&\n") != std::string::npos;
    options.push_back(
        literal(is_wrapped ? formatted("{}{}{}", cdata_open, bare, cdata_close) : bare));
  }
}

Rule value_rule(const TagSyntax& tags, const Tool& tool, const std::string& key,
                const OrderedJson& schema, Budget& budget) {
  const std::vector<const OrderedJson*> leaves = tool.alternatives(schema);
  const ValueTypes types = tool.types_of(key);
  std::vector<Rule> options;
  if (!types.has(ValueTypes::String)) {
    options = {json_of_part(tool, schema, budget)};
    if (leaves.size() == 1 && types.bits == ValueTypes::Boolean && !lists_values(leaves[0])) {
      options.insert(options.end(), {literal("True"), literal("False")});
    }
  } else {
    // Once a bare string may stand here, only lists of values can be told from any text.
    const bool is_listed =
        !leaves.empty() && std::ranges::all_of(leaves, [](const OrderedJson* leaf) {
          return lists_values(leaf) || ValueTypes::of(*leaf).bits == ValueTypes::Null;
        });
    if (std::ranges::count(leaves, &schema) == 0) {
      leaves.empty() ? allow_only(tool, schema, {}) : allow_only(tool, schema, {"$ref", "anyOf"});
    }
    for (const OrderedJson* leaf : leaves) {
      is_listed ? allow_only(tool, *leaf, {"const", "enum"}) : allow_only(tool, *leaf, {});
      if (lists_values(leaf)) {
        add_listed_values(tags, *leaf, options);
      }
    }
    if (!is_listed) {
      return any_value(tags);
    }
    if (types.has(ValueTypes::Null)) {
      options.insert(options.end(), {literal("null"), literal("None")});
    }
  }
  return sequence({literal(std::string(tags.value_open)), choice(std::move(options)),
                   literal(std::string(tags.close))});
}

std::vector<Parameter> read_parameters(const TagSyntax& tags, const Tool& tool, Budget& budget) {
  const OrderedJson& schema = *tool.parameters;
  allow_only(tool, schema, {"additionalProperties", "properties", "required"});
  OrderedJson properties = field(schema, "properties");
  const OrderedJson& required = field(schema, "required");
  if (!properties.is_object()) {
    properties = OrderedJson::object();
  }
  if (properties.size() > max_parameters || required.size() > max_parameters) {
    fail(ErrorCode::InvalidArgument,
         "the schema's \"properties\" cannot be enforced: the limit for this model is {}",
         max_parameters);
  }
  for (const OrderedJson& key : required) {
    if (key.is_string() && !properties.contains(key.get<std::string>())) {
      allow_only(tool, {{"required", true}}, {});
      properties[key.get<std::string>()] = OrderedJson::object();
    }
  }
  std::vector<Parameter> parameters;
  for (const auto& [key, value] : properties.items()) {
    if (key.find(tags.key_close) != std::string::npos || parameters.size() == max_parameters) {
      fail(ErrorCode::InvalidArgument, "the schema's \"properties\" cannot be written as tags");
    }
    parameters.push_back({key, value_rule(tags, tool, key, value, budget),
                          std::find(required.begin(), required.end(), key) != required.end()});
  }
  return parameters;
}

Rule in_any_order(const TagSyntax& tags, std::vector<Parameter> parameters) {
  return [&tags, parameters = std::move(parameters)](Network& network, NodeId from) {
    const NodeId start = network.add_node();
    const NodeId opened = pattern_rule({tags.open})(network, start);
    const NodeId closed = network.add_node();
    uint32_t all = 0;
    uint32_t required = 0;
    for (const Parameter& parameter : parameters) {
      const uint32_t bit = all + 1;
      all |= bit;
      required |= parameter.is_required ? bit : 0;
      const NodeId named = network.then(network.then(opened, Step::Mark, bit),
                                        parameter.key + std::string(tags.key_close));
      network.link(parameter.value(network, named), closed);
    }
    network.add(closed, {Step::Missing, start, all});
    network.add(network.then(closed, Step::Marked, required), {Step::Return});

    const NodeId end = network.then(from, Step::Call, start);
    if (required == 0) {
      network.link(from, end);
    }
    return end;
  };
}

}  // namespace

Rule tagged_arguments(const TagSyntax& tags, const Tool& tool, Budget& budget) {
  std::vector<Parameter> parameters = read_parameters(tags, tool, budget);
  if (!parameters.empty()) {
    return in_any_order(tags, std::move(parameters));
  }
  const bool is_open = !tool.strict && !tool.parameters->contains("properties");
  return is_open ? any_tagged_arguments(tags) : sequence({});
}

Rule any_tagged_arguments(const TagSyntax& tags) {
  return repeat(sequence(
      {pattern_rule({tags.open}), text_until(std::string(tags.key_close)), any_value(tags)}));
}

}  // namespace idaten::text
