#include "frontends/onnx/tensor_reader.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "base/narrowing.h"
#include "base/numerals.h"
#include "frontends/onnx/wire.h"
#include "frontends/packed_codes.h"

namespace idaten::frontends::onnx {
namespace {

namespace fs = std::filesystem;

enum TensorField : uint32_t {
  Dims = 1,
  DataType = 2,
  FloatData = 4,
  Int32Data = 5,
  Int64Data = 7,
  Name = 8,
  RawData = 9,
  DoubleData = 10,
  Uint64Data = 11,
  ExternalData = 13,
  DataLocation = 14,
};

uint64_t parse_count(std::string_view text) {
  const auto count = parse_whole_number<uint64_t>(text);
  if (!count) {
    fail(ErrorCode::InvalidFile, "its external data has '{}' for a count of bytes", text);
  }
  return *count;
}

ir::TensorType checked_type(DType dtype, const std::vector<int64_t>& extents) {
  ir::TensorType type = {dtype, {}};
  size_t span = size_of(type.dtype);
  for (const int64_t extent : extents) {
    if (extent < 0) {
      fail(ErrorCode::InvalidFile, "it has the extent {}", extent);
    }
    type.shape.push_back(checked_size(extent));
    span = checked_multiply(span, std::max<size_t>(type.shape.back(), 1));
  }
  return type;
}

void expect_bytes(const ir::TensorType& type, size_t bytes) {
  if (bytes != type.bytes()) {
    fail(ErrorCode::InvalidFile, "{} {} takes {} bytes, but it has {}", name_of(type.dtype),
         type.shape.to_string(), type.bytes(), bytes);
  }
}

// The low bytes of each number are the element, even of a 16-bit float.
template <typename T>
ir::Literal from_list(const ir::TensorType& type, const std::vector<T>& list) {
  const size_t size = std::min(size_of(type.dtype), sizeof(T));
  expect_bytes(type, list.size() * size);
  ir::Literal literal(type);
  for (size_t index = 0; index < literal.view().size(); ++index) {
    std::memcpy(&literal.bytes[index * size], &list[index], size);
  }
  return literal;
}

ir::ValueId add_literal(ir::Graph& graph, std::string_view name, ir::Literal literal) {
  if (literal.type.dtype == DType::Bool) {
    std::ranges::replace_if(
        literal.bytes, [](std::byte byte) { return byte != std::byte{0}; }, std::byte{1});
  }
  return graph.add_constant(std::string(name), std::move(literal));
}

bool is_within(const fs::path& folder, const fs::path& path) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

// In the Hugging Face cache a model and its data are both links into their repository's folder of
// blobs. Either blob may be a link again, into a store that the whole cache shares.
bool belongs_to(const fs::path& model, const fs::path& data) {
  const fs::path folder = fs::canonical(model.parent_path());
  const fs::path target = fs::canonical(data);
  const fs::path blob = fs::is_symlink(model) ? folder / fs::read_symlink(model) : model;
  const fs::path store = target.parent_path().parent_path();
  return is_within(folder, target) || target.parent_path() == fs::canonical(model).parent_path() ||
         target.parent_path() == fs::canonical(blob.parent_path()) ||
         (fs::exists(store / ".huggingface-shared-blobs") &&
          is_within(store.parent_path(), folder));
}

}  // namespace

struct TensorReader::Fields {
  explicit Fields(std::string_view bytes) {
    for (Message message(bytes); message.next();) {
      switch (message.field()) {
        case Dims:
          message.append_to(extents);
          break;
        case DataType:
          element_type = message.integer();
          break;
        case Name:
          name = message.bytes();
          break;
        case RawData:
          raw = message.bytes();
          break;
        case FloatData:
          read_floats(message);
          break;
        case DoubleData:
          message.append_to(doubles);
          break;
        case Int32Data:
        case Int64Data:
        case Uint64Data:
          message.append_to(integers);
          break;
        case ExternalData:
          read_external_entry(message.bytes());
          break;
        case DataLocation:
          is_external = message.integer() != 0;
          break;
        default:
          break;
      }
    }
  }

  // One packed run of floats is as good as raw data. Several have to be copied together.
  void read_floats(Message& message) {
    if (message.is_packed() && !raw && floats.empty()) {
      raw = message.bytes();
      return;
    }
    for (size_t index = 0; raw && index < raw->size() / sizeof(float); ++index) {
      floats.push_back(load_scalar<float>(DType::F32, raw->data(), index));
    }
    raw.reset();
    message.append_to(floats);
  }

  void read_external_entry(std::string_view bytes) {
    std::string_view key;
    std::string_view value;
    for (Message entry(bytes); entry.next();) {
      std::string_view& target = entry.field() == 1 ? key : value;
      target = entry.bytes();
    }
    external[key] = value;
  }

  std::string_view external_entry(std::string_view key, std::string_view otherwise = {}) const {
    return external.contains(key) ? external.at(key) : otherwise;
  }

  std::string_view name;
  int64_t element_type = 0;
  std::vector<int64_t> extents;
  std::optional<std::string_view> raw;
  std::vector<float> floats;
  std::vector<double> doubles;
  std::vector<int64_t> integers;
  bool is_external = false;
  std::map<std::string_view, std::string_view> external;
};

ConstantView TensorReader::view(std::string_view message) {
  auto fields = std::make_shared<const Fields>(message);
  return {fields->name, fields->element_type,
          [this, fields](ir::Graph& graph) { return add_to(graph, *fields); }};
}

ir::ValueId TensorReader::add_to(ir::Graph& graph, const Fields& fields) {
  const CodeType code = to_code_type(fields.element_type);
  const ir::TensorType type = checked_type(code.dtype, fields.extents);
  if (!code.is_narrow()) {
    return add_as(graph, fields, type);
  }
  ir::Graph aside;
  const ir::TensorType packed = {DType::U8, {divide_up(type.shape.elements(), 8 / code.bits)}};
  const ir::ValueId bytes = add_as(aside, fields, packed);
  return graph.add_constant(std::string(fields.name),
                            unpack_codes(aside.value(bytes).literal->bytes, code.bits, type));
}

ir::ValueId TensorReader::add_as(ir::Graph& graph, const Fields& fields,
                                 const ir::TensorType& type) {
  if (fields.is_external) {
    const std::shared_ptr<const File> file = external_file(fields.external_entry("location"));
    const uint64_t offset = parse_count(fields.external_entry("offset", "0"));
    if (fields.external.contains("length")) {
      expect_bytes(type, parse_count(fields.external_entry("length")));
    }
    if (checked_add(std::min<uint64_t>(offset, SIZE_MAX), type.bytes()) > file->size()) {
      fail(ErrorCode::InvalidFile,
           "it ends at byte {} of {}, which has {}; the download is probably incomplete",
           offset + type.bytes(), file->path().string(), file->size());
    }
    // A model may have a file for each tensor, and a process only so many open.
    constexpr size_t most_open_files = 128;
    if (external_files_.size() > most_open_files) {
      external_files_.erase(fields.external_entry("location"));
    } else if (type.dtype == DType::F32) {
      return graph.add_constant(std::string(fields.name),
                                quant::from_file(quant::Format::F32, type.shape, file, offset));
    }
    ir::Literal literal(type);
    file->read(offset, literal.bytes);
    return add_literal(graph, fields.name, std::move(literal));
  }
  if (!fields.raw) {
    return add_literal(graph, fields.name,
                       type.dtype == DType::F32   ? from_list(type, fields.floats)
                       : type.dtype == DType::F64 ? from_list(type, fields.doubles)
                                                  : from_list(type, fields.integers));
  }
  expect_bytes(type, fields.raw->size());
  if (type.dtype == DType::F32 && !fields.raw->empty()) {
    return graph.add_constant(std::string(fields.name),
                              bytes_.stored(quant::Format::F32, type.shape, *fields.raw));
  }
  // Copied from a mapping, a weight would be in memory twice until the model is loaded.
  ir::Literal literal(type);
  bytes_.reader (*fields.raw)(0, literal.bytes.size(), literal.bytes.data());
  return add_literal(graph, fields.name, std::move(literal));
}

std::shared_ptr<const File> TensorReader::external_file(std::string_view location) {
  std::shared_ptr<const File>& file = external_files_[location];
  if (file) {
    return file;
  }
  if (!bytes_.file) {
    fail(ErrorCode::InvalidArgument,
         "its data is in the file '{}', so the model must be loaded by its path", location);
  }
  const fs::path relative = fs::path(location).lexically_normal();
  const fs::path model = fs::absolute(bytes_.file->path());
  const fs::path path = model.parent_path() / relative;
  try {
    if (relative.empty() || relative.is_absolute() || *relative.begin() == ".." ||
        location.find('\0') != std::string_view::npos || !belongs_to(model, path)) {
      fail(ErrorCode::InvalidFile, "its external data '{}' is outside the model's folder",
           location);
    }
  } catch (const fs::filesystem_error& error) {
    fail(ErrorCode::NotFound, "its external data {}: {}", path.string(), error.code().message());
  }
  file = std::make_shared<const File>(path);
  return file;
}

}  // namespace idaten::frontends::onnx
