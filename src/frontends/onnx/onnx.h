// Reads an ONNX model as a graph of the IR.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "base/shape.h"
#include "ir/graph.h"

namespace idaten::frontends {

struct OnnxModel {
  ir::Graph graph;
  // For each input or output, the symbolic name of each axis; "" where it has none.
  std::vector<std::vector<std::string>> input_dim_names;
  std::vector<std::vector<std::string>> output_dim_names;
  // As the file states them, which may say more or less than the graph's shape rules do.
  std::vector<Shape> declared_output_shapes;
};

// Both throw an Error: Unsupported, listing every node that cannot be run, or the reason why the
// model is invalid. Weights in f32 are not copied, so the graph keeps the files open or the bytes
// alive. External data must lie in the model's folder; a model given as bytes can have none.
OnnxModel load_onnx(const std::filesystem::path& path);
OnnxModel load_onnx(std::shared_ptr<const std::string> bytes);

}  // namespace idaten::frontends
