#include "frontends/tflite/bundle.h"

#include <cstdint>
#include <cstring>
#include <vector>

#include "base/error.h"
#include "base/file_names.h"
#include "frontends/tflite/parser.h"

namespace idaten::frontends::tflite {
namespace {

constexpr std::string_view member_mark = "PK\3\4";
constexpr std::string_view entry_mark = "PK\1\2";
constexpr std::string_view end_mark = "PK\5\6";
// MediaPipe puts a few bytes before the archive, so that its members are aligned.
constexpr size_t most_padding = 64;
// The end record, and the comment that may follow it.
constexpr size_t longest_end = 22 + UINT16_MAX;

std::string_view part(std::string_view bytes, uint64_t offset, uint64_t count) {
  if (offset > bytes.size() || count > bytes.size() - offset) {
    fail(ErrorCode::InvalidFile, "the bundle is damaged, or its download is incomplete");
  }
  return bytes.substr(offset, count);
}

uint64_t number(std::string_view bytes, uint64_t offset, size_t width) {
  uint64_t value = 0;
  std::memcpy(&value, part(bytes, offset, width).data(), width);
  return value;
}

std::string_view record(std::string_view bytes, uint64_t offset, std::string_view mark) {
  if (part(bytes, offset, mark.size()) != mark) {
    fail(ErrorCode::InvalidFile, "the bundle's directory is damaged, or it is in Zip64 form");
  }
  return bytes.substr(offset);
}

struct Member {
  std::string_view name;
  std::string_view content;
};

// Those that are models or bundles. Offsets are those of the zip format's three records.
std::vector<Member> list_models(std::string_view bundle) {
  const size_t tail = bundle.size() - std::min(bundle.size(), longest_end);
  const size_t found = bundle.substr(tail).rfind(end_mark);
  const size_t end = found == std::string_view::npos ? bundle.size() : tail + found;
  uint64_t next = end - number(bundle, end + 12, 4);
  // The archive's own offsets may or may not count the padding.
  const uint64_t origin = next - number(bundle, end + 16, 4);
  std::vector<Member> models;
  for (uint64_t left = number(bundle, end + 10, 2); left > 0; --left) {
    const std::string_view entry = record(bundle, next, entry_mark);
    const std::string_view name = part(entry, 46, number(entry, 28, 2));
    next += 46 + name.size() + number(entry, 30, 2) + number(entry, 32, 2);
    const std::string_view header = record(bundle, origin + number(entry, 42, 4), member_mark);
    const std::string_view content =
        part(header, 30 + number(header, 26, 2) + number(header, 28, 2), number(entry, 20, 4));
    const bool is_stored = number(entry, 10, 2) == 0;
    if (!is_stored && has_tflite_extension(name)) {
      fail(ErrorCode::InvalidFile, "the member {} is compressed; make the bundle with zip -0",
           name);
    }
    if (is_stored && (is_model(content) || is_bundle(content))) {
      models.push_back({name, content});
    }
  }
  return models;
}

}  // namespace

bool is_bundle(std::string_view bytes) {
  return !is_model(bytes) && bytes.substr(0, most_padding + member_mark.size()).find(member_mark) !=
                                 std::string_view::npos;
}

std::string_view take_member(std::string_view bundle, std::string& path) {
  const std::vector<Member> models = list_models(bundle);
  std::string names;
  for (const auto& [name, content] : models) {
    if (path == name || (path.starts_with(name) && path[name.size()] == '/')) {
      path.erase(0, name.size() + 1);
      return content;
    }
    names += formatted("{}{}", names.empty() ? "" : ", ", name);
  }
  if (models.empty()) {
    fail(ErrorCode::InvalidFile, "the archive holds no TFLite model");
  }
  if (models.size() == 1) {
    return models[0].content;
  }
  if (path.empty()) {
    fail(ErrorCode::InvalidArgument, "the bundle holds {}; add one to the path, as in /{}", names,
         models[0].name);
  }
  fail(ErrorCode::NotFound, "the bundle has no such member; it holds {}", names);
}

}  // namespace idaten::frontends::tflite
