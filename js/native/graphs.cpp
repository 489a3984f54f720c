// ONNX and TFLite models, for package/worker.js.
#include <emscripten/bind.h>

#include <optional>

#include "native/attempt.h"

namespace idaten::js {
namespace {

val describe(const idt_tensor_info& info) {
  val port = val::object();
  port.set("name", std::string(info.name));
  port.set("dtype", std::string(name_of(api::to_dtype(info.dtype))));
  port.set("shape", info.shape.rank == IDT_DYNAMIC ? val::null() : val::array());
  for (size_t axis = 0; info.shape.rank != IDT_DYNAMIC && axis < info.shape.rank; ++axis) {
    const size_t extent = info.shape.extents[axis];
    port["shape"].set(axis, extent == IDT_DYNAMIC ? val::null() : val(extent));
  }
  return port;
}

val describe(const std::vector<idt_tensor_info>& infos) {
  val ports = val::array();
  for (const idt_tensor_info& info : infos) {
    ports.call<void>("push", describe(info));
  }
  return ports;
}

class Graph {
 public:
  val load(const std::string& path, size_t threads) {
    return attempt([&] {
      const idt::Pool pool(threads);
      const idt::Program program(idt::Graph(path), &pool);
      execution_.emplace(program);
      outputs_ = program.outputs().size();
      val ports = val::object();
      ports.set("inputs", describe(program.inputs()));
      ports.set("outputs", describe(program.outputs()));
      return ports;
    });
  }

  // Takes and gives arrays of {shape, bytes}, in the order of the ports.
  val run(const val& inputs) {
    return attempt([&] {
      std::vector<idt::Shape> shapes;
      std::vector<std::vector<uint8_t>> buffers;
      for (const val& input : emscripten::vecFromJSArray<val>(inputs)) {
        shapes.push_back(emscripten::convertJSArrayToNumberVector<size_t>(input["shape"]));
        buffers.push_back(emscripten::convertJSArrayToNumberVector<uint8_t>(input["bytes"]));
      }
      idt::Execution& execution = execution_.value();
      execution.reshape(shapes);
      for (size_t index = 0; index < buffers.size(); ++index) {
        execution.bind_input(index, buffers[index]);
      }
      execution.invoke();
      val outputs = val::array();
      for (size_t index = 0; index < outputs_; ++index) {
        outputs.set(index, copy_of_output(execution, index));
      }
      return outputs;
    });
  }

 private:
  static val copy_of_output(const idt::Execution& execution, size_t index) {
    const void* data = nullptr;
    idt_tensor_info info;
    idt::check(idt_execution_output(execution.get(), index, &data, &info));
    const size_t bytes = api::to_shape(info.shape).elements() * size_of(api::to_dtype(info.dtype));
    const val view(emscripten::typed_memory_view(bytes, static_cast<const uint8_t*>(data)));
    val output = describe(info);
    output.set("bytes", view.call<val>("slice"));
    return output;
  }

  std::optional<idt::Execution> execution_;
  size_t outputs_ = 0;
};

EMSCRIPTEN_BINDINGS(graphs) {
  emscripten::class_<Graph>("Model")
      .constructor<>()
      .function("load", &Graph::load)
      .function("run", &Graph::run);
}

}  // namespace
}  // namespace idaten::js
