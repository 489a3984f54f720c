// Writes the values that a schema allows into a network.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <iterator>
#include <map>
#include <memory>

#include "base/error.h"
#include "text/grammar/rule.h"
#include "text/grammar/schema_reader.h"
#include "text/grammar/spelling.h"

namespace idaten::text::grammar {
namespace {

constexpr uint32_t max_indent = 64;
// Each has a bit of the register.
constexpr size_t max_unordered_properties = 32;

// Finds the values that can be finished, so that nothing leads into one that cannot.
class Possibilities {
 public:
  Possibilities(SchemaReader& reader, const Terms& root) : reader_(reader) {
    discover(root);
    for (size_t index = 0; index < values_.size(); ++index) {  // NOLINT(modernize-loop-convert)
      for (const Shape& shape : *values_[index]) {
        discover_parts(shape);
      }
    }
    // Parts mostly come after their wholes, so two rounds are usual.
    for (size_t known = 1; std::exchange(known, possible_.size()) != possible_.size();) {
      std::for_each(values_.rbegin(), values_.rend(), [&](const std::vector<Shape>* shapes) {
        reader_.budget().spend(4);
        if (!possible_.contains(shapes) &&
            std::ranges::any_of(*shapes, [&](const Shape& shape) { return has(shape); })) {
          possible_.insert(shapes);
        }
      });
    }
  }

  bool has(const Terms& value) const { return possible_.contains(&reader_.shapes(value)); }

  bool has_array(const Shape& shape) const {
    return (shape.written & Array) != 0 && shape.array.size.least <= most_items(shape.array);
  }

  uint32_t most_items(const ArrayShape& array) const {
    const auto is_possible = [&](const Terms& item) { return has(item); };
    const auto missing = std::ranges::find_if_not(array.first_items, is_possible);
    return missing == array.first_items.end() && has(array.other_items)
               ? array.size.most
               : std::min<uint32_t>(array.size.most, missing - array.first_items.begin());
  }

  bool has_object(const Shape& shape) const {
    const auto& [properties, others, size] = shape.object;
    const auto is_possible = [&](const auto& part) { return has(part.value); };
    return (shape.written & Object) != 0 &&
           std::ranges::all_of(
               properties,
               [&](const auto& part) { return !part.is_required || has(part.value); }) &&
           (size.least == 0 || std::ranges::any_of(properties, is_possible) ||
            std::ranges::any_of(others, is_possible));
  }

 private:
  bool has(const Shape& shape) const {
    if (shape.values) {
      return !shape.values->empty();
    }
    return (shape.written & ~(Array | Object)) != 0 || has_array(shape) || has_object(shape);
  }

  void discover(const Terms& value) {
    const std::vector<Shape>* shapes = &reader_.shapes(value);
    if (seen_.insert(shapes).second) {
      values_.push_back(shapes);
    }
  }

  void discover_parts(const Shape& shape) {
    if ((shape.written & Array) != 0) {
      for (const Terms& item : shape.array.first_items) {
        discover(item);
      }
      discover(shape.array.other_items);
    }
    for (const auto& property : shape.object.properties) {
      discover(property.value);
    }
    for (const auto& group : shape.object.others) {
      discover(group.value);
    }
  }

  SchemaReader& reader_;
  std::vector<const std::vector<Shape>*> values_;
  std::set<const std::vector<Shape>*> seen_;
  std::set<const std::vector<Shape>*> possible_;
};

// Each value, and each kind of string or number, is written once and called where it is needed.
class JsonWriter {
 public:
  JsonWriter(const Schema& schema, SchemaMode mode, Budget* shared, Notation notation,
             Network& network)
      // Gemma's template sorts the keys, and so does the model.
      : keeps_order_(mode == SchemaMode::Strict && notation == Notation::Json),
        root_{{&schema}},
        reader_(schema, mode, shared),
        possible_(reader_, root_),
        spelling_(make_spelling(notation, reader_.budget())),
        network_(network) {}

  // Returns the node to call.
  NodeId write() {
    reader_.check_exclusions();
    if (!possible_.has(root_)) {
      fail(ErrorCode::InvalidArgument,
           "no value satisfies the schema: its keywords contradict each other, or a \"$ref\" "
           "requires itself without end");
    }
    write_gap();
    const NodeId start = value(root_);
    while (!pending_.empty()) {
      const auto [shapes, node] = pending_.back();
      pending_.pop_back();
      write_value(*shapes, node);
    }
    return start;
  }

 private:
  // What a JSON object holds, less what cannot be finished.
  struct Members {
    std::vector<ObjectShape::Property> properties;
    std::vector<ObjectShape::Group> others;
  };

  NodeId call(NodeId from, NodeId callee) { return network_.then(from, Step::Call, callee); }
  void finish(NodeId node) { network_.add(node, {Step::Return}); }

  NodeId value(const Terms& terms) {
    const auto [entry, is_new] = values_.try_emplace(&reader_.shapes(terms));
    if (is_new) {
      entry->second = network_.add_node();
      pending_.emplace_back(*entry);
    }
    return entry->second;
  }

  // One space, or a new line with its indent.
  void write_gap() {
    gap_ = network_.add_node();
    finish(network_.then(gap_, " "));
    const NodeId indent = network_.then(gap_, "\n");
    const NodeId counted = Counts{0, max_indent}.count_one(network_, indent);
    network_.read(counted, ' ', indent);
    network_.read(counted, '\t', indent);
    finish(indent);
  }

  NodeId gap(NodeId from) {
    const NodeId end = call(from, gap_);
    network_.link(from, end);
    return end;
  }

  void write_value(const std::vector<Shape>& shapes, NodeId start) {
    std::set<std::string> constants;
    const auto add_constant = [&](const Schema& constant) {
      std::ranges::move(spelling_->constant(constant), std::inserter(constants, constants.end()));
    };
    std::set<NodeId> callees;
    for (const Shape& shape : shapes) {
      if (shape.values) {
        for (const Schema* constant : *shape.values) {
          add_constant(*constant);
        }
        continue;
      }
      if ((shape.written & Null) != 0) {
        add_constant(nullptr);
      }
      if ((shape.written & Boolean) != 0) {
        constants.insert({"true", "false"});
      }
      if ((shape.written & Number) != 0) {
        callees.insert(number(*shape.numbers));
      }
      if ((shape.written & String) != 0) {
        callees.insert(string(*shape.strings, shape.length));
      }
      if (possible_.has_array(shape)) {
        write_array(shape.array, network_.then(start, "["));
      }
      if (possible_.has_object(shape)) {
        write_object(shape.object, network_.then(start, "{"));
      }
    }
    write_constants(constants, start);
    for (const NodeId callee : callees) {
      finish(call(start, callee));
    }
  }

  // As a trie.
  void write_constants(const std::set<std::string>& constants, NodeId start) {
    std::vector<NodeId> path = {start};
    std::string_view previous;
    for (const std::string_view text : constants) {
      path.resize(std::ranges::mismatch(text, previous).in1 - text.begin() + 1);
      while (path.size() <= text.size()) {
        path.push_back(network_.then(path.back(), text.substr(path.size() - 1, 1)));
      }
      finish(path.back());
      previous = text;
    }
  }

  NodeId number(const TextSet& spellings) {
    const auto [entry, is_new] = numbers_.try_emplace(&spellings, network_.nodes().size());
    if (is_new) {
      for (const TextSet::State& state : spellings.states()) {
        const NodeId node = network_.add_node();
        for (const auto& [first, last, target] : state.moves) {
          network_.add(node, {Step::Bytes, entry->second + target, first, last});
        }
        if (state.accepts) {
          finish(node);
        }
      }
    }
    return entry->second;
  }

  NodeId string(const TextSet& texts, Counts length) {
    const auto [entry, is_new] = strings_.try_emplace({&texts, length});
    if (is_new) {
      entry->second = network_.add_node();
      finish(spelling_->add_string(network_, entry->second, texts, length));
    }
    return entry->second;
  }

  NodeId keys(const TextSet& names) {
    const auto [entry, is_new] = keys_.try_emplace(&names);
    if (is_new) {
      entry->second = network_.add_node();
      finish(spelling_->add_keys(network_, entry->second, names));
    }
    return entry->second;
  }

  void write_array(const ArrayShape& array, NodeId opened) {
    const Counts size = {array.size.least, possible_.most_items(array)};
    const NodeId closing = network_.add_node();
    finish(network_.then(gap(closing), "]"));
    const auto add_item = [&](NodeId from, const Terms& item, std::string_view separator) {
      const NodeId next = network_.then(size.count_one(network_, from), separator);
      const NodeId end = call(gap(next), value(item));
      network_.add(end, {Step::Within, closing, size.least, unbounded});
      return end;
    };
    if (size.least == 0) {
      network_.link(opened, closing);
    }
    const size_t listed = array.first_items.size();
    NodeId last = opened;
    size_t count = 0;
    for (; count < std::min<size_t>(std::max<size_t>(listed, 1), size.most); ++count) {
      last = add_item(last, count < listed ? array.first_items[count] : array.other_items,
                      count == 0 ? "" : ",");
    }
    if (count < size.most) {
      network_.link(add_item(last, array.other_items, ","), last);
    }
  }

  void write_object(const ObjectShape& object, NodeId opened) {
    Members members;
    const auto is_possible = [&](const auto& part) { return possible_.has(part.value); };
    std::ranges::copy_if(object.properties, std::back_inserter(members.properties), is_possible);
    std::ranges::copy_if(object.others, std::back_inserter(members.others), is_possible);
    const auto required = static_cast<uint32_t>(
        std::ranges::count(members.properties, true, &ObjectShape::Property::is_required));

    const NodeId closing = network_.add_node();
    finish(network_.then(gap(closing), "}"));
    if (required == 0 && object.size.least == 0) {
      network_.link(opened, closing);
    }
    if (object.size.most == 0 || (members.properties.empty() && members.others.empty())) {
      return;
    }
    const NodeId name = open_key(opened);
    if (object.size.most != unbounded) {
      write_in_order(members, {0, object.size.most - required}, name, closing);
    } else if (!keeps_order_ && members.properties.size() <= max_unordered_properties) {
      write_in_any_order(members, name, closing);
    } else {
      write_in_order(members, {}, name, closing);
    }
  }

  // Each `name` is the node after what opens a key.
  NodeId open_key(NodeId from) { return network_.then(gap(from), spelling_->key_opening()); }

  NodeId add_value(NodeId after_key, const Terms& terms) {
    return call(gap(after_key), value(terms));
  }

  NodeId add_property(NodeId name, const ObjectShape::Property& property) {
    return add_value(network_.then(name, spelling_->key(property.name)), property.value);
  }

  void add_others(const Members& members, NodeId name, NodeId end) {
    for (const ObjectShape::Group& group : members.others) {
      network_.link(add_value(call(name, keys(*group.names)), group.value), end);
    }
  }

  void add_comma(NodeId from, NodeId name) {
    network_.link(open_key(network_.then(from, ",")), name);
  }

  // The register counts the properties that are not required.
  void write_in_order(const Members& members, Counts optional, NodeId name, NodeId closing) {
    const auto& properties = members.properties;
    size_t required = std::ranges::count(properties, true, &ObjectShape::Property::is_required);
    const auto continue_from = [&](NodeId end, bool has_more) {
      if (required == 0) {
        network_.link(end, closing);
      }
      if (has_more && required != 0) {
        add_comma(end, name);
      } else if (has_more && optional.most != 0) {
        add_comma(network_.then(end, Step::Within, 0, optional.most - 1), name);
      }
    };
    for (const ObjectShape::Property& property : properties) {
      const NodeId here = std::exchange(name, network_.add_node());
      if (property.is_required) {
        --required;
      } else {
        network_.link(here, name);
      }
      continue_from(
          add_property(property.is_required ? here : optional.count_one(network_, here), property),
          &property != &properties.back() || !members.others.empty());
    }
    const NodeId end = network_.add_node();
    add_others(members, optional.count_one(network_, name), end);
    continue_from(end, true);
  }

  void write_in_any_order(const Members& members, NodeId name, NodeId closing) {
    const NodeId end = network_.add_node();
    uint32_t all = 0;
    uint32_t required = 0;
    for (const ObjectShape::Property& property : members.properties) {
      const uint32_t bit = all + 1;
      all |= bit;
      required |= property.is_required ? bit : 0;
      network_.link(add_property(network_.then(name, Step::Mark, bit), property), end);
    }
    // Otherwise a model that forgets a required property could invent others for ever.
    add_others(members, network_.then(name, Step::Marked, required), end);
    add_comma(members.others.empty() ? network_.then(end, Step::Missing, all) : end, name);
    network_.add(end, {Step::Marked, closing, required});
  }

  bool keeps_order_;
  Terms root_;
  SchemaReader reader_;
  Possibilities possible_;
  std::unique_ptr<const Spelling> spelling_;
  Network& network_;
  NodeId gap_ = 0;
  std::map<const std::vector<Shape>*, NodeId> values_;
  std::vector<std::pair<const std::vector<Shape>*, NodeId>> pending_;
  std::map<const TextSet*, NodeId> numbers_;
  std::map<std::pair<const TextSet*, Counts>, NodeId> strings_;
  std::map<const TextSet*, NodeId> keys_;
};

}  // namespace

Rule json(const nlohmann::ordered_json& schema, SchemaMode mode, Budget* shared,
          Notation notation) {
  const auto values = std::make_shared<Network>();
  const NodeId start = JsonWriter(schema, mode, shared, notation, *values).write();
  return [values, start](Network& network, NodeId from) {
    return network.then(from, Step::Call, network.include(*values) + start);
  };
}

Rule json_object(Notation notation) {
  return json({{"type", "object"}}, SchemaMode::Strict, nullptr, notation);
}

}  // namespace idaten::text::grammar
