#include "frontends/aten/node.h"

#include <algorithm>
#include <map>
#include <string>

namespace idaten::frontends::aten {
namespace {

template <typename T>
const T& expect(const Element& element, std::string_view kind) {
  const T* found = std::get_if<T>(&element);
  refuse_if(found == nullptr && std::holds_alternative<Reference>(element),
            "an argument that is known only at run time");
  if (found == nullptr) {
    fail(ErrorCode::InvalidFile, "it needs {} where it has another kind of argument", kind);
  }
  return *found;
}

double to_real(const Element& element) {
  const auto* whole = std::get_if<int64_t>(&element);
  return whole != nullptr ? static_cast<double>(*whole) : expect<double>(element, "a number");
}

}  // namespace

bool Node::has(size_t argument) const {
  return argument < view.arguments.size() &&
         (view.arguments[argument].is_list ||
          !std::holds_alternative<std::monostate>(view.arguments[argument].elements.front()));
}

const Element& Node::element(size_t argument) const {
  if (!has(argument) || view.arguments[argument].is_list) {
    fail(ErrorCode::InvalidFile, "argument {} is missing, or is a list", argument);
  }
  return view.arguments[argument].elements.front();
}

std::span<const Element> Node::elements(size_t argument) const {
  return has(argument) ? std::span(view.arguments[argument].elements) : std::span<const Element>();
}

bool Node::is_tensor(size_t argument) const {
  return has(argument) && std::holds_alternative<Reference>(element(argument));
}

bool Node::wants(size_t result) const {
  return result < view.outputs.size() && view.outputs[result];
}

size_t Node::tensor_index(size_t argument) const {
  return expect<Reference>(element(argument), "a tensor").tensor;
}

const TensorView& Node::tensor(size_t argument) const {
  return scope.graph.tensors[tensor_index(argument)];
}

const TensorView& Node::result() const {
  refuse_if(!wants(0), "a first result that nothing uses");
  return scope.graph.tensors[*view.outputs[0]];
}

int64_t Node::fixed_extent(size_t argument, int64_t axis) const {
  const Shape& shape = tensor(argument).shape;
  const auto rank = static_cast<int64_t>(shape.rank());
  require(axis >= -rank && axis < rank, "a tensor with more axes");
  const size_t size = shape[(axis + rank) % rank];
  refuse_if(size == dynamic, formatted("a dynamic extent on axis {}", axis));
  return static_cast<int64_t>(size);
}

std::optional<Node> Node::producer(size_t argument) const {
  const NodeView* found = is_tensor(argument) ? scope.producer(tensor_index(argument)) : nullptr;
  return found != nullptr ? std::optional(Node{*found, scope}) : std::nullopt;
}

Value Node::input(size_t argument) const {
  return scope.value(tensor_index(argument));
}

Value Node::optional_input(size_t argument) const {
  return has(argument) ? input(argument) : Value{};
}

Values Node::inputs(size_t argument) const {
  Values values;
  for (const Element& each : elements(argument)) {
    values.push_back(std::holds_alternative<std::monostate>(each)
                         ? Value{}
                         : scope.value(expect<Reference>(each, "a tensor").tensor));
  }
  return values;
}

Value Node::operand(size_t argument, DType dtype) const {
  if (is_tensor(argument)) {
    return cast(input(argument), dtype);
  }
  if (const auto* whole = std::get_if<int64_t>(&element(argument))) {
    uint64_t storage = 0;
    store_scalar(dtype, &storage, 0, *whole);
    return builder().constant({dtype, {}}, &storage);
  }
  return builder().scalar(dtype, real(argument));
}

Integers Node::to_integers(const Element& given) const {
  if (const auto* reference = std::get_if<Reference>(&given)) {
    return unsqueeze(scope.value(reference->tensor), {0});
  }
  return expect<int64_t>(given, "an integer");
}

Integers Node::index(size_t argument) const {
  return to_integers(element(argument));
}

std::vector<Integers> Node::sizes(size_t argument) const {
  std::vector<Integers> parts;
  for (const Element& each : elements(argument)) {
    parts.push_back(to_integers(each));
  }
  return parts;
}

int64_t Node::integer(size_t argument) const {
  return expect<int64_t>(element(argument), "an integer");
}

double Node::real(size_t argument) const {
  return to_real(element(argument));
}

double Node::real(size_t argument, double otherwise) const {
  return has(argument) ? real(argument) : otherwise;
}

std::string_view Node::text(size_t argument) const {
  return has(argument) ? std::string_view(expect<std::string>(element(argument), "a name")) : "";
}

List Node::list(size_t argument) const {
  List numbers;
  for (const Element& each : elements(argument)) {
    numbers.push_back(expect<int64_t>(each, "an integer"));
  }
  return numbers;
}

std::vector<double> Node::reals(size_t argument) const {
  std::vector<double> numbers(elements(argument).size());
  std::ranges::transform(elements(argument), numbers.begin(), to_real);
  return numbers;
}

Mapper find_mapper(std::string_view type) {
  static const auto by_type = [] {
    std::map<std::string, Mapper, std::less<>> table;
    for (const std::span<const Mapping> family :
         {elementwise_mappings, image_mappings, indexing_mappings, layer_mappings,
          quantisation_mappings, reduction_mappings, shape_mappings}) {
      for (auto [types, map] : family) {
        while (!types.empty()) {
          const std::string name(types.substr(0, types.find(' ')));
          table[name.starts_with('.') ? "aten" + name : name] = map;
          types.remove_prefix(std::min(name.size() + 1, types.size()));
        }
      }
    }
    return table;
  }();
  const auto found = by_type.find(type);
  return found != by_type.end() ? found->second : nullptr;
}

}  // namespace idaten::frontends::aten
