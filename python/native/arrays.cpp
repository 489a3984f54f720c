#include "arrays.h"

#include <algorithm>
#include <cstdint>
#include <cstring>

#include "base/error.h"

namespace idaten::python {
namespace {

struct TypeNames {
  const char* onnx;
  const char* numpy;
};

// In the order of the enumerators.
constexpr auto type_names = std::to_array<TypeNames>({{"float", "float32"},
                                                      {"float16", "float16"},
                                                      {"bfloat16", nullptr},
                                                      {"double", "float64"},
                                                      {"int8", "int8"},
                                                      {"int16", "int16"},
                                                      {"int32", "int32"},
                                                      {"int64", "int64"},
                                                      {"uint8", "uint8"},
                                                      {"uint16", "uint16"},
                                                      {"uint32", "uint32"},
                                                      {"uint64", "uint64"},
                                                      {"bool", "bool"}});
static_assert(type_names.size() == dtypes.size());

const TypeNames& names_of(DType dtype) {
  return type_names[static_cast<size_t>(dtype)];
}

bool has_no_element_type(nb::handle value) {
  PyObject* object = value.ptr();
  return PyList_Check(object) || PyTuple_Check(object) || PyLong_Check(object) ||
         PyFloat_CheckExact(object);
}

}  // namespace

std::string onnx_type_name(DType dtype) {
  return formatted("tensor({})", names_of(dtype).onnx);
}

const char* numpy_type_name(DType dtype) {
  if (names_of(dtype).numpy == nullptr) {
    fail(ErrorCode::Unsupported, "NumPy has no arrays of the type {}", onnx_type_name(dtype));
  }
  return names_of(dtype).numpy;
}

DType dtype_of_numpy(std::string_view name) {
  const auto* found = std::ranges::find_if(type_names, [&](const TypeNames& names) {
    return names.numpy != nullptr && names.numpy == name;
  });
  if (found == type_names.end()) {
    fail(ErrorCode::Unsupported, "a tensor cannot have the type {}", name);
  }
  return static_cast<DType>(found - type_names.begin());
}

Array::Array(nb::handle array) {
  auto buffer = std::make_unique<Py_buffer>();
  if (PyObject_GetBuffer(array.ptr(), buffer.get(), PyBUF_STRIDES) != 0) {
    throw nb::python_error();
  }
  buffer_.reset(buffer.release());
  if (PyBuffer_IsContiguous(buffer_.get(), 'C') == 0) {
    buffer_.reset();
  }
}

void Array::Release::operator()(Py_buffer* buffer) const {
  PyBuffer_Release(buffer);
  delete buffer;
}

bool Array::has_shape_of(const Array& other) const {
  return std::equal(buffer_->shape, buffer_->shape + buffer_->ndim, other.buffer_->shape,
                    other.buffer_->shape + other.buffer_->ndim);
}

Shape Array::shape() const {
  Shape shape;
  for (int axis = 0; axis < buffer_->ndim; ++axis) {
    shape.push_back(buffer_->shape[axis]);
  }
  return shape;
}

ArrayType::ArrayType(DType dtype)
    : dtype_(dtype), descriptor_(numpy_.attr("dtype")(numpy_type_name(dtype))) {}

bool ArrayType::is_own(nb::handle value) const {
  return value.type().is(ndarray_) && descriptor_.is(value.attr(dtype_name_));
}

bool ArrayType::copy_if_alike(nb::handle value, const Array& to) const {
  const Array from = is_own(value) ? Array(value) : Array();
  if (!from || !to.has_shape_of(from)) {
    return false;
  }
  std::memmove(to.data(), from.data(), to.bytes());
  return true;
}

Array ArrayType::read(nb::handle value, std::string_view input_name) const {
  if (is_own(value)) {
    Array array(value);
    if (array && reinterpret_cast<uintptr_t>(array.data()) % size_of(dtype_) == 0) {
      return array;
    }
  }
  return Array(numpy_.attr("require")(convert(value, input_name), descriptor_, "CA"));
}

nb::object ArrayType::convert(nb::handle value, std::string_view input_name) const {
  const auto expectation = [&] {
    return formatted("input {} must be a {}, an array of {}", input_name, onnx_type_name(dtype_),
                     names_of(dtype_).numpy);
  };
  nb::object array;
  try {
    array = numpy_.attr("asarray")(value, has_no_element_type(value) ? descriptor_ : nb::none());
  } catch (const nb::python_error& error) {
    if (!error.matches(PyExc_Exception)) {
      throw;
    }
    fail(ErrorCode::InvalidArgument, "{}: {}", expectation(), nb::str(error.value()).c_str());
  }
  const nb::object found = array.attr("dtype");
  if (!nb::cast<bool>(numpy_.attr("can_cast")(found, descriptor_, "equiv"))) {
    const bool is_array = nb::hasattr(value, "dtype");
    fail(ErrorCode::InvalidArgument, "{}, not {}{}", expectation(), is_array ? "of " : "",
         (is_array ? nb::str(found) : nb::inst_name(value)).c_str());
  }
  return array;
}

Array ArrayType::allocate(const Shape& shape) const {
  nb::list extents;
  for (const size_t extent : shape) {
    extents.append(extent);
  }
  return Array(ndarray_(extents, descriptor_));
}

}  // namespace idaten::python
