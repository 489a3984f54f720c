// The bytes of a model, from which weights are read only when they are packed.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/file.h"
#include "quant/stored_tensor.h"

namespace idaten::frontends {

struct ModelBytes {
  using Reader = std::function<void(size_t offset, size_t bytes, std::byte* out)>;

  // Both take a part of `all`. What they give outlives it, by keeping the file or the owner.
  quant::StoredTensor stored(quant::Format format, const Shape& shape, std::string_view part) const;
  Reader reader(std::string_view part) const;

  std::string_view all;
  std::shared_ptr<const File> file;   // That `all` is a mapping of, or else null.
  std::shared_ptr<const void> owner;  // Of bytes that are in memory.
};

}  // namespace idaten::frontends
