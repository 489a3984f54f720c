// The parts of File and MappedFile that call Windows.
#include <windows.h>

#include <memory>
#include <system_error>

#include "base/error.h"
#include "base/mapped_file.h"

namespace idaten {
namespace {

using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;

[[noreturn]] void fail_with_last_error(const std::filesystem::path& path) {
  const DWORD number = GetLastError();
  const bool missing = number == ERROR_FILE_NOT_FOUND || number == ERROR_PATH_NOT_FOUND;
  fail(missing ? ErrorCode::NotFound : ErrorCode::Io, "{}: {}", path.string(),
       std::system_category().message(static_cast<int>(number)));
}

}  // namespace

File::File(std::filesystem::path path) : path_(std::move(path)) {
  // Reads that are not overlapped take turns. Backup semantics let a folder open, to be refused
  // with a better reason than "access denied".
  handle_ = CreateFileW(path_.c_str(), GENERIC_READ,
                        FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                        OPEN_EXISTING, FILE_FLAG_OVERLAPPED | FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (handle_ == INVALID_HANDLE_VALUE) {
    fail_with_last_error(path_);
  }
  BY_HANDLE_FILE_INFORMATION status{};
  if (GetFileType(handle_) != FILE_TYPE_DISK || GetFileInformationByHandle(handle_, &status) == 0 ||
      (status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
    CloseHandle(handle_);
    fail(ErrorCode::Io, "{}: not a regular file", path_.string());
  }
  size_ = uint64_t{status.nFileSizeHigh} << 32 | status.nFileSizeLow;
}

File::~File() {
  CloseHandle(handle_);
}

size_t File::read_some(uint64_t offset, std::span<std::byte> out) const {
  // The file's own handle would also be signalled by another thread's read.
  const Handle done(CreateEventW(nullptr, TRUE, FALSE, nullptr), CloseHandle);
  if (!done) {
    fail_with_last_error(path_);
  }
  OVERLAPPED request{};
  request.Offset = static_cast<DWORD>(offset);
  request.OffsetHigh = static_cast<DWORD>(offset >> 32);
  request.hEvent = done.get();
  const bool started =
      ReadFile(handle_, out.data(), static_cast<DWORD>(out.size()), nullptr, &request) != 0 ||
      GetLastError() == ERROR_IO_PENDING;
  if (DWORD count = 0; started && GetOverlappedResult(handle_, &request, &count, TRUE) != 0) {
    return count;
  }
  if (GetLastError() != ERROR_HANDLE_EOF) {
    fail_with_last_error(path_);
  }
  return 0;
}

void* MappedFile::map(const File& file, size_t size) {
  // The view keeps the mapping alive.
  const Handle mapping(CreateFileMappingW(file.handle_, nullptr, PAGE_READONLY, 0, 0, nullptr),
                       CloseHandle);
  void* address = mapping ? MapViewOfFile(mapping.get(), FILE_MAP_READ, 0, 0, size) : nullptr;
  if (address == nullptr) {
    fail_with_last_error(file.path());
  }
  return address;
}

void MappedFile::unmap() const {
  UnmapViewOfFile(address_);
}

}  // namespace idaten
