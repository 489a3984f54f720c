// Turns a TensorProto into a constant, leaving f32 weights where they are.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "frontends/model_bytes.h"
#include "frontends/onnx/view.h"

namespace idaten::frontends::onnx {

class TensorReader {
 public:
  explicit TensorReader(ModelBytes bytes) : bytes_(std::move(bytes)) {}

  std::string_view model() const { return bytes_.all; }

  // Of a message within the model. It is valid while this reader lives.
  ConstantView view(std::string_view message);

 private:
  struct Fields;

  ir::ValueId add_to(ir::Graph& graph, const Fields& fields);
  ir::ValueId add_as(ir::Graph& graph, const Fields& fields, const ir::TensorType& type);
  std::shared_ptr<const File> external_file(std::string_view location);

  ModelBytes bytes_;
  std::map<std::string_view, std::shared_ptr<const File>> external_files_;
};

}  // namespace idaten::frontends::onnx
