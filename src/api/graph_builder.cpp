#include "api/graph_builder.h"

#include <algorithm>
#include <atomic>
#include <ranges>

#include "api/operator_table.h"
#include "base/error.h"
#include "base/letter_case.h"
#include "ir/overflow.h"
#include "ir/schema.h"
#include "reference/control_flow.h"

namespace idaten::api {
namespace {

constexpr int place_bits = 32;

uint32_t next_serial() {
  static std::atomic<uint32_t> last = 0;
  return ++last;
}

void check_fixed(const ir::TensorType& type) {
  if (!type.shape.is_fixed()) {
    fail(ErrorCode::InvalidArgument, "a constant needs a fixed shape, not {}",
         type.shape.to_string());
  }
  ir::check_extents(type);
}

template <typename Names>
void check_unused(const Names& names, const std::string& name, std::string_view kind) {
  if (std::ranges::count(names, name) != 0) {
    fail(ErrorCode::InvalidArgument, "the graph has an {} named {} already", kind, name);
  }
}

size_t nesting_of(const ir::Operator& op) {
  size_t depth = 0;
  for (const ir::Graph* subgraph : reference::subgraphs_of(op)) {
    depth = std::max<size_t>(depth, 1);
    for (const ir::Node& node : subgraph->nodes()) {
      depth = std::max(depth, 1 + nesting_of(node.op));
    }
  }
  return depth;
}

// The type of the constant that an attribute makes for this input, if one may.
std::optional<DType> list_type(const ir::Operator& op, size_t input, DType first) {
  if (std::holds_alternative<ir::Pad>(op) && input == ir::Pad::Value) {
    return first;
  }
  if (const auto* quantise = std::get_if<ir::Quantise>(&op);
      input != 0 && (quantise != nullptr || std::holds_alternative<ir::Dequantise>(op))) {
    const DType codes = quantise != nullptr ? quantise->dtype : first;
    return input == ir::Scaled::Scale ? DType::F32 : codes;
  }
  if (ir::schema_of(op).input(input).role != ir::Role::Shape || input == 0 ||
      std::holds_alternative<ir::Range>(op)) {
    return std::nullopt;
  }
  const bool is_real = std::holds_alternative<ir::Resize>(op) && input != ir::Resize::Sizes;
  return is_real ? DType::F32 : DType::I64;
}

ir::Literal read_list(Attributes& attributes, std::string_view name, DType dtype) {
  if (is_integer(dtype)) {
    attributes.integers(name);  // Throws for a fraction.
  }
  const std::vector<double> numbers = attributes.numbers(name);
  ir::Literal list(ir::TensorType{dtype, {numbers.size()}});
  for (size_t index = 0; index < numbers.size(); ++index) {
    list.view().set(index, numbers[index]);
    // An i64 saturates, so that an end may be infinite.
    if (is_integer(dtype) && dtype != DType::I64 &&
        list.view().get<double>(index) != numbers[index]) {
      fail(ErrorCode::InvalidArgument, "{} must fit {}, but is {}", name, name_of(dtype),
           numbers[index]);
    }
  }
  return list;
}

void add_lists(ir::Graph& graph, const ir::Operator& op, Attributes& attributes,
               std::vector<ir::ValueId>& inputs) {
  if (inputs.empty() || inputs.front() == ir::absent) {
    return;
  }
  const std::vector<ir::InputSchema>& schema = ir::schema_of(op).inputs;
  for (size_t input = 0; input < schema.size(); ++input) {
    const std::string_view name = schema[input].name;
    const auto dtype = list_type(op, input, graph.value(inputs.front()).type.dtype);
    if (!dtype || !attributes.has(name)) {
      continue;
    }
    inputs.resize(std::max(inputs.size(), input + 1), ir::absent);
    if (inputs[input] != ir::absent) {
      fail(ErrorCode::InvalidArgument, "{} is both an input and an attribute", name);
    }
    inputs[input] = graph.add_constant({}, read_list(attributes, name, *dtype));
  }
}

}  // namespace

GraphBuilder::GraphBuilder(ir::Graph graph) : graph_(std::move(graph)), serial_(next_serial()) {}

Value GraphBuilder::publish(ir::ValueId id) {
  published_.push_back(id);
  return Value{serial_} << place_bits | published_.size();
}

ir::ValueId GraphBuilder::id_of(Value value) const {
  const auto place = static_cast<uint32_t>(value);
  if (value >> place_bits != serial_ || place == 0 || place > published_.size()) {
    fail(ErrorCode::InvalidArgument, "{:#x} is not a value of this graph", value);
  }
  return published_[place - 1];
}

Value GraphBuilder::add_input(std::string name, const ir::TensorType& type) {
  name = name.empty() ? formatted("input{}", graph_.inputs().size()) : name;
  const auto name_of = [&](ir::ValueId id) -> const std::string& { return graph_.value(id).name; };
  check_unused(std::views::transform(graph_.inputs(), name_of), name, "input");
  // An input would stay even if nobody learnt of it, so its place is made first.
  const Value value = publish(ir::absent);
  try {
    published_.back() = graph_.add_input(std::move(name), type);
  } catch (...) {
    published_.pop_back();
    throw;
  }
  return value;
}

void GraphBuilder::add_output(std::string name, Value value) {
  name = name.empty() ? formatted("output{}", graph_.outputs().size()) : name;
  check_unused(graph_.output_names(), name, "output");
  graph_.add_output(id_of(value), std::move(name));
}

Value GraphBuilder::add_constant(const ir::TensorType& type, std::span<const std::byte> data) {
  check_fixed(type);
  if (data.size() != type.bytes()) {
    fail(ErrorCode::InvalidArgument, "a constant of {} {} takes {} bytes, not {}",
         name_of(type.dtype), type.shape.to_string(), type.bytes(), data.size());
  }
  if (type.dtype == DType::Bool &&
      std::ranges::any_of(data, [](std::byte value) { return value > std::byte{1}; })) {
    fail(ErrorCode::InvalidArgument, "a bool must be 0 or 1");
  }
  return publish(graph_.add_constant({}, ir::Literal(ir::TensorView::of(type, data.data()))));
}

Value GraphBuilder::add_weights(std::string_view format, const Shape& shape,
                                std::span<const std::byte> data) {
  check_fixed({DType::F32, shape});
  const auto found = std::ranges::find_if(quant::formats, [&](const quant::FormatInfo& info) {
    return equal_ignoring_case(info.name, format);
  });
  if (found == quant::formats.end()) {
    fail(ErrorCode::InvalidArgument, "\"{}\" is not a format of GGUF, as F16 and Q4_0 are", format);
  }
  const size_t bytes = quant::StoredTensor{found->format, shape}.bytes();
  if (data.size() != bytes) {
    fail(ErrorCode::InvalidArgument,
         "{} weights of shape {} take {} bytes, in blocks of {}, not {}", found->name,
         shape.to_string(), bytes, found->block_elements, data.size());
  }
  return publish(
      graph_.add_constant({}, quant::from_bytes(found->format, shape, {data.begin(), data.end()})));
}

std::vector<Value> GraphBuilder::add_node(std::string_view op, std::span<const Value> inputs,
                                          std::span<const Attribute> attributes) {
  const NamedOperator& named = find_operator(op);
  return with_subject(op, [&] {
    std::vector<ir::ValueId> ids;
    std::vector<const ir::TensorType*> types;
    for (const Value input : inputs) {
      ids.push_back(input == no_value ? ir::absent : id_of(input));
      types.push_back(input == no_value ? nullptr : &info(input).type);
    }
    Attributes reader(attributes);
    if (named.compose != nullptr) {
      return std::vector{publish(named.compose(graph_, ids, reader))};
    }
    const ir::Operator made = named.make(reader, types);
    if (nesting_of(made) > max_nesting) {
      fail(ErrorCode::Unsupported, "graphs are nested more than {} deep", max_nesting);
    }
    add_lists(graph_, made, reader, ids);
    std::string name = reader.text("name");
    reader.check_all_read();
    std::vector<Value> results;
    for (const ir::ValueId id : graph_.add_node(made, std::move(ids), std::move(name)).outputs) {
      results.push_back(publish(id));
    }
    return results;
  });
}

const ir::Graph& GraphBuilder::finished() const {
  if (graph_.outputs().empty()) {
    fail(ErrorCode::InvalidArgument, "the graph has no outputs; add one first");
  }
  return graph_;
}

}  // namespace idaten::api
