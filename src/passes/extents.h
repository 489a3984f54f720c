// Names for dynamic extents, so that a pass can tell when two of them are certainly the same.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "ir/graph.h"

namespace idaten::passes {

// A number, or the serial number of a symbol that stands for one.
struct Extent {
  int64_t value = 0;
  bool is_symbol = false;

  bool operator==(const Extent&) const = default;
};

// Follows extents from the inputs through the operators, and through the vectors that ShapeOf
// starts. An extent that no rule explains gets a symbol of its own, which is always safe.
class Extents {
 public:
  using List = std::vector<Extent>;
  using Elements = std::vector<std::optional<Extent>>;

  explicit Extents(const ir::Graph& graph) : graph_(graph) { update(); }

  // Takes in what the graph has gained since.
  void update();

  // Empty for a value of unknown rank.
  const List& of(ir::ValueId value) const { return facts_[value].extents; }
  bool same_shape(ir::ValueId first, ir::ValueId second) const;
  // Of a short i64 vector or scalar; empty for any other value.
  const Elements& elements(ir::ValueId value) const { return facts_[value].elements; }

 private:
  struct Facts {
    List extents;
    Elements elements;
  };

  Extent new_symbol() { return {symbols_++, true}; }
  Extent broadcast(Extent first, Extent second);
  List broadcast(List first, const List& second);
  List product(const List& left, const List& right);
  List windowed(List x, const ir::Window& window);
  List reshaped(const ir::Node& node);
  List with_listed_axes(const ir::Node& node, const List& x);
  List given_extents(ir::ValueId vector);
  List derive_extents(const ir::Node& node);
  Elements derive_elements(const ir::Node& node) const;
  void record(ir::ValueId value, List extents, Elements elements);

  const ir::Graph& graph_;
  std::vector<Facts> facts_;
  size_t nodes_seen_ = 0;
  int64_t symbols_ = 0;
  std::map<std::pair<int64_t, int64_t>, Extent> broadcasts_;  // By the two symbols, in order.
  std::map<std::array<int64_t, 3>, Extent> windows_;          // By symbol, stride and growth.
};

}  // namespace idaten::passes
