// Turns a TensorProto into a constant, leaving f32 weights where they are.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <string_view>

#include "base/file.h"
#include "frontends/onnx/view.h"

namespace idaten::frontends::onnx {

class TensorReader {
 public:
  // `mapped` shows the file's bytes.
  TensorReader(std::shared_ptr<const File> file, std::string_view mapped)
      : file_(std::move(file)), model_(mapped) {}
  explicit TensorReader(std::shared_ptr<const std::string> bytes)
      : bytes_(std::move(bytes)), model_(*bytes_) {}

  std::string_view model() const { return model_; }

  // Of a message within the model. It is valid while this reader lives.
  ConstantView view(std::string_view message);

 private:
  struct Fields;

  ir::ValueId add_to(ir::Graph& graph, const Fields& fields);
  ir::ValueId add_as(ir::Graph& graph, const Fields& fields, const ir::TensorType& type);
  quant::StoredTensor floats_in_model(const Shape& shape, std::string_view data) const;
  std::shared_ptr<const File> external_file(std::string_view location);

  std::shared_ptr<const File> file_;
  std::shared_ptr<const std::string> bytes_;
  std::string_view model_;
  std::map<std::string_view, std::shared_ptr<const File>> external_files_;
};

}  // namespace idaten::frontends::onnx
