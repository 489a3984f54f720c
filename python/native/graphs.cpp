// Building graphs, under idaten.Graph.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "api/graph_builder.h"
#include "api/operator_table.h"
#include "arrays.h"
#include "bindings.h"

namespace idaten::python {
namespace {

using api::GraphBuilder;
using Extents = std::vector<std::optional<size_t>>;

Shape to_shape(const Extents& extents) {
  Shape shape;
  for (const std::optional<size_t> extent : extents) {
    shape.push_back(extent.value_or(dynamic));
  }
  return shape;
}

std::optional<Extents> shape_of(const GraphBuilder& builder, api::Value value) {
  const Shape& shape = builder.info(value).type.shape;
  Extents extents;
  for (const size_t extent : shape) {
    extents.push_back(extent == dynamic ? std::nullopt : std::optional(extent));
  }
  return shape.is_ranked() ? std::optional(extents) : std::nullopt;
}

std::span<const std::byte> bytes_of(const Array& array) {
  return {static_cast<const std::byte*>(array.data()), array.bytes()};
}

api::Value add_constant(GraphBuilder& builder, nb::handle value, std::string_view numpy_type) {
  const DType dtype = dtype_of_numpy(numpy_type);
  const Array array = ArrayType(dtype).read(value, "constant");
  return builder.add_constant({dtype, array.shape()}, bytes_of(array));
}

std::vector<api::Value> add_node(GraphBuilder& builder, std::string_view op,
                                 const std::vector<api::Value>& inputs, const nb::dict& settings) {
  std::vector<api::Attribute> attributes;
  for (const auto& [name, value] : settings) {
    api::Attribute& attribute = attributes.emplace_back(nb::cast<std::string>(name));
    if (nb::isinstance<nb::str>(value)) {
      attribute.value = nb::cast<std::string>(value);
    } else if (nb::isinstance<GraphBuilder>(value)) {
      attribute.value =
          std::make_shared<const ir::Graph>(nb::cast<GraphBuilder&>(value).finished());
    } else {
      attribute.value = nb::cast<api::Attribute::Numbers>(value);
    }
  }
  return builder.add_node(op, inputs, attributes);
}

}  // namespace

void define_graphs(nb::module_& module) {
  nb::list names;
  for (const api::NamedOperator& op : api::named_operators()) {
    names.append(op.name);
  }
  module.attr("OPERATORS") = nb::tuple(names);

  module.def("index_type", [](std::string_view op, size_t input) -> std::optional<std::string> {
    const api::IndexInputs& indices = api::find_operator(op).indices;
    return input >= indices.first && input <= indices.last
               ? std::optional(numpy_type_name(indices.dtype))
               : std::nullopt;
  });

  nb::class_<GraphBuilder>(module, "GraphBuilder")
      .def(nb::init<>())
      .def("add_input",
           [](GraphBuilder& builder, const std::string& name, const Extents& shape,
              std::string_view numpy_type) {
             return builder.add_input(name, {dtype_of_numpy(numpy_type), to_shape(shape)});
           })
      .def("add_output", &GraphBuilder::add_output)
      .def("add_constant", add_constant)
      .def("add_weights",
           [](GraphBuilder& builder, std::string_view format, const Extents& shape,
              nb::handle data) {
             const Array array = ArrayType(DType::U8).read(data, "weights");
             return builder.add_weights(format, to_shape(shape), bytes_of(array));
           })
      .def("add_node", add_node)
      .def("shape", shape_of)
      .def("dtype", [](const GraphBuilder& builder, api::Value value) {
        return numpy_type_name(builder.info(value).type.dtype);
      });
}

}  // namespace idaten::python
