#include "containers/safetensors.h"

#include <algorithm>
#include <array>
#include <memory>
#include <span>

#include "base/error.h"
#include "base/file.h"
#include "containers/checks.h"
#include "containers/gguf_reader.h"
#include "containers/mxfp4_pairs.h"
#include "json/json_file.h"

namespace idaten::containers {
namespace {

namespace fs = std::filesystem;

// The format's own limit on a header.
constexpr uint64_t max_json_bytes = 100'000'000;

bool is_size_list(const Json& list) {
  return list.is_array() && std::ranges::all_of(list, &Json::is_number_unsigned);
}

// A causal mask, or BERT's list of positions.
bool is_derived_buffer(std::string_view name, std::string_view dtype) {
  if (dtype == "I64") {
    return name.ends_with("embeddings.position_ids");
  }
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

std::vector<TensorEntry> parse_entries(const Json& header) {
  std::vector<TensorEntry> entries;
  UnsupportedTypes unsupported;
  for (const auto& [name, description] : header.get_ref<const Json::object_t&>()) {
    if (name == "__metadata__") {
      continue;
    }
    const auto* dtype = member(description, "dtype").get_ptr<const std::string*>();
    const Json& shape = member(description, "shape");
    const Json& offsets = member(description, "data_offsets");
    if (dtype == nullptr || !is_size_list(shape) || shape.size() > Shape::max_rank ||
        !is_size_list(offsets) || offsets.size() != 2 || offsets[1] < offsets[0]) {
      fail(ErrorCode::InvalidFile, "tensor {} lacks a valid dtype, shape or data_offsets",
           printable(name));
    }
    const auto format = std::ranges::find(quant::formats, *dtype, &quant::FormatInfo::name);
    const bool is_raw = is_mxfp4_part(name, *dtype);
    if (!is_raw && (format == quant::formats.end() || format->block_elements != 1)) {
      if (!is_derived_buffer(name, *dtype)) {
        unsupported.add(*dtype, name);
      }
      continue;
    }

    TensorEntry entry{name,
                      is_raw ? quant::Format::MXFP4 : format->format,
                      {},
                      offsets[0].get<uint64_t>(),
                      is_raw};
    for (const Json& extent : shape) {
      entry.shape.push_back(
          static_cast<size_t>(std::min<uint64_t>(extent.get<uint64_t>(), dynamic)));
    }
    const uint64_t held = offsets[1].get<uint64_t>() - entry.offset;
    if (const uint64_t needed = entry.bytes(); held != needed) {
      fail(ErrorCode::InvalidFile, "tensor {} has {} bytes, but {} {} takes {}", printable(name),
           held, *dtype, entry.shape.to_string(), needed);
    }
    entries.push_back(std::move(entry));
  }
  unsupported.throw_if_any("use the model's F32, F16 or BF16 weights, or a GGUF file");
  return entries;
}

// The halves of an MXFP4 tensor may be in different files.
TensorMap read_file(const fs::path& path, ByteTensors& halves) {
  const auto file = std::make_shared<const File>(path);
  reject_lfs_pointer(*file);
  return with_subject(path.string(), [&] {
    const std::string text = read_header(*file);
    const JsonTree header =
        with_subject("the header is not valid JSON", [&] { return parse_json_object(text); });
    const std::vector<TensorEntry> entries = parse_entries(header);
    const uint64_t start = sizeof(uint64_t) + text.size();
    for (const TensorEntry& entry : entries) {
      if (entry.is_raw &&
          !halves.emplace(entry.name, ByteTensor{entry.shape, file, start + entry.offset}).second) {
        fail(ErrorCode::InvalidFile, "tensor {} is also in another shard", printable(entry.name));
      }
    }
    return open_tensors(entries, file, start);
  });
}

TensorMap read_shards(const fs::path& folder, ByteTensors& halves) {
  TensorMap tensors;
  for (const std::string& name : read_shard_names(folder / safetensors_index)) {
    TensorMap shard = read_file(folder / name, halves);
    tensors.merge(shard);
    if (!shard.empty()) {
      fail(ErrorCode::InvalidFile, "{}: tensor {} is also in another shard",
           (folder / name).string(), printable(shard.begin()->first));
    }
  }
  return tensors;
}

[[noreturn]] void fail_without_weights(const fs::path& folder) {
  reject_gguf_folder(folder, safetensors_file);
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

bool is_present(const fs::path& path) {
  std::error_code ignored;
  return exists(fs::symlink_status(path, ignored));
}

TensorMap read_safetensors(const fs::path& folder) {
  const bool is_one_file = is_present(folder / safetensors_file);
  if (!is_one_file && !is_present(folder / safetensors_index)) {
    fail_without_weights(folder);
  }
  ByteTensors halves;
  TensorMap tensors =
      is_one_file ? read_file(folder / safetensors_file, halves) : read_shards(folder, halves);
  with_subject(folder.string(), [&] { add_mxfp4_pairs(halves, tensors); });
  return tensors;
}

std::set<std::string> read_shard_names(const fs::path& index) {
  const JsonTree document = read_json_object(index);
  const Json& weight_map = member(document, "weight_map");
  if (!weight_map.is_object() || weight_map.empty() ||
      !std::ranges::all_of(weight_map, &Json::is_string)) {
    fail(ErrorCode::InvalidFile, "{}: there is no weight_map from tensors to files",
         index.string());
  }
  std::set<std::string> names;
  for (const Json& value : weight_map) {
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
