#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "base/error.h"
#include "base/system_error.h"

namespace idaten {

File::File(std::filesystem::path path) : path_(std::move(path)) {
  // Without O_NONBLOCK, opening a named pipe waits for a writer.
  descriptor_ = ::open(path_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor_ < 0) {
    fail_with_errno(path_.native());
  }
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    ::close(descriptor_);
    fail(ErrorCode::Io, "{}: not a regular file", path_.string());
  }
  size_ = static_cast<uint64_t>(status.st_size);
}

File::~File() {
  ::close(descriptor_);
}

void File::read(uint64_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count = ::pread(descriptor_, out.data(), out.size(), static_cast<off_t>(offset));
    if (count < 0 && errno == EINTR) {
      continue;
    }
    if (count < 0) {
      fail_with_errno(path_.native());
    }
    if (count == 0) {
      fail(ErrorCode::InvalidFile, "{}: the file ends before byte {}; it is probably incomplete",
           path_.string(), offset + out.size());
    }
    offset += static_cast<uint64_t>(count);
    out = out.subspan(static_cast<size_t>(count));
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

}  // namespace idaten
