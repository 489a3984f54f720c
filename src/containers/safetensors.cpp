#include "containers/safetensors.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <array>
#include <memory>
#include <span>

#include "base/error.h"
#include "base/file.h"
#include "containers/checks.h"

namespace idaten::containers {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// The format's own limit on a header; an index is held to it too.
constexpr uint64_t max_json_bytes = 100'000'000;

bool is_present(const fs::path& path) {
  // A dangling link counts, so that opening it reports which file is missing.
  std::error_code ignored;
  return exists(fs::symlink_status(path, ignored));
}

// Null if there is no such member, or `object` is something else.
const json& member(const json& object, std::string_view key) {
  static const json null;
  const auto found = object.find(key);
  return found == object.end() ? null : *found;
}

bool is_size_list(const json& list) {
  return list.is_array() && std::ranges::all_of(list, &json::is_number_unsigned);
}

bool is_attention_mask(std::string_view name, std::string_view dtype) {
  return (dtype == "BOOL" || dtype == "U8") &&
         (name.ends_with(".attn.bias") || name.ends_with(".crossattention.bias"));
}

std::string read_header(const File& file) {
  // The header's length, and the brace that it must begin with.
  std::array<char, 9> start{};
  if (file.size() >= start.size()) {
    file.read(0, std::as_writable_bytes(std::span(start)));
  }
  uint64_t length = 0;
  std::copy_n(start.data(), sizeof length, reinterpret_cast<char*>(&length));
  if (start.back() != '{' || length > max_json_bytes) {
    fail(ErrorCode::InvalidFile, "not a safetensors file");
  }
  if (sizeof length + length > file.size()) {
    fail(ErrorCode::InvalidFile,
         "the header ends at byte {} but the file has {}; the download is probably incomplete",
         sizeof length + length, file.size());
  }
  std::string header(static_cast<size_t>(length), '\0');
  file.read(sizeof length, std::as_writable_bytes(std::span(header)));
  return header;
}

std::vector<TensorEntry> parse_entries(const json& header) {
  std::vector<TensorEntry> entries;
  UnsupportedTypes unsupported;
  for (const auto& [name, description] : header.get_ref<const json::object_t&>()) {
    if (name == "__metadata__") {
      continue;
    }
    const auto* dtype = member(description, "dtype").get_ptr<const std::string*>();
    const json& shape = member(description, "shape");
    const json& offsets = member(description, "data_offsets");
    if (dtype == nullptr || !is_size_list(shape) || shape.size() > Shape::max_rank ||
        !is_size_list(offsets) || offsets.size() != 2 || offsets[1] < offsets[0]) {
      fail(ErrorCode::InvalidFile, "tensor {} lacks a valid dtype, shape or data_offsets",
           printable(name));
    }
    const auto* format = std::ranges::find(quant::formats, *dtype, &quant::FormatInfo::name);
    if (format == quant::formats.end() || format->block_elements != 1) {
      if (!is_attention_mask(name, *dtype)) {
        unsupported.add(*dtype, name);
      }
      continue;
    }

    TensorEntry entry{name, format->format, {}, offsets[0].get<uint64_t>()};
    for (const json& extent : shape) {
      entry.shape.push_back(extent.get<size_t>());
    }
    const uint64_t held = offsets[1].get<uint64_t>() - entry.offset;
    if (const uint64_t needed = tensor_bytes(name, entry.format, entry.shape); held != needed) {
      fail(ErrorCode::InvalidFile, "tensor {} has {} bytes, but {} {} takes {}", printable(name),
           held, *dtype, entry.shape.to_string(), needed);
    }
    entries.push_back(std::move(entry));
  }
  unsupported.throw_if_any("use the model's F32, F16 or BF16 weights, or a GGUF file");
  return entries;
}

TensorMap read_file(const fs::path& path) {
  const auto file = std::make_shared<const File>(path);
  reject_lfs_pointer(*file);
  return with_subject(path.string(), [&] {
    const std::string text = read_header(*file);
    const json header = json::parse(text, nullptr, false);
    if (!header.is_object()) {
      fail(ErrorCode::InvalidFile, "the header is not valid JSON");
    }
    return open_tensors(parse_entries(header), file, sizeof(uint64_t) + text.size());
  });
}

TensorMap read_shards(const fs::path& folder) {
  TensorMap tensors;
  for (const std::string& name : read_shard_names(folder / safetensors_index)) {
    TensorMap shard = read_file(folder / name);
    tensors.merge(shard);
    if (!shard.empty()) {
      fail(ErrorCode::InvalidFile, "{}: tensor {} is also in another shard",
           (folder / name).string(), printable(shard.begin()->first));
    }
  }
  return tensors;
}

[[noreturn]] void fail_without_weights(const fs::path& folder) {
  std::error_code error;
  std::set<fs::path> gguf_files;
  for (fs::directory_iterator entry(folder, error), end; entry != end; entry.increment(error)) {
    if (entry->path().extension() == ".gguf") {
      gguf_files.insert(entry->path());
    }
  }
  if (error) {
    fail(error == std::errc::no_such_file_or_directory ? ErrorCode::NotFound : ErrorCode::Io,
         "{}: {}", folder.string(), error.message());
  }
  if (!gguf_files.empty()) {
    fail(ErrorCode::NotFound, "{}: the folder has no {}; name the GGUF file itself, as in {}",
         folder.string(), safetensors_file, gguf_files.begin()->string());
  }
  if (is_present(folder / "pytorch_model.bin") ||
      is_present(folder / "pytorch_model.bin.index.json")) {
    fail(ErrorCode::Unsupported,
         "{}: the weights are a Python pickle (pytorch_model.bin); convert them to safetensors",
         folder.string());
  }
  fail(ErrorCode::NotFound, "{}: the folder has neither {} nor {}", folder.string(),
       safetensors_file, safetensors_index);
}

}  // namespace

TensorMap read_safetensors(const fs::path& folder) {
  if (is_present(folder / safetensors_file)) {
    return read_file(folder / safetensors_file);
  }
  if (is_present(folder / safetensors_index)) {
    return read_shards(folder);
  }
  fail_without_weights(folder);
}

std::set<std::string> read_shard_names(const fs::path& index) {
  const json document = json::parse(read_text_file(index, max_json_bytes), nullptr, false);
  const json& weight_map = member(document, "weight_map");
  if (!weight_map.is_object() || weight_map.empty() ||
      !std::ranges::all_of(weight_map, &json::is_string)) {
    fail(ErrorCode::InvalidFile, "{}: not JSON with a weight_map from tensors to files",
         index.string());
  }
  std::set<std::string> names;
  for (const json& value : weight_map) {
    // Names are judged as written, not resolved: in the hub's cache every file links to elsewhere.
    const auto& name = value.get_ref<const std::string&>();
    if (!stays_inside(name)) {
      fail(ErrorCode::InvalidFile, "{}: the shard {} is outside the folder", index.string(),
           printable(name));
    }
    names.insert(name);
  }
  return names;
}

}  // namespace idaten::containers
