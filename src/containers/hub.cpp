#include "containers/hub.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/file_names.h"
#include "containers/checks.h"
#include "containers/hub/resolver.h"

namespace idaten::containers {
namespace {

namespace fs = std::filesystem;
using hub::HubName;
using hub::parse_hub_name;
using hub::scheme;

fs::path resolve_local(std::string_view model) {
  if (model.empty()) {
    fail(ErrorCode::InvalidArgument, "the model's name is empty");
  }
  std::error_code error;
  const fs::file_status status = fs::status(model, error);
  if (!error) {
    // Given a folder that ends in a separator, libstdc++ 12 crashes if it runs out of memory in
    // `/`.
    return model.substr(0, std::max<size_t>(model.find_last_not_of('/') + 1, 1));
  }
  const std::optional<HubName> name = parse_hub_name(model);
  const bool may_be_on_hub = name && !name->repository.ends_with(".gguf");
  fail(status.type() == fs::file_type::not_found ? ErrorCode::NotFound : ErrorCode::Io, "{}: {}{}",
       printable(model), error.message(),
       may_be_on_hub ? formatted("; to download it, write {}{}", scheme, model) : "");
}

}  // namespace

size_t tflite_name_length(std::string_view model) {
  // A repository or a folder may have such a name too.
  size_t end = model.starts_with(scheme) ? model.find('/', model.find('/') + 1) : 0;
  while (end < model.size()) {
    end = std::min(model.find('/', end + 1), model.size());
    const std::string_view start = model.substr(0, end);
    if (std::error_code ignored; has_tflite_extension(start) && !fs::is_directory(start, ignored)) {
      return end;
    }
  }
  return 0;
}

fs::path resolve_model(std::string_view model, const HubOptions& options) {
  if (const size_t length = tflite_name_length(model); length != 0 && length < model.size()) {
    return resolve_model(model.substr(0, length), options) += model.substr(length);
  }
  if (!model.starts_with(scheme)) {
    return resolve_local(model);
  }
  return with_subject(printable(model), [&] {
    const std::optional<HubName> name = parse_hub_name(model.substr(scheme.size()));
    if (!name) {
      fail(ErrorCode::InvalidArgument,
           "expected hf:owner/name, or that and /file.gguf or /file.onnx or /file.tflite");
    }
    try {
      return hub::resolve(*name, options);
    } catch (const fs::filesystem_error& error) {
      fail(ErrorCode::Io, "{}: {}; set HF_HOME to a folder that can be written",
           error.path1().string(), error.code().message());
    }
  });
}

}  // namespace idaten::containers
