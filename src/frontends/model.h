// Reads an ONNX or a TFLite model as a graph of the IR. The content tells which it is.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "base/shape.h"
#include "ir/graph.h"

namespace idaten::frontends {

// What a TFLite file says of an input or an output.
struct TensorDetails {
  size_t index = 0;  // Among the tensors of its subgraph.
  std::string name;
  DType dtype = DType::F32;
  Shape shape;            // Fixed. An input's is the one that was asked for, if any was.
  Shape shape_signature;  // With `dynamic` where the file has -1.
  std::vector<float> scales;
  std::vector<int64_t> zero_points;
  int64_t quantised_axis = 0;
};

// A named entry point of a TFLite model.
struct Signature {
  using Ports = std::vector<std::pair<std::string, size_t>>;  // Names, and indices of tensors.

  std::string key;
  size_t subgraph = 0;
  Ports inputs;
  Ports outputs;
};

struct Model {
  ir::Graph graph;
  // For each input or output, the symbolic name of each axis; "" where it has none.
  std::vector<std::vector<std::string>> input_dim_names;
  std::vector<std::vector<std::string>> output_dim_names;
  // As the file states them, which may say more or less than the graph's shape rules do.
  std::vector<Shape> declared_output_shapes;

  // Only a TFLite model has the rest. Details are in the order of the graph's inputs and outputs.
  bool is_tflite = false;
  std::vector<TensorDetails> input_details;
  std::vector<TensorDetails> output_details;
  std::vector<Signature> signatures;
  // Of the variables that are carried, which follow the other inputs and the other outputs. An
  // LSTM's inputs are named "state ...". Those named "variable ..." are common to all signatures.
  std::vector<ir::Literal> initial_state;

  // What follows from the operators, completed by what the file declares.
  ir::TensorType output_type(size_t index) const;
};

// These are for TFLite models.
struct LoadOptions {
  // What to take from the file: a bundle's member, a model's signature, or a way through several,
  // as in "hands.task/detector.tflite/serving_default". A bundle of one model needs no name. With
  // no signature the first subgraph runs, and its inputs and outputs have their tensors' names.
  std::string part;
  // In place of the shapes that the file gives its inputs: none, or one for each.
  std::vector<Shape> input_shapes;
  // Whether the caller gives each run the variables that the last one gave. If not, an LSTM starts
  // from zeros every time, and resource variables are unsupported.
  bool carries_state = false;
};

// Both throw an Error: Unsupported, listing every node that cannot be run, or the reason why the
// model is invalid. Float weights are not copied, so the graph keeps the files open or the bytes
// alive. A path may go on past a file, and the rest then comes before the options' part. ONNX's
// external data must lie in the model's folder; a model given as bytes can have none.
Model load_model(const std::filesystem::path& path, const LoadOptions& options = {});
Model load_model(std::shared_ptr<const std::string> bytes, const LoadOptions& options = {});

}  // namespace idaten::frontends
