// What the mapping of one TFLite operator is given, and what it gives back.
#pragma once

#include <functional>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "frontends/builder.h"
#include "frontends/refusals.h"
#include "frontends/tflite/variables.h"
#include "frontends/tflite/view.h"

namespace idaten::frontends::tflite {

using List = std::vector<int64_t>;

// TFLite's images have their channels last, and the IR's have them on axis 1. A value keeps the
// form that it was made in until an operator needs the other, so no Transpose parts two layers.
enum class Form { Plain, ChannelsFirst };

// For each axis of a value in this form, the file's axis; and the other way round.
List order_of(Form form, int64_t rank);
int64_t axis_in(Form form, int64_t axis, int64_t rank);

// A tensor of the file, as the graph has it.
struct Operand {
  Value value;  // A constant has none until it is asked for.
  Form form = Form::Plain;
  const TensorView* tensor = nullptr;  // Says what the elements stand for.
  const SubgraphView* subgraph = nullptr;
  // A DEQUANTIZE of the tensor is meant. It is put off, so that codes are what is rearranged.
  bool is_decoded = false;
  Value imaginary;  // Of complex numbers, whose value is the real part.
};

// One for each output. Floats are quantised or cast as the output's tensor says, and integers
// are its elements. An operand that has a tensor is passed on as it is.
struct Results : std::vector<Operand> {
  Results() = default;
  Results(Value only, Form form = Form::Plain) : vector{{only, form}} {}
  Results(const Operand& only) : vector{only} {}
  Results(const Values& all, Form form = Form::Plain);
};

// The arguments of quantise and dequantise, for a value in plain form.
struct Scaling {
  Value scale;
  Value zero;
  int64_t axis = 0;
  size_t block = 0;
};

// Gives the values of operands in one graph, to which it adds each constant once.
class Reader {
 public:
  enum class Reading { Plain, Floats, PointwiseFilter };
  // Constants are read once, however many graphs they are added to.
  using Constants = std::map<std::pair<const TensorView*, Reading>, ir::ValueInfo>;

  Reader(Builder& into, const ModelBytes& source, Constants& constants)
      : builder(into), bytes(source), constants_(constants) {}

  // Axis i of the result is the file's axis order[i]; a longer order first adds axes in front, and
  // an empty one is plain. With `real`, codes and 16-bit floats become f32.
  Value read(const Operand& operand, const List& order, bool real);
  int64_t rank(const Operand& operand) const;
  Scaling scaling(const Operand& operand);
  // A mapping's result as this tensor.
  Operand store(Operand result, const TensorView& tensor, const SubgraphView& subgraph);

  Builder& builder;
  const ModelBytes& bytes;

 private:
  Value constant(const TensorView& tensor, bool real);
  Value constant(const TensorView& tensor, Reading reading);

  Constants& constants_;
  std::map<std::pair<const TensorView*, Reading>, Value> added_;
};

class Node {
 public:
  // Adds a subgraph's nodes to this node's builder or to another. Values in and out are plain.
  using Inliner = std::function<Values(int32_t subgraph, Builder&, const Values& arguments)>;

  size_t input_count() const { return operands.size(); }
  size_t output_count() const { return view.outputs.size(); }
  bool has(size_t input) const {
    return input < input_count() && operands[input].tensor != nullptr;
  }
  const Operand& operand(size_t input) const;
  const TensorView& tensor(size_t input) const { return *operand(input).tensor; }
  const TensorView& output_tensor() const;
  Form form(size_t input) const { return operand(input).form; }
  int64_t rank(size_t input) const { return reader.rank(operand(input)); }
  // Of an input, from one that may be negative.
  int64_t axis(size_t input, int64_t index) const;
  // An output that has a tensor, but perhaps no value: a handle, or complex numbers.
  Operand output(Value value = {}, Value imaginary = {}) const;
  // This node with the real or the imaginary part in place of its first input.
  Node with_part(bool imaginary) const;
  // Whether its elements are codes.
  bool is_coded(size_t input) const;

  // The elements as they are stored, for an operator that only moves them.
  Value raw(size_t input, Form wanted = Form::Plain) const;
  // The numbers that they stand for.
  Value real(size_t input, Form wanted = Form::Plain) const;
  Value real(size_t input, const List& order) const;
  // Likewise, for raw elements that have been moved.
  Value decode(size_t input, Value elements) const;
  // As i64, and as a vector of those.
  Value integers(size_t input) const;
  Value vector(size_t input) const;
  // Throw Unsupported unless it is known while the graph is built.
  List list(size_t input) const;
  int64_t integer(size_t input) const;

  // The form in which all inputs can be combined without being moved.
  Form common_form() const;
  // A real input that broadcasts against the others in that form.
  Value broadcast(size_t input) const;
  // With the fused activation.
  Value activated(Value x) const;

  const NodeView& view;
  const Options& options;
  const SubgraphView& subgraph;
  Builder& builder;
  Reader& reader;
  Variables& variables;
  std::vector<Operand> operands;
  Inliner inline_subgraph;
};

struct Mapping {
  std::string_view type;
  Results (*map)(const Node&);
};

// Each is defined by the file of that name in operators/.
extern const std::span<const Mapping> control_mappings, custom_mappings, elementwise_mappings,
    image_mappings, indexing_mappings, layer_mappings, reduction_mappings, shape_mappings,
    signal_mappings, state_mappings;

// Null for an operator that has no mapping.
const Mapping* find_mapping(const NodeView& node);

}  // namespace idaten::frontends::tflite
