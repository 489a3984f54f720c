// A TFLite model between its loading and its compiling, under idaten.Interpreter.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "base/error.h"
#include "session.h"

namespace idaten::python {
namespace {

using frontends::Model;
using ShapeLists = std::vector<std::vector<size_t>>;

std::vector<Shape> to_shapes(const ShapeLists& lists) {
  std::vector<Shape> shapes;
  for (const std::vector<size_t>& extents : lists) {
    Shape& shape = shapes.emplace_back();
    for (const size_t extent : extents) {
      shape.push_back(extent);
    }
  }
  return shapes;
}

// The source is a path or a model's bytes.
Model load_tflite(nb::handle source, const std::string& part, const ShapeLists& input_shapes) {
  const frontends::LoadOptions options = {part, to_shapes(input_shapes), true};
  const auto load_from = [&](const auto& origin) {
    const ReleasedGil released;
    Model model = frontends::load_model(origin, options);
    if (!model.is_tflite) {
      fail(ErrorCode::InvalidArgument, "this is an ONNX model; InferenceSession runs those");
    }
    return model;
  };
  if (nb::isinstance<nb::bytes>(source)) {
    const auto bytes = nb::borrow<nb::bytes>(source);
    return load_from(std::make_shared<const std::string>(bytes.c_str(), bytes.size()));
  }
  return load_from(nb::cast<std::filesystem::path>(source));
}

std::vector<int64_t> extents_of(const Shape& shape) {
  std::vector<int64_t> extents;
  for (const size_t extent : shape) {
    extents.push_back(extent == dynamic ? -1 : static_cast<int64_t>(extent));
  }
  return extents;
}

nb::list describe_tensors(const std::vector<frontends::TensorDetails>& tensors) {
  nb::list descriptions;
  for (const frontends::TensorDetails& tensor : tensors) {
    descriptions.append(nb::make_tuple(tensor.index, to_python(tensor.name),
                                       numpy_type_name(tensor.dtype), extents_of(tensor.shape),
                                       extents_of(tensor.shape_signature), tensor.scales,
                                       tensor.zero_points, tensor.quantised_axis));
  }
  return descriptions;
}

nb::dict describe_ports(const frontends::Signature::Ports& ports) {
  nb::dict indices;
  for (const auto& [name, index] : ports) {
    indices[to_python(name)] = index;
  }
  return indices;
}

nb::dict describe_signatures(const Model& model) {
  nb::dict signatures;
  for (const frontends::Signature& signature : model.signatures) {
    signatures[to_python(signature.key)] = nb::make_tuple(
        signature.subgraph, describe_ports(signature.inputs), describe_ports(signature.outputs));
  }
  return signatures;
}

nb::dict describe_state(const Model& model) {
  nb::dict state;
  size_t input = model.input_details.size();
  for (const ir::Literal& initial : model.initial_state) {
    const Array array = ArrayType(initial.type.dtype).allocate(initial.type.shape);
    std::ranges::copy(initial.bytes, static_cast<std::byte*>(array.data()));
    state[to_python(model.graph.value(model.graph.inputs()[input++]).name)] = array.object();
  }
  return state;
}

std::unique_ptr<Session> compile(const Model& model, size_t threads, const CachePath& cache,
                                 bool native_f16) {
  return std::make_unique<Session>([&] { return model; }, threads, cache, native_f16);
}

// None for a shape that depends on data.
nb::list plan(Session& session, const ShapeLists& input_shapes) {
  nb::list shapes;
  for (const Shape& shape : session.plan(to_shapes(input_shapes))) {
    shapes.append(shape.is_ranked() ? nb::cast(extents_of(shape)) : nb::none());
  }
  return shapes;
}

// A session with arrays that stay the same from run to run, which saves checking them.
class BoundSession {
 public:
  // There may be arrays for only the first outputs.
  BoundSession(Session& session, const nb::dict& feed, const nb::list& outputs)
      : session_(session), call_(session.prepare(nb::list(), feed)) {
    for (size_t index = 0; index < std::min(outputs.size(), call_.outputs.size()); ++index) {
      const Port& port = session.outputs()[index];
      call_.outputs[index] = port.arrays.read(outputs[index], port.name);
    }
  }
  BoundSession(const BoundSession&) = delete;
  BoundSession& operator=(const BoundSession&) = delete;

  // False if the value needs converting, or does not suit the input.
  bool write(size_t input, nb::handle value) const {
    return session_.inputs().at(input).arrays.copy_if_alike(value, call_.inputs[input]);
  }

  // None, unless an output needed a new array.
  nb::object run() {
    return session_.perform(call_, nullptr) ? nb::object(call_.results()) : nb::none();
  }

 private:
  Session& session_;
  Call call_;
};

}  // namespace

void define_tflite_models(nb::module_& module) {
  module.def("plan", plan);
  nb::class_<BoundSession>(module, "BoundSession")
      .def(nb::init<Session&, const nb::dict&, const nb::list&>(), nb::keep_alive<1, 2>())
      .def("write", &BoundSession::write, nb::arg("input"), nb::arg("value").none())
      .def("run", &BoundSession::run);
  nb::class_<Model>(module, "TfliteModel")
      .def_static("load", load_tflite)
      .def("inputs", [](const Model& model) { return describe_tensors(model.input_details); })
      .def("outputs", [](const Model& model) { return describe_tensors(model.output_details); })
      .def("signatures", describe_signatures)
      .def("initial_state", describe_state)
      .def("compile", compile, nb::arg("threads"), nb::arg("weights_cache").none(),
           nb::arg("native_f16"));
}

}  // namespace idaten::python
