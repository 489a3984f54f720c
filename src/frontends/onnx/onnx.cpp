#include "frontends/onnx/onnx.h"

#include <algorithm>

#include "base/error.h"
#include "base/mapped_file.h"
#include "frontends/onnx/importer.h"
#include "frontends/onnx/parser.h"

namespace idaten::frontends {
namespace {

OnnxModel load(onnx::TensorReader tensors) {
  try {
    return onnx::import_model(onnx::parse_model(tensors));
  } catch (const Error& error) {
    // Messages quote names from the file, which may hold any bytes.
    std::string message = error.what();
    std::ranges::replace_if(
        message, [](unsigned char byte) { return byte < ' ' || byte > '~'; }, '?');
    throw Error(error.code(), message);
  }
}

}  // namespace

OnnxModel load_onnx(const std::filesystem::path& path) {
  const OpenedFiles opened;
  const auto file = std::make_shared<const File>(path);
  reject_lfs_pointer(*file);
  const MappedFile mapped(*file);
  OnnxModel model = with_subject(path.string(), [&] { return load({file, mapped.bytes()}); });
  model.graph.set_source_files(opened.stamps());
  return model;
}

OnnxModel load_onnx(std::shared_ptr<const std::string> bytes) {
  return load(onnx::TensorReader(std::move(bytes)));
}

}  // namespace idaten::frontends
