#include "containers/gguf_writer.h"

#include <algorithm>
#include <span>
#include <type_traits>

#include "base/arithmetic.h"
#include "base/partial_file.h"
#include "containers/gguf_format.h"

namespace idaten::containers {
namespace {

// In elements, so that it also bounds the source of a tensor that is converted as it is read.
constexpr size_t chunk_elements = size_t{8} << 20;

class Header {
 public:
  std::span<const std::byte> bytes() const { return std::as_bytes(std::span(bytes_)); }

  template <typename Number>
    requires std::is_arithmetic_v<Number>
  void put(Number number) {
    bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
  }

  void put(const std::string& text) {
    put(uint64_t{text.size()});
    bytes_ += text;
  }

  template <typename Element>
  void put(const std::vector<Element>& list) {
    put(uint64_t{list.size()});
    for (const Element& element : list) {
      put(element);
    }
  }

 private:
  std::string bytes_{gguf::magic};
};

uint32_t tensor_type(quant::Format format) {
  const auto& names = gguf::tensor_type_names;
  return static_cast<uint32_t>(std::ranges::find(names, quant::info(format).name) - names.begin());
}

Header make_header(const TensorSet& contents, uint64_t alignment) {
  Header header;
  header.put(uint32_t{3});
  header.put(uint64_t{contents.tensors.size()});
  header.put(uint64_t{contents.metadata.entries().size()});
  for (const auto& [key, value] : contents.metadata.entries()) {
    header.put(key);
    if (value.index() >= gguf::scalar_types) {
      header.put(gguf::list_type);
    }
    header.put(gguf::value_type(value.index()));
    std::visit([&](const auto& held) { header.put(held); }, value);
  }
  uint64_t offset = 0;
  for (const auto& [name, tensor] : contents.tensors) {
    header.put(name);
    header.put(static_cast<uint32_t>(tensor.shape.rank()));
    for (size_t axis = tensor.shape.rank(); axis > 0; --axis) {
      header.put(uint64_t{tensor.shape[axis - 1]});
    }
    header.put(tensor_type(tensor.format));
    header.put(offset);
    offset += round_up(tensor.bytes(), alignment);
  }
  return header;
}

void pad(PartialFile& file, uint64_t alignment) {
  file.append(std::vector<std::byte>((alignment - file.size() % alignment) % alignment));
}

}  // namespace

void write_gguf(const std::filesystem::path& path, const TensorSet& contents,
                const std::function<void(uint64_t done, uint64_t total)>& progress) {
  const uint64_t alignment = gguf::alignment(contents.metadata);
  const Header header = make_header(contents, alignment);
  uint64_t total = 0;
  for (const auto& [name, tensor] : contents.tensors) {
    total += tensor.bytes();
  }

  PartialFile file(path);
  file.require_space(header.bytes().size() + total);
  file.append(header.bytes());
  pad(file, alignment);

  uint64_t done = 0;
  std::vector<std::byte> buffer;
  for (const auto& [name, tensor] : contents.tensors) {
    for (size_t row = 0; row < tensor.rows();) {
      const size_t rows =
          std::clamp<size_t>(chunk_elements / tensor.columns(), 1, tensor.rows() - row);
      const size_t bytes = rows * tensor.row_bytes();
      buffer.resize(std::max(buffer.size(), bytes));
      tensor.read_rows(row, rows, buffer.data());
      file.append(std::span(buffer).first(bytes));
      row += rows;
      done += bytes;
      if (progress) {
        progress(done, total);
      }
    }
    pad(file, alignment);
  }
  file.commit();
}

}  // namespace idaten::containers
