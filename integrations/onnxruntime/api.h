// ONNX Runtime's C interface, with errors as exceptions on this side of it.
#pragma once

#include <onnxruntime_c_api.h>

#include <exception>
#include <memory>
#include <vector>

#include "base/error.h"
#include "base/shape.h"

namespace idaten::integrations::ort {

// The oldest that has all that is called here. Newer hosts keep serving it.
inline constexpr uint32_t api_version = 24;
static_assert(ORT_API_VERSION >= api_version, "the headers are older than ONNX Runtime 1.24");

// Set when the host loads the library.
inline const OrtApi* api = nullptr;

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

inline void check(OrtStatus* status) {
  if (const Owned<OrtStatus> owned(status, api->ReleaseStatus); owned) {
    fail(ErrorCode::InvalidArgument, "ONNX Runtime: {}", api->GetErrorMessage(status));
  }
}

// Calls a function whose last parameter receives the result.
template <typename T, typename Function, typename... Arguments>
T get(Function function, Arguments... arguments) {
  T result{};
  check(function(arguments..., &result));
  return result;
}

// Calls a pair of functions, of which one counts an object's items and the other fetches them.
template <typename T, typename Count, typename Fetch, typename Object>
std::vector<T> list(Count count, Fetch fetch, const Object* object) {
  std::vector<T> items(get<size_t>(count, object));
  if (!items.empty()) {
    check(fetch(object, items.data(), items.size()));
  }
  return items;
}

struct TensorParts {
  explicit TensorParts(const OrtValue* tensor)
      : data(get<const void*>(api->GetTensorData, tensor)) {
    const int64_t* extents = nullptr;
    const auto rank = get<size_t>(api->GetTensorElementTypeAndShapeDataReference, tensor,
                                  &element_type, &extents);
    for (size_t axis = 0; axis < rank; ++axis) {
      shape.push_back(extents[axis]);
    }
  }

  const void* data;
  ONNXTensorElementDataType element_type = ONNX_TENSOR_ELEMENT_DATA_TYPE_UNDEFINED;
  Shape shape;
};

// The body of a function that the host calls.
template <typename Action>
OrtStatus* as_status(const Action& action) noexcept {
  try {
    action();
    return nullptr;
  } catch (const std::exception& error) {
    const auto* ours = dynamic_cast<const Error*>(&error);
    const bool is_callers = ours != nullptr && ours->code() == ErrorCode::InvalidArgument;
    return api->CreateStatus(is_callers ? ORT_INVALID_ARGUMENT : ORT_FAIL,
                             formatted("Idaten: {}", error.what()).c_str());
  }
}

}  // namespace idaten::integrations::ort
