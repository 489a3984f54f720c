#include "text/grammar/schema_document.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "base/error.h"

namespace idaten::text::grammar {
namespace {

using Kind = Term::Kind;

// Those for one type alone are refused where that type is read.
constexpr std::string_view unenforced_keywords[] = {
    "$dynamicRef", "$recursiveRef", "dependencies", "dependentRequired", "dependentSchemas", "if"};

std::string decode_percents(std::string_view text) {
  std::string decoded;
  for (size_t index = 0; index < text.size(); ++index) {
    auto byte = static_cast<uint8_t>(text[index]);
    if (byte == '%' && index + 2 < text.size()) {
      std::from_chars(text.data() + index + 1, text.data() + index + 3, byte, 16);
      index += 2;
    }
    decoded += static_cast<char>(byte);
  }
  return decoded;
}

// Appends the keys that lead to `wanted`, the innermost first.
bool find_keys(const Schema& from, const Schema& wanted, std::vector<std::string>& keys) {
  if (&from == &wanted || !from.is_structured()) {
    return &from == &wanted;
  }
  for (const auto& entry : from.items()) {
    if (find_keys(entry.value(), wanted, keys)) {
      keys.push_back(entry.key());
      return true;
    }
  }
  return false;
}

void require_list(const Schema& value) {
  require(value.is_array(), "it must be an array");
}

}  // namespace

const Schema* find_member(const Schema& object, std::string_view key) {
  const auto member = object.find(key);
  return member == object.end() ? nullptr : &*member;
}

void require(bool condition, std::string_view reason) {
  if (!condition) {
    fail(ErrorCode::InvalidArgument, "{}", reason);
  }
}

const std::string& text_of(const Schema& value) {
  require(value.is_string(), "a string is expected");
  return value.get_ref<const std::string&>();
}

bool is_whole(const Schema& value) {
  return value.is_number() && std::floor(value.get<double>()) == value.get<double>();
}

uint32_t count_of(const Schema& value) {
  require(is_whole(value) && value.get<double>() >= 0, "it must be a whole number from 0");
  return static_cast<uint32_t>(std::min<double>(value.get<double>(), unbounded - 1));
}

const Schema* keyword_of(const Term& term, std::string_view keyword) {
  return term.kind == Kind::Keywords ? find_member(*term.part, keyword) : nullptr;
}

SchemaDocument::SchemaDocument(const Schema& root, SchemaMode mode, Budget& budget)
    : root_(root), mode_(mode), budget_(budget) {
  survey(root, root, 0);
}

void SchemaDocument::survey(const Schema& part, const Schema& resource, size_t depth) {
  budget_.spend(1);
  if (!part.is_structured()) {
    return;
  }
  if (depth == max_schema_depth) {
    fail(ErrorCode::InvalidArgument, "the schema is nested over {} levels deep", max_schema_depth);
  }
  const Schema* id = find_member(part, "$id");
  const bool is_resource =
      id != nullptr && id->is_string() && !id->get_ref<const std::string&>().starts_with('#');
  const Schema& base = is_resource ? part : resource;
  if (part.contains("$ref")) {
    resources_[&part] = &base;
  }
  for (const Schema& child : part) {
    survey(child, base, depth + 1);
  }
}

std::string SchemaDocument::path_of(const Schema& part) const {
  std::vector<std::string> keys;
  find_keys(root_, part, keys);
  Schema::json_pointer pointer;
  std::for_each(keys.rbegin(), keys.rend(), [&](const std::string& key) { pointer /= key; });
  // Escaped, so that the message stays one line.
  const std::string text = Schema(formatted("#{}", pointer.to_string()))
                               .dump(-1, ' ', false, Schema::error_handler_t::replace);
  return text.substr(1, text.size() - 2);
}

void SchemaDocument::refuse(const Schema& schema, std::string_view keyword,
                            std::string_view reason) const {
  if (mode_ == SchemaMode::Strict) {
    fail(ErrorCode::InvalidArgument, "the schema's \"{}\" at {} cannot be enforced: {}", keyword,
         path_of(schema), reason);
  }
}

void SchemaDocument::with(const Schema& schema, std::string_view keyword,
                          const std::function<void(const Schema&)>& read) const {
  budget_.spend(1 + schema.size() / 8);
  const Schema* value = find_member(schema, keyword);
  try {
    if (value != nullptr) {
      read(*value);
    }
  } catch (const Error& error) {
    refuse(schema, keyword, error.what());
    budget_.spend(1000);
  }
}

const Schema& SchemaDocument::resolve(const Schema& schema, const Schema& reference) const {
  if (!reference.is_string() || !reference.get_ref<const std::string&>().starts_with('#')) {
    fail(ErrorCode::InvalidArgument, "only references that start with # are followed");
  }
  try {
    std::vector<std::string> keys;
    for (Schema::json_pointer path(decode_percents(text_of(reference)).substr(1)); !path.empty();
         path.pop_back()) {
      keys.push_back(path.back());
    }
    const Schema* part = resources_.at(&schema);
    std::for_each(keys.rbegin(), keys.rend(), [&](const std::string& key) {
      // An ordered object is searched key by key.
      budget_.spend(8 + (part->is_object() ? part->size() * (64 + key.size()) / 512 : 0));
      part = &part->at(Schema::json_pointer() / key);
    });
    return *part;
  } catch (const Schema::exception&) {
    fail(ErrorCode::InvalidArgument, "it is not the path of a part of the schema");
  }
}

void SchemaDocument::multiply(std::vector<Terms>& product, const std::vector<Terms>& factor) {
  if (product.size() * factor.size() > max_alternatives) {
    fail(ErrorCode::InvalidArgument, "the schema gives one value over {} alternatives",
         max_alternatives);
  }
  std::vector<Terms> result;
  for (const Terms& left : product) {
    for (const Terms& right : factor) {
      budget_.spend(4 + left.size() + right.size() + left.size() * right.size() / 8);
      Terms& both = result.emplace_back(left);
      std::ranges::copy_if(right, std::back_inserter(both),
                           [&](const Term& term) { return std::ranges::count(left, term) == 0; });
    }
  }
  product = std::move(result);
}

std::vector<Terms> SchemaDocument::expand(const Terms& terms) {
  std::vector<Terms> product = {{}};
  for (const Term& term : terms) {
    multiply(product, term.kind == Kind::Whole ? expand(*term.part) : std::vector<Terms>{{term}});
  }
  return product;
}

const std::vector<Terms>& SchemaDocument::expand(const Schema& schema) {
  if (const auto known = expansions_.find(&schema); known != expansions_.end()) {
    return known->second;
  }
  if (!schema.is_object()) {
    if (!schema.is_boolean() && mode_ == SchemaMode::Strict) {
      fail(ErrorCode::InvalidArgument, "the schema at {} must be an object or a boolean, not {}",
           path_of(schema), schema.type_name());
    }
    return expansions_[&schema] = std::vector<Terms>(schema == false ? 0 : 1);
  }
  if (!expanding_.insert(&schema).second) {
    fail(ErrorCode::InvalidArgument,
         "the schema at {} is its own \"$ref\", with no object or array in between",
         path_of(schema));
  }
  if (expanding_.size() > max_schema_depth) {
    fail(ErrorCode::InvalidArgument, "the schema's references are nested over {} levels deep",
         max_schema_depth);
  }
  std::vector<Terms> alternatives = expand_keywords(schema);
  expanding_.erase(&schema);
  return expansions_[&schema] = std::move(alternatives);
}

std::vector<Terms> SchemaDocument::expand_keywords(const Schema& schema) {
  for (const std::string_view keyword : unenforced_keywords) {
    if (schema.contains(keyword)) {
      refuse(schema, keyword, "it is not supported");
    }
  }
  Terms terms = {{&schema, Kind::Keywords}};
  bool is_impossible = false;
  with(schema, "not", [&](const Schema& other) {
    is_impossible = other == true || other == Schema::object();
    require(is_impossible || other == false, "it is not supported");
  });
  with(schema, "$ref", [&](const Schema& path) { terms.push_back({&resolve(schema, path)}); });
  with(schema, "const", [&](const Schema& value) { terms.push_back({&value, Kind::Constant}); });
  with(schema, "allOf", [&](const Schema& parts) {
    require_list(parts);
    for (const Schema& part : parts) {
      terms.push_back({&part});
    }
  });
  std::vector<Terms> product = is_impossible ? std::vector<Terms>() : expand(terms);
  for (const std::string_view keyword : {"enum", "anyOf", "oneOf"}) {
    multiply(product, expand_choice(schema, keyword));
  }
  return product;
}

std::vector<Terms> SchemaDocument::expand_choice(const Schema& schema, std::string_view keyword) {
  const Schema* options = nullptr;
  with(schema, keyword, [&](const Schema& list) {
    require_list(list);
    options = &list;
  });
  if (options == nullptr) {
    return {{}};
  }
  if (keyword == "enum") {
    std::vector<Terms> alternatives = {{{options, Kind::Scalars}}};
    for (const Schema& option : *options) {
      if (option.is_structured()) {
        alternatives.push_back({{&option, Kind::Constant}});
      }
    }
    return alternatives;
  }
  // A tag with a default is not required, yet a value without it belongs to no one branch.
  const Schema* discriminator = find_member(schema, "discriminator");
  const Schema* tag = discriminator ? find_member(*discriminator, "propertyName") : nullptr;
  Exclusion exclusion{&schema};
  std::vector<Terms> alternatives;
  for (const Schema& option : *options) {
    Terms branch = {{&schema, Kind::Keywords}, {&option}};
    if (tag != nullptr && tag->is_string()) {
      branch.push_back({tag, Kind::Required});
    }
    std::ranges::move(expand(branch), std::back_inserter(alternatives));
    exclusion.branches.push_back(std::move(branch));
  }
  if (keyword == "oneOf" && mode_ == SchemaMode::Strict) {
    exclusions_.push_back(std::move(exclusion));
  }
  return alternatives;
}

}  // namespace idaten::text::grammar
