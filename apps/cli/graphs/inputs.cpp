#include "graphs/inputs.h"

#include <algorithm>
#include <map>
#include <optional>
#include <random>

#include "base/error.h"
#include "base/numerals.h"
#include "graphs/npy.h"
#include "platform/memory.h"

namespace idaten::cli {
namespace {

const ir::ValueInfo& input_of(const ir::Graph& graph, size_t index) {
  return graph.value(graph.inputs()[index]);
}

std::string list_inputs(const ir::Graph& graph) {
  std::string names;
  for (const ir::ValueId id : graph.inputs()) {
    names += (names.empty() ? "" : ", ") + graph.value(id).name;
  }
  return graph.inputs().empty() ? "none" : names;
}

struct Assignment {
  size_t input;
  std::string_view value;
};

// Both sides of NAME=VALUE may hold "=", so the longest name that fits is the one. A model's only
// input needs no name.
Assignment parse_assignment(const ir::Graph& graph, std::string_view text) {
  std::optional<Assignment> best;
  for (size_t index = 0; index < graph.inputs().size(); ++index) {
    const std::string prefix = input_of(graph, index).name + "=";
    if (text.starts_with(prefix) && (!best || text.size() - prefix.size() < best->value.size())) {
      best = {index, text.substr(prefix.size())};
    }
  }
  if (best) {
    return *best;
  }
  if (const size_t equals = text.find('='); equals != std::string_view::npos) {
    fail(ErrorCode::InvalidArgument, "the model has no input \"{}\"; its inputs are: {}",
         text.substr(0, equals), list_inputs(graph));
  }
  if (graph.inputs().size() != 1) {
    fail(ErrorCode::InvalidArgument, "write NAME={}; the model's inputs are: {}", text,
         list_inputs(graph));
  }
  return {0, text};
}

// "1x3x224x224". An empty text is a scalar's.
Shape parse_shape(std::string_view text) {
  Shape shape;
  for (size_t start = 0; !text.empty() && start <= text.size();) {
    const size_t stop = std::min(text.find('x', start), text.size());
    const auto extent = parse_whole_number<size_t>(text.substr(start, stop - start));
    if (!extent) {
      fail(ErrorCode::InvalidArgument, "\"{}\" is not a shape such as 1x3x224x224", text);
    }
    shape.push_back(*extent);
    start = stop + 1;
  }
  return shape;
}

ir::Literal invent(const ir::TensorType& type) {
  platform::require_memory(type.bytes(), "an input");
  ir::Literal tensor(type);
  const ir::TensorView view = tensor.view();
  std::minstd_rand random;  // NOLINT(bugprone-random-generator-seed): runs are to be alike.
  std::uniform_real_distribution<float> uniform(-1, 1);
  for (size_t index = 0, count = view.size(); index < count; ++index) {
    view.set(index, is_float(type.dtype) ? uniform(random) : 1.0F);
  }
  return tensor;
}

// A TFLite model is read again for inputs of other shapes.
void check_input(const frontends::Model& model, size_t index, const ir::TensorType& type) {
  if (!model.is_tflite || type.dtype != input_of(model.graph, index).type.dtype) {
    model.graph.check_input(index, type);
  }
}

class Gatherer {
 public:
  explicit Gatherer(const frontends::Model& model)
      : model_(model), given_(model.graph.inputs().size()) {
    inputs_.tensors.resize(given_.size());
  }

  void give(size_t index, ir::Literal tensor) {
    if (given_[index]) {
      fail(ErrorCode::InvalidArgument, "input {} is given twice",
           input_of(model_.graph, index).name);
    }
    check_input(model_, index, tensor.type);
    for (size_t axis = 0; axis < tensor.type.shape.rank(); ++axis) {
      if (const std::string name = axis_name(index, axis); !name.empty()) {
        named_extents_.emplace(name, tensor.type.shape[axis]);
      }
    }
    given_[index] = true;
    inputs_.tensors[index] = std::move(tensor);
  }

  Inputs finish(MissingInputs missing) && {
    for (size_t index = 0; index < given_.size(); ++index) {
      if (given_[index]) {
        continue;
      }
      const ir::ValueInfo& input = input_of(model_.graph, index);
      if (missing == MissingInputs::Refuse) {
        fail(ErrorCode::InvalidArgument, "input {0} ({1} {2}) is missing; add --input {0}=FILE.npy",
             input.name, name_of(input.type.dtype), input.type.shape.to_string());
      }
      inputs_.tensors[index] = invent({input.type.dtype, guess_shape(index)});
    }
    return std::move(inputs_);
  }

 private:
  std::string axis_name(size_t index, size_t axis) const {
    const std::vector<std::string>& names = model_.input_dim_names[index];
    return axis < names.size() ? names[axis] : "";
  }

  Shape guess_shape(size_t index) {
    if (model_.is_tflite) {
      return model_.input_details[index].shape;
    }
    const Shape& declared = input_of(model_.graph, index).type.shape;
    inputs_.has_guessed_extents |= !declared.is_ranked();
    Shape shape = declared.is_ranked() ? declared : Shape{1};
    for (size_t axis = 0; axis < shape.rank(); ++axis) {
      if (shape[axis] == dynamic) {
        const auto named = named_extents_.find(axis_name(index, axis));
        inputs_.has_guessed_extents |= named == named_extents_.end();
        shape[axis] = named == named_extents_.end() ? 1 : named->second;
      }
    }
    return shape;
  }

  const frontends::Model& model_;
  std::vector<bool> given_;
  std::map<std::string, size_t> named_extents_;
  Inputs inputs_;
};

}  // namespace

Inputs gather_inputs(const frontends::Model& model, const GraphOptions& options,
                     MissingInputs missing) {
  Gatherer gatherer(model);
  for (const std::string& text : options.inputs) {
    const Assignment file = parse_assignment(model.graph, text);
    gatherer.give(file.input, read_npy(file.value));
  }
  for (const std::string& text : options.shapes) {
    const Assignment shape = parse_assignment(model.graph, text);
    const ir::TensorType type = {input_of(model.graph, shape.input).type.dtype,
                                 parse_shape(shape.value)};
    check_input(model, shape.input, type);  // Before a wrong shape takes any memory.
    gatherer.give(shape.input, invent(type));
  }
  return std::move(gatherer).finish(missing);
}

}  // namespace idaten::cli
