#include "graphs/npy.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <optional>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/file.h"
#include "base/partial_file.h"
#include "containers/checks.h"
#include "platform/memory.h"
#include "reference/strided_copy.h"

namespace idaten::cli {
namespace {

static_assert(std::endian::native == std::endian::little);

constexpr std::string_view magic = "\x93NUMPY";

// In the order of the enumerators. NumPy has no bf16.
constexpr auto type_codes = std::to_array<std::string_view>(
    {"f4", "f2", "", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "b1"});
static_assert(type_codes.size() == dtypes.size());

struct Header {
  ir::TensorType type;
  bool big_endian = false;
  bool column_major = false;
};

// The header is a Python dictionary: {'descr': '<f4', 'fortran_order': False, 'shape': (1, 3), }
class HeaderParser {
 public:
  explicit HeaderParser(std::string_view text) : rest_(text) {}

  Header parse() {
    std::optional<std::string_view> description;
    std::optional<bool> column_major;
    std::optional<Shape> shape;
    read_list("{", "}", [&] {
      const std::string_view key = read_string();
      require(accept(":"));
      if (key == "descr") {
        description = accept("[") ? fail_on_type("a record") : read_string();
      } else if (key == "fortran_order") {
        column_major = accept("True");
        require(*column_major || accept("False"));
      } else {
        require(key == "shape");
        shape.emplace();
        read_list("(", ")", [&] { shape->push_back(read_extent()); });
      }
    });
    require(description && column_major && shape);
    return {{find_dtype(*description), *shape}, description->starts_with('>'), *column_major};
  }

 private:
  static void require(bool condition) {
    if (!condition) {
      fail(ErrorCode::InvalidFile, "the .npy header is damaged");
    }
  }

  [[noreturn]] static std::string_view fail_on_type(std::string_view type) {
    fail(ErrorCode::Unsupported, "the element type is {}; only real numbers and booleans are read",
         containers::printable(type));
  }

  static DType find_dtype(std::string_view description) {
    const size_t start = std::min(description.find_first_not_of("<>|="), description.size());
    const auto found = std::ranges::find(type_codes, description.substr(start));
    if (found == type_codes.end() || found->empty()) {
      fail_on_type(description);
    }
    return static_cast<DType>(found - type_codes.begin());
  }

  void skip_spaces() { rest_.remove_prefix(std::min(rest_.find_first_not_of(' '), rest_.size())); }

  bool accept(std::string_view word) {
    skip_spaces();
    const bool found = rest_.starts_with(word);
    rest_.remove_prefix(found ? word.size() : 0);
    return found;
  }

  template <typename ReadItem>
  void read_list(std::string_view open, std::string_view close, const ReadItem& read_item) {
    require(accept(open));
    for (bool may_continue = true; !accept(close); may_continue = accept(",")) {
      require(may_continue);
      read_item();
    }
  }

  std::string_view read_string() {
    const std::string_view quote = accept("\"") ? "\"" : "'";
    require(quote == "\"" || accept(quote));
    const std::string_view text = rest_.substr(0, rest_.find(quote));
    rest_.remove_prefix(text.size());
    require(accept(quote));
    return text;
  }

  size_t read_extent() {
    skip_spaces();
    size_t extent = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), extent);
    require(error == std::errc() && extent != dynamic);
    rest_.remove_prefix(end - rest_.data());
    accept("L");  // Python 2 marks long integers.
    return extent;
  }

  std::string_view rest_;
};

class NpyReader {
 public:
  explicit NpyReader(const File& file) : file_(file) {}

  ir::Literal read() {
    const Header header = HeaderParser(read_header_text()).parse();
    const size_t bytes = header.type.bytes();
    require_bytes(bytes);
    platform::require_memory(bytes, "the array");
    ir::Literal array(header.type);
    file_.read(position_, array.bytes);

    const size_t width = size_of(header.type.dtype);
    for (size_t start = 0; header.big_endian && start < bytes; start += width) {
      std::ranges::reverse(std::span(array.bytes).subspan(start, width));
    }
    if (header.type.dtype == DType::Bool) {
      std::ranges::replace_if(
          array.bytes, [](std::byte value) { return value != std::byte{0}; }, std::byte{1});
    }
    return header.column_major ? to_row_major(array) : std::move(array);
  }

 private:
  static ir::Literal to_row_major(const ir::Literal& array) {
    const Shape& shape = array.type.shape;
    ir::AxisOrder reversed;
    for (size_t axis = shape.rank(); axis-- > 0;) {
      reversed.push_back(axis);
    }
    ir::Literal result(array.type);
    reference::strided_copy(array.type, array.bytes.data(), ir::dense_strides(shape, reversed),
                            result.bytes.data(), ir::dense_strides(shape));
    return result;
  }

  void require_bytes(size_t count) const {
    if (count > file_.size() - position_) {
      fail(ErrorCode::InvalidFile, "the file is cut short: {} bytes should follow byte {}, not {}",
           count, position_, file_.size() - position_);
    }
  }

  std::string take(size_t count) {
    require_bytes(count);
    std::string text(count, '\0');
    file_.read(position_, std::as_writable_bytes(std::span(text)));
    position_ += count;
    return text;
  }

  uint32_t take_number(size_t width) {
    uint32_t number = 0;
    take(width).copy(reinterpret_cast<char*>(&number), width);
    return number;
  }

  std::string read_header_text() {
    if (const std::string start = take(std::min<uint64_t>(magic.size(), file_.size()));
        start != magic) {
      fail(ErrorCode::InvalidFile, "not an .npy file{}",
           start.starts_with("PK") ? "; unzip an .npz archive to get its .npy files" : "");
    }
    const uint32_t major = take_number(1);
    const uint32_t minor = take_number(1);
    if (major < 1 || major > 3) {
      fail(ErrorCode::Unsupported, "the .npy version is {}.{}; versions 1 to 3 are read", major,
           minor);
    }
    return take(take_number(major == 1 ? 2 : 4));
  }

  const File& file_;
  uint64_t position_ = 0;
};

// Version 1 holds any header: there are at most eight extents.
std::string make_header(const ir::TensorType& type) {
  const std::string_view code = type_codes[static_cast<size_t>(type.dtype)];
  if (code.empty()) {
    fail(ErrorCode::Unsupported, "an .npy file cannot hold {}", name_of(type.dtype));
  }
  const std::string dictionary = formatted(
      "{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}{}), }}",
      size_of(type.dtype) == 1 ? '|' : '<', code,
      fmt::join(type.shape.begin(), type.shape.end(), ", "), type.shape.rank() == 1 ? "," : "");
  constexpr size_t prefix = magic.size() + 4;
  constexpr size_t data_alignment = 64;
  const size_t length = round_up(prefix + dictionary.size() + 1, data_alignment) - prefix;
  const std::string version_and_length = {1, 0, static_cast<char>(length),
                                          static_cast<char>(length >> 8)};
  return std::string(magic) + version_and_length + formatted("{:{}}\n", dictionary, length - 1);
}

}  // namespace

ir::Literal read_npy(const std::filesystem::path& path) {
  const File file(path);
  return with_subject(path.native(), [&] { return NpyReader(file).read(); });
}

void write_npy(const std::filesystem::path& path, const ir::TensorView& tensor) {
  const std::string header = with_subject(path.native(), [&] { return make_header(tensor.type); });
  PartialFile file(path);
  file.append(std::as_bytes(std::span(header)));
  file.append({tensor.data, tensor.type.bytes()});
  file.commit();
}

}  // namespace idaten::cli
