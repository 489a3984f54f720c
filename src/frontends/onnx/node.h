// What the mapping of one ONNX operator is given, and what it gives back.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "base/error.h"
#include "frontends/builder.h"
#include "frontends/onnx/view.h"
#include "frontends/refusals.h"

namespace idaten::frontends::onnx {

using List = std::vector<int64_t>;

// Remembers which constants are integers of under 8 bits, in whatever subgraph they turn up.
class Constants {
 public:
  Value add(Builder& builder, const ConstantView& view);
  CodeType type_of(Value value) const;

 private:
  std::map<std::shared_ptr<const ir::Literal>, CodeType> narrow_;
};

// One for each output. Those that are not wanted may be absent or left off the end.
struct Results : Values {
  using Values::Values;
  Results(Value only) : Values{only} {}
  Results(Values all) : Values(std::move(all)) {}
};

class Node {
 public:
  // Adds a subgraph's nodes to a builder, given its inputs and the captured values there.
  using Inliner = std::function<Values(const GraphView&, Builder&, const Values& arguments,
                                       const Values& captured)>;

  Node(const NodeView& view, Builder& into, Constants& known, int64_t version)
      : builder(into),
        constants(known),
        opset(version),
        view_(view),
        read_(view.attributes.size()) {}

  Value input(size_t index) const;
  Value optional_input(size_t index) const {
    return index < inputs.size() ? inputs[index] : Value{};
  }
  // Those from `first` on, none of which may be absent.
  Values inputs_from(size_t first) const;
  // A list that newer opsets give as an input, and older ones as an attribute. It may be absent.
  Value list_input(size_t index, std::string_view attribute) const;

  size_t output_count() const { return view_.outputs.size(); }
  bool wants(size_t output) const {
    return output < output_count() && !view_.outputs[output].empty();
  }

  // Null if the node has no such attribute.
  template <typename T>
  const T* find(std::string_view name) const {
    const AttributeView* attribute = look_up(name);
    if (attribute != nullptr && !std::holds_alternative<T>(attribute->value)) {
      reject(name, "has the wrong type");
    }
    return attribute != nullptr ? &std::get<T>(attribute->value) : nullptr;
  }
  template <typename T>
  const T& required(std::string_view name) const {
    const T* value = find<T>(name);
    if (value == nullptr) {
      reject(name, "is missing");
    }
    return *value;
  }
  int64_t integer(std::string_view name, int64_t otherwise) const;
  bool flag(std::string_view name, bool otherwise = false) const {
    return integer(name, otherwise ? 1 : 0) != 0;
  }
  // A required integer from 1 to 2^31, or this default.
  int64_t count(std::string_view name, std::optional<int64_t> otherwise = {}) const;
  float real(std::string_view name, float otherwise) const;
  std::string_view text(std::string_view name, std::string_view otherwise) const;
  List list(std::string_view name, const List& otherwise = {}) const;
  DType dtype(std::string_view name, DType otherwise) const;

  // What a string attribute stands for. The first choice is the default.
  template <typename T>
  T choice(std::string_view name,
           std::initializer_list<std::pair<std::string_view, T>> choices) const {
    const std::string_view chosen = text(name, choices.begin()->first);
    for (const auto& [spelling, meaning] : choices) {
      if (spelling == chosen) {
        return meaning;
      }
    }
    refuse_value(name, chosen);
  }

  // An attribute that a mapping neither reads nor ignores makes the node unsupported.
  void ignore(std::initializer_list<std::string_view> names) const;
  void check_all_read() const;

  // The results of a standard operator with this node's attributes and these inputs.
  Results map_as(std::string_view type, Values operands, std::optional<int64_t> version = {}) const;

  Builder& builder;
  Constants& constants;
  int64_t opset;
  Values inputs;
  Values captured;  // By its subgraphs.
  Inliner inline_graph;

 private:
  const AttributeView* look_up(std::string_view name) const;
  [[noreturn]] static void reject(std::string_view name, std::string_view reason);
  [[noreturn]] static void refuse_value(std::string_view name, std::string_view value);

  const NodeView& view_;
  mutable std::vector<bool> read_;
};

// x as [before, along, after], for an axis that may be known only at run time.
Value around_axis(Value x, Value axis);

struct Mapping {
  std::string_view type;
  Results (*map)(const Node&);
  bool takes_narrow_integers = false;
};

// Each is defined by the file of that name in operators/, or in operators/microsoft/.
extern const std::span<const Mapping> control_mappings, detection_mappings, elementwise_mappings,
    image_mappings, indexing_mappings, normalization_mappings, product_mappings, reduction_mappings,
    shape_mappings, attention_mappings, loss_mappings, quantization_mappings, recurrent_mappings,
    signal_mappings, linear_attention_mappings, packing_mappings, patch_mappings,
    preview_attention_mappings, microsoft_attention_mappings, microsoft_block_mappings,
    microsoft_fused_mappings, microsoft_quantization_mappings;

// Null for an operator that has no mapping.
const Mapping* find_mapping(const NodeView& node);

}  // namespace idaten::frontends::onnx
