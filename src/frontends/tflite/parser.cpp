#include "frontends/tflite/parser.h"

#include <utility>

#include "frontends/tflite/builtin_options.h"
#include "frontends/tflite/table.h"

namespace idaten::frontends::tflite {
namespace {

template <typename Integer>
size_t checked_index(Integer index, size_t count, std::string_view kind) {
  if (std::cmp_less(index, 0) || std::cmp_greater_equal(index, count)) {
    fail(ErrorCode::InvalidFile, "it refers to {} {}, but there are {}", kind, index, count);
  }
  return static_cast<size_t>(index);
}

std::vector<int32_t> tensor_indices(std::vector<int32_t> indices, size_t count,
                                    bool may_be_omitted = false) {
  for (const int32_t index : indices) {
    if (index != omitted || !may_be_omitted) {
      checked_index(index, count, "tensor");
    }
  }
  return indices;
}

Quantisation parse_quantisation(const Table& table, size_t tensors) {
  enum { Scales = 2, Zeros, DetailsKind, Details, Axis };
  constexpr uint8_t blockwise = 2;
  Quantisation result = {table.numbers<float>(Scales), table.numbers<int64_t>(Zeros),
                         table.number<int32_t>(Axis)};
  const auto kind = table.number<uint8_t>(DetailsKind);
  if (kind == blockwise) {
    result.block_scales = result.block_zeros = 0;
    read_fields(table.table(Details), result.block_scales, result.block_zeros, result.block);
    tensor_indices({result.block_scales, result.block_zeros}, tensors, true);
  }
  result.is_of_unknown_kind = kind != 0 && (result.block <= 0 || result.block_scales == omitted);
  return result;
}

// Of a union of vectors, whose kind is in the field before it.
std::vector<int32_t> parse_sparse_indices(const Table& table, int field) {
  enum { Words = 1, Halves };
  const auto widened = [](const auto& narrow) {
    return std::vector<int32_t>(narrow.begin(), narrow.end());
  };
  const Table vector = table.table(field);
  const auto kind = table.number<uint8_t>(field - 1);
  return kind == Words    ? vector.numbers<int32_t>(0)
         : kind == Halves ? widened(vector.numbers<uint16_t>(0))
                          : widened(vector.numbers<uint8_t>(0));
}

Sparsity parse_sparsity(const Table& table) {
  enum { TraversalOrder, BlockMap, Levels };
  enum { Format, DenseSize, Segments = 3, Indices = 5 };
  Sparsity result = {{}, table.numbers<int32_t>(TraversalOrder), table.numbers<int32_t>(BlockMap)};
  for (const Table& level : table.tables(Levels)) {
    result.levels.push_back({level.number<int8_t>(Format) == 0, level.number<int32_t>(DenseSize),
                             parse_sparse_indices(level, Segments),
                             parse_sparse_indices(level, Indices)});
  }
  return result;
}

Signature::Ports parse_ports(const std::vector<Table>& tables, const std::vector<int32_t>& known) {
  enum { Name, Tensor };
  std::vector<int32_t> sorted = known;
  std::ranges::sort(sorted);
  Signature::Ports ports;
  for (const Table& table : tables) {
    const auto tensor = table.number<int32_t>(Tensor);
    if (!std::ranges::binary_search(sorted, tensor)) {
      fail(ErrorCode::InvalidFile, "its subgraph neither takes nor gives tensor {}", tensor);
    }
    ports.emplace_back(table.text(Name), tensor);
  }
  return ports;
}

class Parser {
 public:
  explicit Parser(std::string_view content) : content_(content), buffer_(content) {}

  void parse(ModelView& model) {
    enum { Version, Codes, Subgraphs, Buffers = 4, Signatures = 7 };
    const Table root = Table::root(buffer_);
    if (const auto version = root.number<uint32_t>(Version); version != 3) {
      fail(ErrorCode::Unsupported, "its schema has version {}, not 3", version);
    }
    codes_ = root.tables(Codes);
    buffers_ = root.tables(Buffers);
    for (const Table& table : root.tables(Subgraphs)) {
      model.subgraphs.push_back(parse_subgraph(table));
    }
    if (model.subgraphs.empty()) {
      fail(ErrorCode::InvalidFile, "it has no subgraph");
    }
    for (const Table& table : root.tables(Signatures)) {
      model.signatures.push_back(parse_signature(table, model.subgraphs));
    }
  }

 private:
  // A vector of bytes, unless the next two fields place them after the flatbuffer. An offset of 1
  // is a writer's placeholder.
  std::string_view bytes_of(const Table& table, int vector_field, int offset_field) const {
    const auto offset = table.number<uint64_t>(offset_field);
    const auto size = table.number<uint64_t>(offset_field + 1);
    if (offset <= 1) {
      return table.bytes(vector_field);
    }
    if (offset > content_.size() || size > content_.size() - offset) {
      fail(ErrorCode::InvalidFile,
           "it has {} bytes from byte {} on, but the model has {}; the download is probably "
           "incomplete",
           size, offset, content_.size());
    }
    return content_.substr(offset, size);
  }

  SubgraphView parse_subgraph(const Table& table) {
    enum { Tensors, Inputs, Outputs, Operators };
    const std::vector<Table> tensors = table.tables(Tensors);
    SubgraphView graph;
    for (const Table& tensor : tensors) {
      graph.tensors.push_back(parse_tensor(tensor, graph.tensors.size(), tensors.size()));
    }
    graph.inputs = tensor_indices(table.numbers<int32_t>(Inputs), tensors.size());
    graph.outputs = tensor_indices(table.numbers<int32_t>(Outputs), tensors.size());
    for (const Table& node : table.tables(Operators)) {
      graph.nodes.push_back(with_subject(formatted("node {}", graph.nodes.size()),
                                         [&] { return parse_node(node, tensors.size()); }));
    }
    return graph;
  }

  TensorView parse_tensor(const Table& table, size_t index, size_t tensors) const {
    enum { Extents, Type, Buffer, Name, Quantised, IsVariable, Sparse, Varying, External = 10 };
    enum { Data, Offset };
    TensorView tensor = {table.text(Name), &element_type(table.number<int8_t>(Type))};
    tensor.name = tensor.name.empty() ? formatted("tensor_{}", index) : tensor.name;
    with_subject(formatted("tensor '{}'", tensor.name), [&] {
      tensor.shape = table.numbers<int32_t>(Extents);
      tensor.shape_signature = table.numbers<int32_t>(Varying);
      tensor.quantisation = parse_quantisation(table.table(Quantised), tensors);
      tensor.sparsity = parse_sparsity(table.table(Sparse));
      tensor.is_variable = table.number<bool>(IsVariable);
      tensor.is_external = table.number<uint32_t>(External) != 0;
      if (const auto buffer = table.number<uint32_t>(Buffer); buffer != 0) {
        tensor.data =
            bytes_of(buffers_[checked_index(buffer, buffers_.size(), "buffer")], Data, Offset);
      }
    });
    return tensor;
  }

  NodeView parse_node(const Table& table, size_t tensors) const {
    enum { Code, Inputs, Outputs, Kind, Builtin, Custom, CustomOffset = 9, Kind2 = 11, Builtin2 };
    enum { ShortNumber, CustomName, Version, Number };
    constexpr uint8_t composite = 21;
    const Table& code =
        codes_[checked_index(table.number<uint32_t>(Code), codes_.size(), "operator code")];
    // The older field has only 7 bits, and older files have only that.
    NodeView node = {builtin_name(
        std::max<int32_t>(code.number<int8_t>(ShortNumber), code.number<int32_t>(Number)))};
    node.is_custom = node.type == "CUSTOM";
    node.type = node.is_custom ? code.bytes(CustomName) : node.type;
    node.version = code.number<int32_t>(Version, 1);
    node.inputs = tensor_indices(table.numbers<int32_t>(Inputs), tensors, true);
    node.outputs = tensor_indices(table.numbers<int32_t>(Outputs), tensors);
    node.custom_options = bytes_of(table, Custom, CustomOffset);
    read_builtin_options(table.number<uint8_t>(Kind), table.table(Builtin), node.options);
    if (table.number<uint8_t>(Kind2) == composite) {
      read_fields(table.table(Builtin2), Skip(), node.options.first_subgraph);
    }
    return node;
  }

  Signature parse_signature(const Table& table, const std::vector<SubgraphView>& subgraphs) {
    enum { Inputs, Outputs, Key, Subgraph = 4 };
    Signature signature = {table.text(Key)};
    with_subject(formatted("signature '{}'", signature.key), [&] {
      signature.subgraph =
          checked_index(table.number<uint32_t>(Subgraph), subgraphs.size(), "subgraph");
      const SubgraphView& graph = subgraphs[signature.subgraph];
      buffer_.count_copy((graph.inputs.size() + graph.outputs.size()) * sizeof(int32_t));
      signature.inputs = parse_ports(table.tables(Inputs), graph.inputs);
      signature.outputs = parse_ports(table.tables(Outputs), graph.outputs);
    });
    return signature;
  }

  std::string_view content_;
  FlatBuffer buffer_;
  std::vector<Table> codes_;
  std::vector<Table> buffers_;
};

}  // namespace

bool is_model(std::string_view bytes) {
  return bytes.size() >= 8 && bytes.substr(4, 4) == "TFL3";
}

ModelView parse_model(const ModelBytes& bytes, std::string_view content) {
  if (!is_model(content)) {
    fail(ErrorCode::InvalidFile, "this is not a TFLite model, which has \"TFL3\" at byte 4");
  }
  ModelView model = {bytes};
  Parser(content).parse(model);
  return model;
}

}  // namespace idaten::frontends::tflite
