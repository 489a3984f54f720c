#include "containers/gguf_reader.h"

#include <algorithm>
#include <cstring>
#include <iterator>
#include <memory>
#include <set>
#include <span>
#include <type_traits>
#include <utility>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/file.h"
#include "containers/checks.h"
#include "containers/gguf_format.h"
#include "containers/gguf_shards.h"

namespace idaten::containers {
namespace {

// The largest vocabularies take about 15 MB. The limit keeps a damaged count in a large file from
// claiming all memory.
constexpr uint64_t max_header_bytes = uint64_t{256} << 20;

// Reads the header front to back through a buffer.
class Cursor {
 public:
  explicit Cursor(const File& file) : file_(file) {}

  uint64_t position() const { return position_; }

  // Call before allocating for `count` items that each take at least `bytes` of the file.
  void require(uint64_t count, uint64_t bytes) const {
    if (count > (file_.size() - position_) / bytes) {
      fail(ErrorCode::InvalidFile,
           "the header runs past the end of the file, at byte {}; the download is probably "
           "incomplete",
           file_.size());
    }
    if (count > (max_header_bytes - position_) / bytes) {
      fail(ErrorCode::InvalidFile, "the header claims more than {} bytes; the file is damaged",
           max_header_bytes);
    }
  }

  void read_bytes(std::span<std::byte> out) {
    require(out.size(), 1);
    while (!out.empty()) {
      if (unread_.empty()) {
        unread_ = std::span(buffer_).first(static_cast<size_t>(std::min<uint64_t>(
            {buffer_.size(), file_.size() - position_, max_header_bytes - position_})));
        file_.read(position_, unread_);
      }
      const size_t count = std::min(out.size(), unread_.size());
      std::copy_n(take(count), count, out.data());
      out = out.subspan(count);
    }
  }

  template <typename Value>
  Value read() {
    if constexpr (std::is_same_v<Value, std::string>) {
      const size_t size = read_count(1);
      if (size <= unread_.size()) {
        return std::string(reinterpret_cast<const char*>(take(size)), size);
      }
      std::string text(size, '\0');
      read_bytes(std::as_writable_bytes(std::span(text)));
      return text;
    } else if constexpr (std::is_same_v<Value, bool>) {
      return read<uint8_t>() != 0;
    } else {
      Value value{};
      if (sizeof value <= unread_.size()) {
        std::memcpy(&value, take(sizeof value), sizeof value);
      } else {
        read_bytes(std::as_writable_bytes(std::span(&value, 1)));
      }
      return value;
    }
  }

  template <typename Element>
  std::vector<Element> read_list() {
    const size_t count =
        read_count(std::is_same_v<Element, std::string> ? sizeof(uint64_t) : sizeof(Element));
    std::vector<Element> list;
    list.reserve(count);
    std::generate_n(std::back_inserter(list), count, [this] { return read<Element>(); });
    return list;
  }

  size_t read_count(uint64_t least_item_bytes) {
    const auto count = read<uint64_t>();
    require(count, least_item_bytes);
    return static_cast<size_t>(count);
  }

 private:
  // From the buffer, which holds nothing beyond the limit.
  const std::byte* take(size_t count) {
    const std::byte* bytes = unread_.data();
    unread_ = unread_.subspan(count);
    position_ += count;
    return bytes;
  }

  const File& file_;
  std::vector<std::byte> buffer_ = std::vector<std::byte>(size_t{128} << 10);
  std::span<std::byte> unread_;
  uint64_t position_ = 0;
};

template <size_t Alternative = 0>
MetadataValue read_value(Cursor& cursor, std::string_view key, uint32_t type, bool is_list) {
  if constexpr (Alternative == gguf::scalar_types) {
    if (type == gguf::list_type) {
      fail(ErrorCode::Unsupported, "the metadata value {} is a list of lists", printable(key));
    }
    fail(ErrorCode::InvalidFile, "the metadata value {} has the unknown type {}", printable(key),
         type);
  } else {
    if (type != gguf::value_type(Alternative)) {
      return read_value<Alternative + 1>(cursor, key, type, is_list);
    }
    using Scalar = std::variant_alternative_t<Alternative, MetadataValue>;
    if (is_list) {
      return cursor.read_list<Scalar>();
    }
    return cursor.read<Scalar>();
  }
}

void check_signature(Cursor& cursor, uint64_t file_size) {
  if (file_size == 0) {
    fail(ErrorCode::InvalidFile, "the file is empty");
  }
  std::string start(static_cast<size_t>(std::min<uint64_t>(gguf::magic.size(), file_size)), '\0');
  cursor.read_bytes(std::as_writable_bytes(std::span(start)));
  if (!gguf::magic.starts_with(start)) {
    fail(ErrorCode::InvalidFile,
         "not a GGUF file; a model is a .gguf file or a whole Hugging Face folder");
  }
  const auto version = cursor.read<uint32_t>();
  if (version != 0 && (version & 0xffffU) == 0) {
    fail(ErrorCode::Unsupported, "the file is big-endian; use a little-endian one");
  }
  if (version != 2 && version != 3) {
    fail(ErrorCode::Unsupported, "the file is GGUF version {}; versions 2 and 3 are supported",
         version);
  }
}

struct Preamble {
  size_t tensor_count = 0;
  Metadata metadata;
};

Preamble read_preamble(Cursor& cursor, uint64_t file_size) {
  constexpr uint64_t least_tensor_bytes = 8 + 4 + 4 + 8;  // Name, rank, type and offset.
  constexpr uint64_t least_entry_bytes = 8 + 4 + 1;       // Key, type and value.
  check_signature(cursor, file_size);
  Preamble preamble{cursor.read_count(least_tensor_bytes)};
  for (size_t left = cursor.read_count(least_entry_bytes); left > 0; --left) {
    auto key = cursor.read<std::string>();
    if (preamble.metadata.entries().contains(key)) {
      fail(ErrorCode::InvalidFile, "the metadata key {} appears twice", printable(key));
    }
    const auto type = cursor.read<uint32_t>();
    const bool is_list = type == gguf::list_type;
    MetadataValue value =
        read_value(cursor, key, is_list ? cursor.read<uint32_t>() : type, is_list);
    preamble.metadata.set(std::move(key), std::move(value));
  }
  return preamble;
}

Shape read_shape(Cursor& cursor, std::string_view name) {
  const auto rank = cursor.read<uint32_t>();
  if (rank > Shape::max_rank) {
    fail(ErrorCode::InvalidFile, "tensor {} has {} dimensions", printable(name), rank);
  }
  Shape shape;
  for (size_t axis = 0; axis < rank; ++axis) {
    shape.push_back(0);
  }
  for (size_t axis = rank; axis > 0; --axis) {
    shape[axis - 1] = static_cast<size_t>(std::min<uint64_t>(cursor.read<uint64_t>(), dynamic));
  }
  return shape;
}

std::string type_name(uint32_t type) {
  const bool known =
      type < gguf::tensor_type_names.size() && !gguf::tensor_type_names[type].empty();
  return known ? std::string(gguf::tensor_type_names[type]) : formatted("number {}", type);
}

std::vector<TensorEntry> read_entries(Cursor& cursor, size_t count, uint64_t alignment) {
  std::vector<TensorEntry> entries;
  UnsupportedTypes unsupported;
  for (size_t index = 0; index < count; ++index) {
    TensorEntry& entry = entries.emplace_back();
    entry.name = cursor.read<std::string>();
    entry.shape = read_shape(cursor, entry.name);
    const std::string type = type_name(cursor.read<uint32_t>());
    const auto format = std::ranges::find(quant::formats, type, &quant::FormatInfo::name);
    if (format == quant::formats.end()) {
      unsupported.add(type, entry.name);
    } else {
      entry.format = format->format;
    }
    entry.offset = cursor.read<uint64_t>();
    if (entry.offset % alignment != 0) {
      fail(ErrorCode::InvalidFile, "tensor {} has the offset {}, which is not a multiple of {}",
           printable(entry.name), entry.offset, alignment);
    }
  }
  unsupported.throw_if_any("use a file whose weights are F32, F16, BF16 or quantised by llama.cpp");
  return entries;
}

TensorSet read_one_file(const std::filesystem::path& path, bool with_tensors) {
  const auto file = std::make_shared<const File>(path);
  reject_lfs_pointer(*file);
  return with_subject(path.string(), [&] {
    Cursor cursor(*file);
    auto [tensor_count, metadata] = read_preamble(cursor, file->size());
    if (!with_tensors) {
      return TensorSet{std::move(metadata)};
    }
    const uint64_t alignment = gguf::alignment(metadata);
    const std::vector<TensorEntry> entries = read_entries(cursor, tensor_count, alignment);
    const uint64_t data_start = round_up(cursor.position(), alignment);
    return TensorSet{std::move(metadata), open_tensors(entries, file, data_start)};
  });
}

// What a file says of its place in a split model.
struct Split {
  uint64_t index;
  uint64_t count;
  uint64_t tensors;  // Of the whole model.

  bool operator==(const Split&) const = default;
};

// The keys go, since they would be wrong in a file that is written from the whole model.
Split take_split(const std::filesystem::path& path, Metadata& metadata) {
  const auto take = [&](std::string_view key) {
    const uint64_t value =
        with_subject(path.string(), [&] { return metadata.count(key).value_or(0); });
    metadata.erase(key);
    return value;
  };
  return {take("split.no"), std::max<uint64_t>(take("split.count"), 1),
          take("split.tensors.count")};
}

TensorSet read_shard(const std::string& path, const Split& expected, bool with_tensors) {
  if (std::error_code error; !std::filesystem::exists(path, error) && !error) {
    fail(ErrorCode::NotFound, "{}: shard {} of {} is missing; all shards must be in one folder",
         path, expected.index + 1, expected.count);
  }
  TensorSet shard = read_one_file(path, with_tensors);
  if (const Split found = take_split(path, shard.metadata); found != expected) {
    fail(ErrorCode::InvalidFile,
         "{}: this is shard {} of {} of a model with {} tensors, where shard {} of {} of one with "
         "{} belongs",
         path, found.index + 1, found.count, found.tensors, expected.index + 1, expected.count,
         expected.tensors);
  }
  return shard;
}

// Only the first shard has the model's metadata.
TensorSet read_model(const std::filesystem::path& path, bool with_tensors) {
  TensorSet named = read_one_file(path, with_tensors);
  const Split split = take_split(path, named.metadata);
  if (split.count == 1 || (split.index == 0 && !with_tensors)) {
    return named;
  }
  const std::vector<std::string> names = gguf_shard_names(path.string());
  if (names.size() != split.count || split.index >= split.count ||
      names[split.index] != path.string()) {
    fail(ErrorCode::InvalidFile,
         "{0}: this is shard {1} of {2} of a split model, so its name must end in "
         "-{1:05}-of-{2:05}.gguf",
         path.string(), split.index + 1, split.count);
  }
  const auto shard_at = [&](size_t index) {
    return index == split.index
               ? std::move(named)
               : read_shard(names[index], {index, split.count, split.tensors}, with_tensors);
  };
  TensorSet whole = shard_at(0);
  for (size_t index = 1; with_tensors && index < names.size(); ++index) {
    TensorMap tensors = shard_at(index).tensors;
    whole.tensors.merge(tensors);
    if (!tensors.empty()) {
      fail(ErrorCode::InvalidFile,
           "{}: tensor {} is in an earlier shard too; the shards are not of one set", names[index],
           printable(tensors.begin()->first));
    }
  }
  if (with_tensors && whole.tensors.size() != split.tensors) {
    fail(ErrorCode::InvalidFile, "{}: the shards hold {} tensors, not {}; they are not of one set",
         path.string(), whole.tensors.size(), split.tensors);
  }
  return whole;
}

}  // namespace

TensorSet read_gguf(const std::filesystem::path& path) {
  return read_model(path, true);
}

Metadata read_gguf_metadata(const std::filesystem::path& path) {
  return read_model(path, false).metadata;
}

bool is_gguf(const File& file) {
  std::string start(gguf::magic.size(), '\0');
  if (file.size() >= start.size()) {
    file.read(0, std::as_writable_bytes(std::span(start)));
  }
  return start == gguf::magic;
}

void reject_gguf_folder(const std::filesystem::path& folder, std::string_view missing) {
  std::error_code error;
  std::set<std::filesystem::path> files;
  for (std::filesystem::directory_iterator entry(folder, error), end; entry != end;
       entry.increment(error)) {
    if (entry->path().extension() == ".gguf") {
      files.insert(entry->path());
    }
  }
  if (error) {
    fail(error == std::errc::no_such_file_or_directory ? ErrorCode::NotFound : ErrorCode::Io,
         "{}: {}", folder.string(), error.message());
  }
  if (!files.empty()) {
    fail(ErrorCode::NotFound, "{}: the folder has no {}; name the GGUF file itself, as in {}",
         folder.string(), missing, files.begin()->string());
  }
}

}  // namespace idaten::containers
