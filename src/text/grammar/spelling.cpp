#include "text/grammar/spelling.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/grammar/pattern.h"

namespace idaten::text::grammar {
namespace {

std::string dumped(const Schema& value) {
  return value.dump(-1, ' ', false, Schema::error_handler_t::replace);
}

class JsonSpelling : public Spelling {
 public:
  std::vector<std::string> constant(const Schema& value) const override { return {dumped(value)}; }

  NodeId add_string(Network& network, NodeId from, const TextSet& texts,
                    Counts length) const override {
    return add_string_body(network, network.then(from, "\""), texts, length);
  }

  std::string_view key_opening() const override { return "\""; }
  std::string key(const std::string& name) const override { return dumped(name).substr(1) + ':'; }

  NodeId add_keys(Network& network, NodeId from, const TextSet& names) const override {
    return network.then(add_string_body(network, from, names), ":");
  }
};

// A key that could be mistaken for anything else is quoted like a string.
class GemmaSpelling : public Spelling {
 public:
  explicit GemmaSpelling(Budget& budget) : budget_(budget) {}

  // Its template prints null as Python does, so the model has seen both.
  std::vector<std::string> constant(const Schema& value) const override {
    return value.is_null() ? std::vector<std::string>{"null", "None"} : std::vector{spelled(value)};
  }

  NodeId add_string(Network& network, NodeId from, const TextSet& texts,
                    Counts length) const override {
    static const TextSet with_quote = fixed_pattern(R"(<\|"\|>)");
    const TextSet quotable = texts.subtract(with_quote, budget_);
    if (quotable.empty() || quotable.distances().front() > length.most) {
      refuse_quote();
    }
    return add_raw_body(network, network.then(from, gemma_quote), quotable, length, gemma_quote);
  }

  std::string_view key_opening() const override { return ""; }

  std::string key(const std::string& name) const override {
    return (bare_keys().contains(name) ? name : spelled(name)) + ':';
  }

  NodeId add_keys(Network& network, NodeId from, const TextSet& names) const override {
    const NodeId end = network.then(add_string(network, from, names, {}), ":");
    if (const TextSet bare = names.intersect(bare_keys(), budget_); !bare.empty()) {
      network.link(add_raw_body(network, from, bare, {}, ":"), end);
    }
    return end;
  }

 private:
  static TextSet fixed_pattern(std::string_view pattern) {
    Budget budget;
    return compile_pattern(pattern, budget);
  }

  static const TextSet& bare_keys() {
    static const TextSet keys = fixed_pattern(R"(^[^\x00-\x20:,{}<"][^\x00-\x1f:,{}<"]*$)");
    return keys;
  }

  [[noreturn]] static void refuse_quote() {
    fail(ErrorCode::InvalidArgument,
         "the schema asks for a string with {}, which this model cannot write", gemma_quote);
  }

  std::string spelled(const Schema& value) const {
    if (value.is_string()) {
      const auto& text = value.get_ref<const std::string&>();
      if (text.find(gemma_quote) != std::string::npos) {
        refuse_quote();
      }
      return formatted("{0}{1}{0}", gemma_quote, text);
    }
    if (!value.is_structured()) {
      return dumped(value);
    }
    std::string parts;
    for (const auto& [name, part] : value.items()) {
      parts += parts.empty() ? "" : ",";
      parts += value.is_object() ? key(name) : "";
      parts += spelled(part);
    }
    return value.is_object() ? '{' + parts + '}' : '[' + parts + ']';
  }

  Budget& budget_;
};

}  // namespace

std::unique_ptr<const Spelling> make_spelling(Notation notation, Budget& budget) {
  if (notation == Notation::Gemma) {
    return std::make_unique<GemmaSpelling>(budget);
  }
  return std::make_unique<JsonSpelling>();
}

}  // namespace idaten::text::grammar
