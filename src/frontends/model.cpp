#include "frontends/model.h"

#include <algorithm>

#include "base/error.h"
#include "base/file_names.h"
#include "base/mapped_file.h"
#include "frontends/onnx/importer.h"
#include "frontends/onnx/parser.h"
#include "frontends/tflite/bundle.h"
#include "frontends/tflite/importer.h"
#include "frontends/tflite/parser.h"

namespace idaten::frontends {
namespace {

namespace fs = std::filesystem;

Model load_tflite(const ModelBytes& bytes, LoadOptions options) {
  std::string_view content = bytes.all;
  for (size_t depth = 0; tflite::is_bundle(content); ++depth) {
    if (depth == tflite::deepest_bundle) {
      fail(ErrorCode::InvalidFile, "bundles are nested more than {} deep", depth);
    }
    content = tflite::take_member(content, options.part);
  }
  return tflite::import_model(tflite::parse_model(bytes, content), options);
}

Model load_onnx(const ModelBytes& bytes, const LoadOptions& options) {
  onnx::TensorReader tensors(bytes);
  Model model = onnx::import_model(onnx::parse_model(tensors));
  if (!options.part.empty() || !options.input_shapes.empty()) {
    fail(ErrorCode::InvalidArgument, "an ONNX model has no parts, and its inputs are not resized");
  }
  return model;
}

Model load(const ModelBytes& bytes, const LoadOptions& options) {
  try {
    if (tflite::is_model(bytes.all) || tflite::is_bundle(bytes.all)) {
      return load_tflite(bytes, options);
    }
    try {
      return load_onnx(bytes, options);
    } catch (const Error& error) {
      // A damaged file's name tells which format's complaint will help.
      if (error.code() == ErrorCode::InvalidFile && bytes.file &&
          has_tflite_extension(bytes.file->path().string())) {
        return load_tflite(bytes, options);
      }
      throw;
    }
  } catch (const Error& error) {
    // Messages quote names from the file, which may hold any bytes.
    std::string message = error.what();
    std::ranges::replace_if(
        message, [](unsigned char byte) { return byte < ' ' || byte > '~'; }, '?');
    throw Error(error.code(), message);
  }
}

// The file that a path goes on past, or else the path.
fs::path file_of(const fs::path& path) {
  for (fs::path start = path; start.has_relative_path(); start = start.parent_path()) {
    if (std::error_code ignored; fs::is_regular_file(start, ignored)) {
      return start;
    }
  }
  return path;
}

}  // namespace

Model load_model(const fs::path& path, const LoadOptions& options) {
  const OpenedFiles opened;
  const auto file = std::make_shared<const File>(file_of(path));
  LoadOptions whole = options;
  if (file->path() != path) {
    whole.part = (path.lexically_relative(file->path()) / options.part).generic_string();
  }
  reject_lfs_pointer(*file);
  const MappedFile mapped(*file);
  Model model = with_subject(path.string(), [&] { return load({mapped.bytes(), file}, whole); });
  // The weights cache takes the files for the whole of what the graph depends on.
  if (whole.part.empty() && whole.input_shapes.empty() && model.initial_state.empty()) {
    model.graph.set_source_files(opened.stamps());
  }
  return model;
}

Model load_model(std::shared_ptr<const std::string> bytes, const LoadOptions& options) {
  return load({*bytes, nullptr, std::move(bytes)}, options);
}

ir::TensorType Model::output_type(size_t index) const {
  ir::TensorType type = graph.value(graph.outputs()[index]).type;
  const Shape& declared = declared_output_shapes[index];
  if (!type.shape.is_ranked()) {
    type.shape = declared;
  } else if (declared.is_ranked() && declared.rank() == type.shape.rank()) {
    for (size_t axis = 0; axis < declared.rank(); ++axis) {
      type.shape[axis] = type.shape[axis] == dynamic ? declared[axis] : type.shape[axis];
    }
  }
  return type;
}

}  // namespace idaten::frontends
