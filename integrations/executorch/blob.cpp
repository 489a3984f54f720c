#include "executorch/blob.h"

#include <nlohmann/json.hpp>
#include <zlib.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cstring>
#include <numeric>

#include "base/error.h"
#include "base/narrowing.h"

namespace idaten::integrations::executorch {
namespace {

using namespace frontends::aten;
using Json = nlohmann::json;

struct Header {
  char magic[8];
  uint32_t version;
  uint32_t checksum;
  uint64_t text_size;
};
static_assert(std::endian::native == std::endian::little);

void check(bool is_sound, std::string_view fault) {
  if (!is_sound) {
    fail(ErrorCode::InvalidFile, "the delegate's data is damaged: {}", fault);
  }
}

const Json::array_t& items(const Json& json) {
  return json.get_ref<const Json::array_t&>();
}

size_t read_size(const Json& json) {
  return checked_size(json.get_ref<const Json::number_unsigned_t&>());
}

Shape read_shape(const Json& json) {
  if (items(json).size() > Shape::max_rank) {
    return Shape::unranked();
  }
  Shape shape;
  for (const Json& extent : items(json)) {
    shape.push_back(extent.is_null() ? dynamic : read_size(extent));
  }
  return shape;
}

TensorView read_tensor(const Json& json, std::string_view constants) {
  TensorView tensor = {json.at("name"), json.at("type"), read_shape(json.at("shape"))};
  if (json.contains("offset")) {
    const size_t offset = read_size(json.at("offset"));
    const size_t size = read_size(json.at("size"));
    check(offset <= constants.size() && size <= constants.size() - offset,
          "a constant lies outside it");
    tensor.data = constants.substr(offset, size);
    tensor.bits = read_size(json.at("bits"));
  }
  return tensor;
}

size_t read_index(const Json& json, const GraphView& graph) {
  check(read_size(json) < graph.tensors.size(), "it refers to a tensor that it lacks");
  return read_size(json);
}

// JSON has no infinities, so a real is given as text.
Element read_element(const Json& json, const GraphView& graph) {
  if (json.is_null()) {
    return {};
  }
  if (json.is_number_integer()) {
    return json.get<int64_t>();
  }
  if (json.is_string()) {
    return json.get<std::string>();
  }
  if (json.contains("tensor")) {
    return Reference{read_index(json.at("tensor"), graph)};
  }
  const std::string text = json.at("real");
  double real = 0;
  check(std::from_chars(text.data(), text.data() + text.size(), real).ec == std::errc(),
        "a number is unreadable");
  return real;
}

NodeView read_node(const Json& json, const GraphView& graph) {
  NodeView node = {json.at("name"), json.at("type")};
  for (const Json& given : items(json.at("arguments"))) {
    Argument& argument = node.arguments.emplace_back(Argument{{}, given.is_array()});
    for (const Json& element : given.is_array() ? items(given) : std::span(&given, 1)) {
      argument.elements.push_back(read_element(element, graph));
    }
  }
  for (const Json& output : items(json.at("outputs"))) {
    node.outputs.push_back(output.is_null() ? std::nullopt
                                            : std::optional(read_index(output, graph)));
  }
  return node;
}

std::vector<Port> read_ports(const Json& json, const GraphView& graph) {
  std::vector<Port> ports;
  for (const Json& given : items(json)) {
    Port& port = ports.emplace_back(Port{read_index(given.at("tensor"), graph)});
    std::ranges::transform(items(given.at("order")), std::back_inserter(port.order), read_size);
    std::vector<size_t> axes(graph.tensors[port.tensor].shape.rank());
    std::iota(axes.begin(), axes.end(), 0);
    check(port.order.empty() || std::ranges::is_permutation(port.order, axes),
          "a dim order does not fit its tensor");
  }
  return ports;
}

Blob read_blob(const Json& json, std::string_view constants) {
  Blob blob;
  GraphView& graph = blob.graph;
  graph.bytes.all = constants;
  for (const Json& tensor : items(json.at("tensors"))) {
    graph.tensors.push_back(read_tensor(tensor, constants));
  }
  for (const Json& node : items(json.at("nodes"))) {
    graph.nodes.push_back(read_node(node, graph));
    blob.hints.push_back({node.value("required", false), node.value("constant", false)});
  }
  graph.inputs = read_ports(json.at("inputs"), graph);
  graph.outputs = read_ports(json.at("outputs"), graph);
  if (json.contains("withheld")) {
    for (const Json& constant : items(json.at("withheld"))) {
      blob.withheld.push_back(
          {read_index(constant.at("tensor"), graph), read_size(constant.at("size"))});
    }
  }
  if (json.contains("options")) {
    for (const Json& option : items(json.at("options"))) {
      blob.options.emplace_back(option.at(0), option.at(1));
    }
  }
  return blob;
}

}  // namespace

Blob parse_blob(std::string_view bytes) {
  Header header{};
  check(bytes.size() >= sizeof header && bytes.starts_with("IDATENET"), "it has no header");
  std::memcpy(&header, bytes.data(), sizeof header);
  if (header.version != blob_version) {
    fail(ErrorCode::Unsupported,
         "the program has version {} of Idaten's format, and this backend reads version {}; "
         "upgrade executorch-idaten, or export the program again",
         header.version, blob_version);
  }
  const std::string_view covered = bytes.substr(offsetof(Header, text_size));
  check(
      crc32_z(0, reinterpret_cast<const Bytef*>(covered.data()), covered.size()) == header.checksum,
      "its checksum is wrong");
  bytes.remove_prefix(sizeof header);
  check(header.text_size <= bytes.size(), "it ends too soon");
  try {
    return read_blob(Json::parse(bytes.substr(0, header.text_size)),
                     bytes.substr(header.text_size));
  } catch (const Json::exception& error) {
    fail(ErrorCode::InvalidFile, "the delegate's data is damaged: {:.200}", error.what());
  }
}

}  // namespace idaten::integrations::executorch
