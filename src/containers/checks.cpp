#include "containers/checks.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <filesystem>
#include <tuple>

#include "base/error.h"
#include "quant/codec.h"

namespace idaten::containers {
namespace {

// Larger than any file, and small enough that sums of a few such numbers do not overflow.
constexpr uint64_t absurd_size = uint64_t{1} << 56;

bool is_control(char c) {
  return static_cast<unsigned char>(c) < 0x20 || c == 0x7f;
}

}  // namespace

std::string printable(std::string_view text) {
  constexpr size_t longest = 200;
  std::string result;
  for (const char c : text.substr(0, longest)) {
    result += is_control(c) ? formatted("\\x{:02x}", static_cast<int>(c)) : std::string(1, c);
  }
  return text.size() > longest ? result + "..." : result;
}

bool stays_inside(std::string_view name) {
  const std::filesystem::path path(name);
  return !name.empty() && path.is_relative() && std::ranges::none_of(name, is_control) &&
         name.find('\\') == std::string_view::npos &&
         std::ranges::none_of(path, [](const auto& part) { return part == ".." || part == "."; });
}

uint64_t tensor_bytes(std::string_view name, quant::Format format, const Shape& shape) {
  uint64_t bound = 1;
  for (const size_t extent : shape) {
    // An empty axis must not hide an absurd one.
    if (extent == dynamic || extent > absurd_size / bound) {
      fail(ErrorCode::InvalidFile, "tensor {} has the impossible shape {}", printable(name),
           shape.to_string());
    }
    bound *= std::max<size_t>(extent, 1);
  }
  const size_t columns = shape.rank() == 0 ? 1 : shape.back();
  const quant::FormatInfo& info = quant::info(format);
  if (columns % info.block_elements != 0) {
    fail(ErrorCode::InvalidFile, "tensor {} has rows of {} values, but {} stores blocks of {}",
         printable(name), columns, info.name, info.block_elements);
  }
  return quant::stored_bytes(format, shape.elements());
}

// Scales are checked as they are read, while they are in the cache and on the reader's threads.
quant::StoredTensor with_checked_scales(quant::StoredTensor tensor, const std::string& name,
                                        const std::shared_ptr<const File>& file) {
  tensor.read = [read = std::move(tensor.read), format = tensor.format, name, file](
                    const quant::Region& region, std::byte* out) {
    read(region, out);
    const size_t row_bytes = quant::stored_bytes(format, region.columns);
    if (const auto block = quant::find_bad_scale(format, {out, region.rows * row_bytes})) {
      fail(ErrorCode::InvalidFile,
           "{}: tensor {} has a scale that is not finite, in row {}; the file is damaged",
           file->path().string(), printable(name),
           region.first_row + *block * quant::info(format).block_bytes / row_bytes);
    }
  };
  return tensor;
}

uint64_t TensorEntry::bytes() const {
  return is_raw ? tensor_bytes(name, quant::Format::F16, shape) / 2
                : tensor_bytes(name, format, shape);
}

TensorMap open_tensors(const std::vector<TensorEntry>& entries,
                       const std::shared_ptr<const File>& file, uint64_t data_start) {
  TensorMap tensors;
  std::vector<std::tuple<uint64_t, uint64_t, std::string_view>> extents;
  for (const TensorEntry& entry : entries) {
    if (tensors.contains(entry.name)) {
      fail(ErrorCode::InvalidFile, "tensor {} appears twice", printable(entry.name));
    }
    if (entry.offset > absurd_size) {
      fail(ErrorCode::InvalidFile, "tensor {} has the impossible offset {}", printable(entry.name),
           entry.offset);
    }
    const uint64_t start = data_start + entry.offset;
    extents.emplace_back(start, start + entry.bytes(), entry.name);
    if (!entry.is_raw) {
      tensors.emplace(entry.name,
                      with_checked_scales(quant::from_file(entry.format, entry.shape, file, start),
                                          entry.name, file));
    }
  }
  std::ranges::sort(extents);

  uint64_t previous_end = 0;
  std::string_view previous_name;
  for (const auto& [start, end, name] : extents) {
    if (end > file->size()) {
      fail(ErrorCode::InvalidFile,
           "tensor {} ends at byte {} but the file has {}; the download is probably incomplete",
           printable(name), end, file->size());
    }
    if (start < previous_end) {
      fail(ErrorCode::InvalidFile, "tensors {} and {} overlap at byte {}", printable(previous_name),
           printable(name), start);
    }
    previous_end = end;
    previous_name = name;
  }
  return tensors;
}

void UnsupportedTypes::add(std::string_view type, std::string_view tensor) {
  examples_.try_emplace(printable(type), printable(tensor));
}

void UnsupportedTypes::throw_if_any(std::string_view way_out) const {
  if (examples_.empty()) {
    return;
  }
  std::vector<std::string> found;
  found.reserve(examples_.size());
  for (const auto& [type, tensor] : examples_) {
    found.push_back(formatted("{} (as in {})", type, tensor));
  }
  fail(ErrorCode::Unsupported, "unsupported tensor type{} {}; {}", found.size() == 1 ? "" : "s",
       fmt::join(found, ", "), way_out);
}

}  // namespace idaten::containers
