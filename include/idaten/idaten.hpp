// Idaten for C++17: owning handles, exceptions, and graphs written as expressions. The rules of
// idaten.h on ownership and threads apply. Everything here is inline, so only the C ABI is crossed.
#pragma once

#include <algorithm>
#include <exception>
#include <functional>
#include <memory>
#include <numeric>
#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "idaten.h"

namespace idt {

class Error : public std::runtime_error {
 public:
  Error(idt_status status, const char* message) : std::runtime_error(message), status_(status) {}
  idt_status status() const { return status_; }

 private:
  idt_status status_;
};

inline void check(idt_status status) {
  if (status != IDT_OK) {
    throw Error(status, idt_last_error());
  }
}

using Shape = std::vector<size_t>;
inline constexpr size_t dynamic = IDT_DYNAMIC;

namespace detail {

template <typename Object, void (*Release)(Object*)>
class Handle {
 public:
  // For what only the C interface offers.
  Object* get() const { return object_.get(); }

 protected:
  template <typename Create, typename... Arguments>
  explicit Handle(Create create, Arguments... arguments) {
    Object* object = nullptr;
    check(create(arguments..., &object));
    object_.reset(object);
  }

 private:
  std::unique_ptr<Object, void (*)(Object*)> object_{nullptr, Release};
};

// The address of a temporary, for one call.
template <typename T>
const T* address_of(const T& value) {
  return &value;
}

inline idt_shape to_c(const Shape& shape) {
  idt_shape result = {shape.size(), {}};
  std::copy_n(shape.begin(), std::min<size_t>(shape.size(), IDT_MAX_RANK), result.extents);
  return result;
}

inline Shape from_c(const idt_shape& shape) {
  if (shape.rank == IDT_DYNAMIC) {
    throw Error(IDT_INVALID_ARGUMENT, "the shape is not known yet");
  }
  return {shape.extents, shape.extents + shape.rank};
}

template <typename T>
constexpr idt_dtype dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8);
  constexpr idt_dtype width = sizeof(T) == 8 ? 3 : sizeof(T) / 2;
  if (std::is_floating_point_v<T>) {
    return sizeof(T) == 4 ? IDT_F32 : IDT_F64;
  }
  return std::is_same_v<T, bool> ? IDT_BOOL : (std::is_signed_v<T> ? IDT_I8 : IDT_U8) + width;
}

template <typename Container>
size_t bytes_of(const Container& values) {
  return std::size(values) * sizeof(*std::data(values));
}

}  // namespace detail

class Pool : public detail::Handle<idt_pool, idt_pool_release> {
 public:
  explicit Pool(const idt_pool_options& options) : Handle(idt_pool_create, &options) {}
  explicit Pool(size_t threads) : Pool({sizeof(idt_pool_options), threads, 0, nullptr, nullptr}) {}
};

class WeightsCache : public detail::Handle<idt_weights_cache, idt_weights_cache_release> {
 public:
  WeightsCache() : Handle(idt_weights_cache_create, nullptr) {}
  explicit WeightsCache(const std::string& path) : Handle(idt_weights_cache_create, path.c_str()) {}

  size_t bytes() const {
    size_t count = 0;
    check(idt_weights_cache_bytes(get(), &count));
    return count;
  }
};

class Workspace : public detail::Handle<idt_workspace, idt_workspace_release> {
 public:
  Workspace() : Handle(idt_workspace_create) {}

  size_t bytes() const {
    size_t count = 0;
    check(idt_workspace_bytes(get(), &count));
    return count;
  }
  void trim() const { check(idt_workspace_trim(get())); }
};

// A tensor of a graph, which must outlive it. A default one stands for an absent input.
struct Value {
  idt_graph* graph = nullptr;
  idt_value id = IDT_NO_VALUE;

  idt_tensor_info info() const {
    idt_tensor_info result;
    check(idt_graph_value_info(graph, id, &result));
    return result;
  }
  Shape shape() const { return detail::from_c(info().shape); }
};

class Graph : public detail::Handle<idt_graph, idt_graph_release> {
 public:
  Graph() : Handle(idt_graph_create) {}
  // Reads an ONNX or TFLite model.
  explicit Graph(const std::string& path) : Handle(idt_graph_load, path.c_str()) {}

  Value input(const std::string& name, const Shape& shape, idt_dtype dtype = IDT_F32) {
    const idt_shape extents = detail::to_c(shape);
    Value value = {get()};
    check(idt_graph_add_input(get(), name.c_str(), dtype, &extents, &value.id));
    return value;
  }

  // Copies a contiguous container of numbers.
  template <typename Container = std::vector<float>>
  Value constant(const Shape& shape, const Container& values) {
    using Element = std::decay_t<decltype(*std::data(values))>;
    const idt_shape extents = detail::to_c(shape);
    Value value = {get()};
    check(idt_graph_add_constant(get(), detail::dtype_of<Element>(), &extents, std::data(values),
                                 detail::bytes_of(values), &value.id));
    return value;
  }

  void output(const std::string& name, Value value) {
    check(idt_graph_add_output(get(), name.c_str(), value.id));
  }
};

// Of any arithmetic type, so that a list in braces may mix them.
struct Number {
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Number(T given) : value(static_cast<double>(given)) {}

  double value;
};

// {"groups", 2}, {"extents", {rows, -1}}, {"extents", x.shape()}, {"padding", "same"} or
// {"body", graph}
struct Attribute : idt_attribute {
  // A template, or 0 would be taken for a null word.
  template <typename T, typename = std::enable_if_t<std::is_arithmetic_v<T>>>
  Attribute(const char* key, T value) : Attribute(key, &value, 1) {}
  Attribute(const char* key, std::initializer_list<Number> values)
      : Attribute(key, values.begin(), values.size()) {}
  template <typename T>
  Attribute(const char* key, const std::vector<T>& values)
      : Attribute(key, values.data(), values.size()) {}
  Attribute(const char* key, const char* word) : idt_attribute{key, 0, {}, word, nullptr} {}
  Attribute(const char* key, const Graph& body) : idt_attribute{key, 0, {}, nullptr, body.get()} {}

 private:
  template <typename T>
  Attribute(const char* key, const T* values, size_t size)
      : idt_attribute{key, size, {}, nullptr, nullptr} {
    for (size_t index = 0; index < std::min<size_t>(size, IDT_MAX_NUMBERS); ++index) {
      numbers[index] = Number(values[index]).value;
    }
  }
};

using Attributes = std::initializer_list<Attribute>;

// The first `count` results of an operator.
inline std::vector<Value> apply_all(const char* op, size_t count, const std::vector<Value>& inputs,
                                    Attributes attributes = {}) {
  idt_graph* graph = nullptr;
  std::vector<idt_value> ids;
  for (const Value input : inputs) {
    graph = graph != nullptr ? graph : input.graph;
    ids.push_back(input.id);
  }
  const std::vector<idt_attribute> settings(attributes.begin(), attributes.end());
  std::vector<idt_value> outputs(count);
  check(idt_graph_add_node(graph, op, ids.data(), ids.size(), settings.data(), settings.size(),
                           outputs.data(), count));
  std::vector<Value> results(count);
  for (size_t index = 0; index < count; ++index) {
    results[index] = {graph, outputs[index]};
  }
  return results;
}

inline Value apply(const char* op, const std::vector<Value>& inputs, Attributes attributes = {}) {
  return apply_all(op, 1, inputs, attributes).front();
}

// An operator as a function of its inputs, with its attributes last.
struct Operator {
  const char* name;

  Value operator()(Value x, Attributes attributes = {}) const {
    return apply(name, {x}, attributes);
  }
  Value operator()(Value x, Value y, Attributes attributes = {}) const {
    return apply(name, {x, y}, attributes);
  }
  Value operator()(Value x, Value y, Value z, Attributes attributes = {}) const {
    return apply(name, {x, y, z}, attributes);
  }
};

// The common ones. Any other is Operator{"name"}.
inline constexpr Operator attention{"attention"}, average_pool{"average_pool"}, clamp{"clamp"},
    concat{"concat"}, convolution{"convolution"}, embedding{"embedding"}, gelu{"gelu"},
    hard_swish{"hard_swish"}, layer_norm{"layer_norm"}, linear{"linear"}, matmul{"matmul"},
    maximum_pool{"maximum_pool"}, reduce_mean{"reduce_mean"}, reduce_sum{"reduce_sum"},
    relu{"relu"}, reshape{"reshape"}, resize{"resize"}, rms_norm{"rms_norm"}, sigmoid{"sigmoid"},
    silu{"silu"}, softmax{"softmax"}, transpose{"transpose"};

// A value, or a number beside one.
class Operand {
 public:
  Operand(Value value) : value_(value) {}
  Operand(double number) : number_(static_cast<float>(number)) {}

  static Value combine(const char* op, Operand left, Operand right) {
    return apply(op, {left.beside(right), right.beside(left)});
  }

 private:
  Value beside(Operand other) const {
    Value value = {other.value_.graph};
    if (value_.graph != nullptr) {
      return value_;
    }
    const idt_shape scalar = {};
    check(
        idt_graph_add_constant(value.graph, IDT_F32, &scalar, &number_, sizeof(float), &value.id));
    return value;
  }

  Value value_;
  float number_ = 0;
};

inline Value operator+(Operand left, Operand right) {
  return Operand::combine("add", left, right);
}
inline Value operator-(Operand left, Operand right) {
  return Operand::combine("subtract", left, right);
}
inline Value operator*(Operand left, Operand right) {
  return Operand::combine("multiply", left, right);
}
inline Value operator/(Operand left, Operand right) {
  return Operand::combine("divide", left, right);
}
inline Value operator-(Value x) {
  return apply("negate", {x});
}

class Program : public detail::Handle<idt_program, idt_program_release> {
 public:
  explicit Program(const Graph& graph, const Pool* pool = nullptr,
                   const WeightsCache* cache = nullptr, bool native_f16 = false)
      : Handle(idt_program_create, graph.get(),
               detail::address_of(idt_program_options{
                   sizeof(idt_program_options), pool != nullptr ? pool->get() : nullptr,
                   cache != nullptr ? cache->get() : nullptr, native_f16})) {}

  std::vector<idt_tensor_info> inputs() const { return list(idt_program_inputs); }
  std::vector<idt_tensor_info> outputs() const { return list(idt_program_outputs); }

 private:
  std::vector<idt_tensor_info> list(decltype(&idt_program_inputs) getter) const {
    const idt_tensor_info* first = nullptr;
    size_t count = 0;
    check(getter(get(), &first, &count));
    return {first, first + count};
  }
};

class Execution : public detail::Handle<idt_execution, idt_execution_release> {
 public:
  explicit Execution(const Program& program, const Workspace* workspace = nullptr)
      : Handle(idt_execution_create, program.get(),
               detail::address_of(
                   idt_execution_options{sizeof(idt_execution_options),
                                         workspace != nullptr ? workspace->get() : nullptr})) {}

  void set_input_layout(size_t index, int channel_axis, size_t channel_stride = 0) {
    check(idt_execution_set_input_layout(get(), index, channel_axis, channel_stride));
  }
  void set_output_layout(size_t index, int channel_axis, size_t channel_stride = 0) {
    check(idt_execution_set_output_layout(get(), index, channel_axis, channel_stride));
  }

  void reshape(const std::vector<Shape>& input_shapes) {
    std::vector<idt_shape> shapes(input_shapes.size());
    std::transform(input_shapes.begin(), input_shapes.end(), shapes.begin(), detail::to_c);
    check(idt_execution_reshape(get(), shapes.data(), shapes.size()));
  }
  Shape output_shape(size_t index) const {
    idt_shape shape;
    check(idt_execution_output_shape(get(), index, &shape));
    return detail::from_c(shape);
  }

  // Both borrow a contiguous container, so a temporary will not do.
  template <typename Container>
  void bind_input(size_t index, Container& values) {
    check(idt_execution_bind_input(get(), index, std::data(values), detail::bytes_of(values)));
  }
  template <typename Container>
  void bind_output(size_t index, Container& values) {
    check(idt_execution_bind_output(get(), index, std::data(values), detail::bytes_of(values)));
  }

  void invoke() { check(idt_execution_invoke(get())); }
  // A copy of a row-major output of the last invoke, whose elements must be of this type.
  template <typename T = float>
  std::vector<T> output(size_t index, Shape* shape = nullptr) const {
    const void* data = nullptr;
    idt_tensor_info info;
    check(idt_execution_output(get(), index, &data, &info));
    if (info.dtype != detail::dtype_of<T>()) {
      throw Error(IDT_INVALID_ARGUMENT, "the output has another element type");
    }
    const Shape extents = detail::from_c(info.shape);
    const size_t count =
        std::accumulate(extents.begin(), extents.end(), size_t{1}, std::multiplies());
    if (shape != nullptr) {
      *shape = extents;
    }
    return {static_cast<const T*>(data), static_cast<const T*>(data) + count};
  }
  void set_cancelled(bool cancelled) { idt_execution_set_cancelled(get(), cancelled); }

  // Invokes, and times each step.
  std::vector<idt_step> profile() {
    check(idt_execution_set_profiling(get(), true));
    const idt_status status = idt_execution_invoke(get());
    check(idt_execution_set_profiling(get(), false));
    check(status);
    const idt_step* steps = nullptr;
    size_t count = 0;
    check(idt_execution_profile(get(), &steps, &count));
    return {steps, steps + count};
  }
};

class Model : public detail::Handle<idt_model, idt_model_release> {
 public:
  explicit Model(const std::string& name, const idt_model_options* options = nullptr)
      : Handle(idt_model_load, name.c_str(), options) {}

  idt_model_info info() const {
    idt_model_info result = {sizeof result, 0, 0, false};
    check(idt_model_describe(get(), &result));
    return result;
  }
};

class Prompt : public detail::Handle<idt_prompt, idt_prompt_release> {
 public:
  static Prompt text(const Model& model, std::string_view text) {
    return Prompt(idt_prompt_from_text, model.get(), text.data(), text.size());
  }
  static Prompt chat(const Model& model, const std::vector<idt_message>& messages) {
    return Prompt(idt_prompt_from_chat, model.get(), messages.data(), messages.size());
  }
  explicit Prompt(const std::vector<idt_token>& tokens)
      : Handle(idt_prompt_from_tokens, tokens.data(), tokens.size()) {}

  std::vector<idt_token> tokens() const {
    const idt_token* first = nullptr;
    size_t count = 0;
    check(idt_prompt_tokens(get(), &first, &count));
    return {first, first + count};
  }

 private:
  template <typename Create, typename Item>
  Prompt(Create create, const idt_model* model, const Item* items, size_t count)
      : Handle(create, model, items, count) {}
};

class Session : public detail::Handle<idt_session, idt_session_release> {
 public:
  explicit Session(const Model& model, size_t context = 0)
      : Handle(idt_session_create, model.get(),
               detail::address_of(idt_session_options{sizeof(idt_session_options), context})) {}

  // An exception from `on_text` ends the answer, and is rethrown. The result is valid until the
  // session next generates.
  const idt_answer& generate(const Prompt& prompt,
                             idt_generation_options options = idt_default_generation_options(),
                             const std::function<void(std::string_view)>& on_text = nullptr) {
    Listener listener = {on_text, nullptr};
    if (on_text) {
      options.on_text = Listener::hear;
      options.user = &listener;
    }
    const idt_answer* answer = nullptr;
    check(idt_session_generate(get(), prompt.get(), &options, &answer));
    if (listener.thrown) {
      std::rethrow_exception(listener.thrown);
    }
    return *answer;
  }

  std::vector<float> logits(const Prompt& prompt) {
    const float* first = nullptr;
    size_t count = 0;
    check(idt_session_logits(get(), prompt.get(), &first, &count));
    return {first, first + count};
  }

  void set_cancelled(bool cancelled) { idt_session_set_cancelled(get(), cancelled); }

 private:
  struct Listener {
    const std::function<void(std::string_view)>& on_text;
    std::exception_ptr thrown;

    static bool hear(void* self, const char* text, size_t length) noexcept {
      Listener& listener = *static_cast<Listener*>(self);
      try {
        listener.on_text({text, length});
      } catch (...) {
        listener.thrown = std::current_exception();
      }
      return !listener.thrown;
    }
  };
};

}  // namespace idt
