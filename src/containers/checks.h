// What the readers of every container check before they trust a size or a name from outside.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/file.h"
#include "base/shape.h"
#include "containers/tensor_set.h"
#include "quant/format.h"

namespace idaten::containers {

// `text` made fit for a one-line message: control characters escaped, and a long one cut short.
std::string printable(std::string_view text);

// Whether `name` is a relative path that cannot lead out of the folder it is joined to.
bool stays_inside(std::string_view name);

// Throws InvalidFile if the rows are not whole blocks or the size is absurd.
uint64_t tensor_bytes(std::string_view name, quant::Format format, const Shape& shape);

struct TensorEntry {
  std::string name;
  quant::Format format = quant::Format::F32;
  Shape shape;
  uint64_t offset = 0;  // From the start of the file's tensor data.
  bool is_raw = false;  // Its elements are bytes, in no format. It is checked, but not opened.

  uint64_t bytes() const;
};

// Reading it throws at a scale that is not finite.
quant::StoredTensor with_checked_scales(quant::StoredTensor tensor, const std::string& name,
                                        const std::shared_ptr<const File>& file);

// Throws InvalidFile unless the tensors have different names, lie inside the file and are disjoint.
// Their scales are checked.
TensorMap open_tensors(const std::vector<TensorEntry>& entries,
                       const std::shared_ptr<const File>& file, uint64_t data_start);

// Collects the tensor types that are not implemented, so that one error names them all.
class UnsupportedTypes {
 public:
  void add(std::string_view type, std::string_view tensor);
  void throw_if_any(std::string_view way_out) const;

 private:
  std::map<std::string, std::string> examples_;
};

}  // namespace idaten::containers
