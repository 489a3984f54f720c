// The C interface to graphs, and to the programs that they compile to.
#include <algorithm>

#include "api/c/boundary.h"
#include "api/c/handles.h"
#include "frontends/model.h"
#ifndef IDATEN_CORE_ONLY
#include "containers/hub.h"
#endif

using namespace idaten;
using namespace idaten::api;

namespace {

std::filesystem::path locate(std::string_view name) {
#ifdef IDATEN_CORE_ONLY
  return path_of(name);
#else
  return containers::resolve_model(name, {});
#endif
}

Attribute read_attribute(const idt_attribute& given) {
  std::string name(required_text(given.name, "an attribute's name"));
  if (given.count > IDT_MAX_NUMBERS) {
    fail(ErrorCode::InvalidArgument, "the attribute {} has {} numbers; the most is {}", name,
         given.count, IDT_MAX_NUMBERS);
  }
  const std::array kinds = {given.count != 0, given.text != nullptr, given.graph != nullptr};
  if (std::ranges::count(kinds, true) > 1 || (given.count == 0 && given.numbers[0] != 0)) {
    fail(ErrorCode::InvalidArgument,
         "the attribute {} must be numbers with their count, or text, or a graph", name);
  }
  Attribute attribute = {std::move(name)};
  if (given.text != nullptr) {
    attribute.value = std::string(given.text);
  } else if (given.graph != nullptr) {
    attribute.value = std::make_shared<const ir::Graph>(Turn(given.graph)->builder.finished());
  } else {
    attribute.value = Attribute::Numbers(given.numbers, given.numbers + given.count);
  }
  return attribute;
}

idt_status list(const idt_program* program, std::vector<idt_tensor_info> idt_program::* ports,
                const idt_tensor_info** first, size_t* count) {
  return guard([&] {
    const std::vector<idt_tensor_info>& infos = required(program, "program").*ports;
    required(first, "the array's address") = infos.data();
    required(count, "count") = infos.size();
  });
}

}  // namespace

idt_status idt_graph_create(idt_graph** graph) {
  return create(graph, [] { return idt_graph{GraphBuilder()}; });
}

idt_status idt_graph_load(const char* path, idt_graph** graph) {
  return create(graph, [&] {
    return idt_graph{
        GraphBuilder(frontends::load_model(locate(required_text(path, "path"))).graph)};
  });
}

idt_status idt_graph_load_bytes(const void* data, size_t bytes, idt_graph** graph) {
  return create(graph, [&] {
    const std::span model = array_of(static_cast<const char*>(data), bytes, "data");
    const auto copy = std::make_shared<const std::string>(model.begin(), model.end());
    return idt_graph{GraphBuilder(frontends::load_model(copy).graph)};
  });
}

void idt_graph_release(idt_graph* graph) {
  delete graph;
}

idt_status idt_graph_add_input(idt_graph* graph, const char* name, idt_dtype dtype,
                               const idt_shape* shape, idt_value* value) {
  return guard([&] {
    idt_value& result = required(value, "value");
    result = Turn(graph)->builder.add_input(optional_text(name),
                                            {to_dtype(dtype), to_shape(required(shape, "shape"))});
  });
}

idt_status idt_graph_add_output(idt_graph* graph, const char* name, idt_value value) {
  return guard([&] { Turn(graph)->builder.add_output(optional_text(name), value); });
}

idt_status idt_graph_add_constant(idt_graph* graph, idt_dtype dtype, const idt_shape* shape,
                                  const void* data, size_t bytes, idt_value* value) {
  return guard([&] {
    required(value, "value") = Turn(graph)->builder.add_constant(
        {to_dtype(dtype), to_shape(required(shape, "shape"))}, bytes_of(data, bytes));
  });
}

idt_status idt_graph_add_weights(idt_graph* graph, const char* format, const idt_shape* shape,
                                 const void* data, size_t bytes, idt_value* value) {
  return guard([&] {
    required(value, "value") = Turn(graph)->builder.add_weights(
        required_text(format, "format"), to_shape(required(shape, "shape")), bytes_of(data, bytes));
  });
}

idt_status idt_graph_add_node(idt_graph* graph, const char* op, const idt_value* inputs,
                              size_t input_count, const idt_attribute* attributes,
                              size_t attribute_count, idt_value* outputs, size_t output_count) {
  return guard([&] {
    const std::span wanted = array_of(outputs, output_count, "outputs");
    std::vector<Attribute> settings;
    for (const idt_attribute& attribute : array_of(attributes, attribute_count, "attributes")) {
      settings.push_back(read_attribute(attribute));
    }
    const std::vector<Value> results = Turn(graph)->builder.add_node(
        required_text(op, "op"), array_of(inputs, input_count, "inputs"), settings);
    if (wanted.size() > results.size()) {
      fail(ErrorCode::InvalidArgument, "{} has {} results, not {}", op, results.size(),
           wanted.size());
    }
    std::copy_n(results.begin(), wanted.size(), wanted.begin());
  });
}

idt_status idt_graph_value_info(const idt_graph* graph, idt_value value, idt_tensor_info* info) {
  return guard([&] {
    const Turn turn(graph);
    const ir::ValueInfo& found = turn->builder.info(value);
    required(info, "info") = describe(found.name, found.type);
  });
}

idt_status idt_program_create(const idt_graph* graph, const idt_program_options* options,
                              idt_program** program) {
  return create(program, [&] {
    const idt_program_options settings = read_options(options);
    const Turn turn(graph);
    idt_program made = {settings.pool != nullptr ? settings.pool->workers : graph_pool(0)};
    made.compiled = std::make_shared<const runtime::Program>(
        turn->builder.finished(), *for_one_caller(made.pool), lowering::default_isa(),
        cache_of(settings.weights_cache), runtime::Program::Weights::Packed,
        settings.native_f16 ? runtime::Arithmetic::NativeF16 : runtime::Arithmetic::F32);
    const ir::Graph& compiled = made.compiled->graph();
    for (const ir::ValueId id : compiled.inputs()) {
      made.inputs.push_back(describe(compiled.value(id).name, compiled.value(id).type));
    }
    for (const ir::ValueId id : compiled.outputs()) {
      made.outputs.push_back(
          describe(compiled.output_names()[made.outputs.size()], compiled.value(id).type));
    }
    return made;
  });
}

idt_status idt_program_inputs(const idt_program* program, const idt_tensor_info** inputs,
                              size_t* count) {
  return list(program, &idt_program::inputs, inputs, count);
}

idt_status idt_program_outputs(const idt_program* program, const idt_tensor_info** outputs,
                               size_t* count) {
  return list(program, &idt_program::outputs, outputs, count);
}

void idt_program_release(idt_program* program) {
  delete program;
}
