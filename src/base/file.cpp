#include "base/file.h"

#include <algorithm>
#include <utility>

#include "base/error.h"

namespace idaten {
namespace {

constinit thread_local OpenedFiles* innermost = nullptr;

}  // namespace

OpenedFiles::OpenedFiles() : outer_(std::exchange(innermost, this)) {}

OpenedFiles::~OpenedFiles() {
  innermost = outer_;
}

// Delegating makes the destructor run if the body throws.
File::File(std::filesystem::path path) : File(std::move(path), Unnoted()) {
  for (OpenedFiles* list = innermost; list != nullptr; list = list->outer_) {
    list->stamps_.push_back(stamp_);
  }
}

void File::read(uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const size_t count = read_some(offset, out.first(std::min(out.size(), largest_transfer)));
    if (count == 0) {
      fail(ErrorCode::InvalidFile, "{}: the file ends before byte {}; it is probably incomplete",
           path_.string(), offset + out.size());
    }
    offset += count;
    out = out.subspan(count);
  }
}

void File::check_unchanged() const {
  if (modified_now() != stamp_.modified) {
    fail(ErrorCode::InvalidFile, "{}: the file has changed since it was opened; load it again",
         path_.string());
  }
}

std::string read_text_file(const std::filesystem::path& path, size_t max_bytes) {
  const File file(path);
  if (file.size() > max_bytes) {
    fail(ErrorCode::InvalidFile, "{}: the file has {} bytes, over the limit of {}", path.string(),
         file.size(), max_bytes);
  }
  reject_lfs_pointer(file);
  std::string text(static_cast<size_t>(file.size()), '\0');
  file.read(0, std::as_writable_bytes(std::span(text)));
  if (text.starts_with("\xEF\xBB\xBF")) {
    text.erase(0, 3);
  }
  return text;
}

void reject_lfs_pointer(const File& file) {
  constexpr std::string_view marker = "version https://git-lfs.github.com/spec/";
  if (file.size() < marker.size()) {
    return;
  }
  std::string start(marker.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  if (start == marker) {
    fail(ErrorCode::InvalidFile,
         "{}: this is a Git LFS pointer, not the file itself; run `git lfs pull` in its repository",
         file.path().string());
  }
}

bool may_replace(const std::filesystem::path& path, std::string_view opening) {
  if (std::error_code ignored; !std::filesystem::is_regular_file(path, ignored)) {
    return true;
  }
  const File file(path);
  std::string start(std::min<uint64_t>(opening.size(), file.size()), '\0');
  file.read(0, std::as_writable_bytes(std::span(start)));
  return opening.starts_with(start);
}

}  // namespace idaten
