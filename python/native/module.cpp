// The extension module idaten._native. idaten/_native.pyi gives its types.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/unique_ptr.h>

#include "api/graph_builder.h"
#include "base/error.h"
#include "session.h"

namespace idaten::python {
namespace {

// The module keeps them alive.
struct Exceptions {
  nb::handle error;
  nb::handle unsupported;
  nb::handle context_overflow;
};

nb::handle add_exception(nb::module_& module, const char* name, nb::handle base,
                         const char* summary) {
  const std::string qualified = formatted("idaten.{}", name);
  nb::object type =
      nb::steal(PyErr_NewExceptionWithDoc(qualified.c_str(), summary, base.ptr(), nullptr));
  if (!type) {
    throw nb::python_error();
  }
  module.attr(name) = type;
  return type;
}

void add_exceptions(nb::module_& module) {
  static Exceptions types;
  types.error = add_exception(module, "Error", PyExc_RuntimeError,
                              "A model cannot be loaded, or cannot run on the given inputs.");
  types.unsupported = add_exception(module, "UnsupportedError", types.error,
                                    "A valid model needs something that is not implemented.");
  types.context_overflow = add_exception(module, "ContextOverflowError", types.error,
                                         "A prompt has more tokens than the context holds.");
  nb::register_exception_translator([](const std::exception_ptr& thrown, void* /*payload*/) {
    try {
      std::rethrow_exception(thrown);
    } catch (const Error& error) {
      const nb::handle type = error.code() == ErrorCode::Unsupported       ? types.unsupported
                              : error.code() == ErrorCode::ContextOverflow ? types.context_overflow
                                                                           : types.error;
      PyErr_SetObject(type.ptr(), to_python(error.what()).ptr());
    }
  });
}

// A tuple of name, type and shape for each.
nb::list describe(const std::vector<Port>& ports) {
  nb::list descriptions;
  for (const Port& port : ports) {
    nb::list shape;
    for (size_t axis = 0; axis < port.type.shape.rank(); ++axis) {
      if (port.type.shape[axis] != dynamic) {
        shape.append(port.type.shape[axis]);
      } else if (!port.axis_names[axis].empty()) {
        shape.append(to_python(port.axis_names[axis]));
      } else {
        shape.append(nb::none());
      }
    }
    descriptions.append(nb::make_tuple(port.key, onnx_type_name(port.type.dtype), shape));
  }
  return descriptions;
}

std::unique_ptr<Session> from_file(const std::filesystem::path& path, size_t threads,
                                   const CachePath& cache, bool native_f16) {
  return std::make_unique<Session>([&] { return frontends::load_model(path); }, threads, cache,
                                   native_f16);
}

std::unique_ptr<Session> from_bytes(const nb::bytes& model, size_t threads, const CachePath& cache,
                                    bool native_f16) {
  const auto bytes = std::make_shared<const std::string>(model.c_str(), model.size());
  return std::make_unique<Session>([&] { return frontends::load_model(bytes); }, threads, cache,
                                   native_f16);
}

std::unique_ptr<Session> from_graph(const api::GraphBuilder& builder, size_t threads,
                                    const CachePath& cache, bool native_f16) {
  // A copy, since another thread may go on building.
  frontends::Model model = {builder.finished()};
  model.input_dim_names.resize(model.graph.inputs().size());
  model.output_dim_names.resize(model.graph.outputs().size());
  model.declared_output_shapes.resize(model.graph.outputs().size(), Shape::unranked());
  return std::make_unique<Session>([&] { return std::move(model); }, threads, cache, native_f16);
}

void define(nb::module_& module) {
  // Sessions that daemon threads still hold at exit are no leak.
  nb::set_leak_warnings(false);
  module.attr("__version__") = IDATEN_VERSION;
  module.attr("MAX_THREADS") = platform::WorkerPool::max_workers;
  add_exceptions(module);
  define_graphs(module);
  define_language_models(module);
  define_embeddings(module);

  nb::class_<RunOptions>(module, "RunOptions", "Setting `terminate` stops the runs that use it.")
      .def(nb::init<>())
      .def_prop_rw("terminate", &RunOptions::terminate, &RunOptions::set_terminate)
      .def_rw("logid", &RunOptions::logid)
      .def_rw("log_severity_level", &RunOptions::log_severity_level)
      .def_rw("log_verbosity_level", &RunOptions::log_verbosity_level);

  const auto cache = nb::arg("weights_cache").none();
  const auto native_f16 = nb::arg("native_f16") = false;
  nb::class_<Session>(module, "Session")
      .def_static("from_file", from_file, nb::arg("path"), nb::arg("threads"), cache, native_f16)
      .def_static("from_bytes", from_bytes, nb::arg("model"), nb::arg("threads"), cache, native_f16)
      .def_static("from_graph", from_graph, nb::arg("graph"), nb::arg("threads"), cache, native_f16)
      .def_prop_ro("threads", &Session::threads)
      .def("release_memory", &Session::release_memory)
      .def("inputs", [](const Session& session) { return describe(session.inputs()); })
      .def("outputs", [](const Session& session) { return describe(session.outputs()); })
      .def("run", &Session::run, nb::arg("output_names"), nb::arg("feed"),
           nb::arg("options").none());
  define_tflite_models(module);
}

}  // namespace

std::shared_ptr<runtime::WeightsCache> open_cache(const CachePath& path) {
  // A forked child starts anew, since a thread of its parent may have been holding a cache's lock.
  static std::map<std::pair<pid_t, std::filesystem::path>, std::shared_ptr<runtime::WeightsCache>>
      caches;
  if (!path) {
    return nullptr;
  }
  const std::filesystem::path absolute = std::filesystem::absolute(*path).lexically_normal();
  auto& cache = caches[{getpid(), absolute}];
  return cache ? cache : cache = std::make_shared<runtime::WeightsCache>(absolute);
}

}  // namespace idaten::python

NB_MODULE(_native, module) {
  idaten::python::define(module);
}
