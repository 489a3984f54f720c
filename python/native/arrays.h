// NumPy arrays as tensors. NumPy is reached through Python, so one build suits all its versions.
#pragma once

#include <memory>
#include <string_view>

#include "interpreter.h"
#include "ir/tensor.h"

namespace idaten::python {

// "tensor(float)"
std::string onnx_type_name(DType dtype);
// Between a dtype and NumPy's name, such as "float32". Both throw Unsupported if there is none.
const char* numpy_type_name(DType dtype);
DType dtype_of_numpy(std::string_view name);

// A row-major array, whose memory stays in place while this lives.
class Array {
 public:
  Array() = default;
  // Empty if the array has gaps, or is in another order.
  explicit Array(nb::handle array);

  explicit operator bool() const { return buffer_ != nullptr; }
  nb::handle object() const { return buffer_->obj; }
  void* data() const { return buffer_->buf; }
  size_t bytes() const { return buffer_->len; }
  Shape shape() const;
  bool has_shape_of(const Array& other) const;

 private:
  struct Release {
    void operator()(Py_buffer* buffer) const;
  };

  std::unique_ptr<Py_buffer, Release> buffer_;
};

// Reads and makes the arrays of one element type.
class ArrayType {
 public:
  // Throws Unsupported if NumPy has no such type.
  explicit ArrayType(DType dtype);

  // Copies only what is strided, misaligned or byte-swapped. Python's lists and numbers are
  // converted; anything else must have this type already.
  Array read(nb::handle value, std::string_view input_name) const;
  // False, with nothing copied, unless the value is a row-major array of this type and shape.
  bool copy_if_alike(nb::handle value, const Array& to) const;
  Array allocate(const Shape& shape) const;

 private:
  bool is_own(nb::handle value) const;
  nb::object convert(nb::handle value, std::string_view input_name) const;

  DType dtype_;
  nb::module_ numpy_ = nb::module_::import_("numpy");
  nb::object ndarray_ = numpy_.attr("ndarray");
  nb::object descriptor_;
  nb::object dtype_name_ = nb::steal(PyUnicode_InternFromString("dtype"));
};

}  // namespace idaten::python
