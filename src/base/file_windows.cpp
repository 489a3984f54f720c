// The parts of File, MappedFile and PartialFile that call Windows.
#include <windows.h>

#include <algorithm>
#include <memory>
#include <system_error>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/partial_file.h"

namespace idaten {
namespace {

using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;

[[noreturn]] void fail_with_last_error(const std::filesystem::path& path) {
  const DWORD number = GetLastError();
  const bool missing = number == ERROR_FILE_NOT_FOUND || number == ERROR_PATH_NOT_FOUND;
  fail(missing ? ErrorCode::NotFound : ErrorCode::Io, "{}: {}", path.string(),
       std::system_category().message(static_cast<int>(number)));
}

[[noreturn]] void fail_to_write(const std::filesystem::path& path) {
  const auto number = static_cast<int>(GetLastError());
  fail(ErrorCode::Io, "{}: cannot write: {}", path.string(),
       std::system_category().message(number));
}

// Windows counts these from 1601.
using Ticks = std::chrono::duration<int64_t, std::ratio<1, 10'000'000>>;
constexpr Ticks unix_epoch = std::chrono::seconds(11'644'473'600);

FileTime time_of(LARGE_INTEGER time) {
  constexpr auto limit = std::chrono::duration_cast<Ticks>(FileTime::duration::max());
  return FileTime(std::clamp(Ticks(time.QuadPart) - unix_epoch, -limit, limit));
}

}  // namespace

File::File(std::filesystem::path path, Unnoted /*tag*/) : path_(std::move(path)) {
  // Reads that are not overlapped take turns. Backup semantics let a folder open, to be refused
  // with a better reason than "access denied".
  handle_ = CreateFileW(path_.c_str(), GENERIC_READ,
                        FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, nullptr,
                        OPEN_EXISTING, FILE_FLAG_OVERLAPPED | FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  if (handle_ == INVALID_HANDLE_VALUE) {
    fail_with_last_error(path_);
  }
  BY_HANDLE_FILE_INFORMATION status{};
  FILE_BASIC_INFO times{};
  if (GetFileType(handle_) != FILE_TYPE_DISK || GetFileInformationByHandle(handle_, &status) == 0 ||
      GetFileInformationByHandleEx(handle_, FileBasicInfo, &times, sizeof(times)) == 0 ||
      (status.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) {
    CloseHandle(handle_);
    fail(ErrorCode::Io, "{}: not a regular file", path_.string());
  }
  stamp_ = {uint64_t{status.nFileSizeHigh} << 32 | status.nFileSizeLow,
            uint64_t{status.nFileIndexHigh} << 32 | status.nFileIndexLow,
            time_of(times.LastWriteTime), time_of(times.ChangeTime)};
}

File::~File() {
  CloseHandle(handle_);
}

FileTime File::modified_now() const {
  FILE_BASIC_INFO times{};
  if (GetFileInformationByHandleEx(handle_, FileBasicInfo, &times, sizeof(times)) == 0) {
    fail_with_last_error(path_);
  }
  return time_of(times.LastWriteTime);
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

void PartialFile::open() {
  // Sharing deletion lets the file be renamed while it is open.
  handle_ = CreateFileW(temporary_.c_str(), GENERIC_WRITE, FILE_SHARE_READ | FILE_SHARE_DELETE,
                        nullptr, resumable_ ? OPEN_ALWAYS : CREATE_NEW, 0, nullptr);
  if (handle_ == INVALID_HANDLE_VALUE) {
    fail_to_write(path_);
  }
  LARGE_INTEGER end{};
  SetFilePointerEx(handle_, {}, &end, FILE_END);
  size_ = static_cast<uint64_t>(end.QuadPart);
}

void PartialFile::close() const {
  CloseHandle(handle_);
}

size_t PartialFile::write_some(std::span<const std::byte> bytes) const {
  DWORD count = 0;
  if (WriteFile(handle_, bytes.data(), static_cast<DWORD>(bytes.size()), &count, nullptr) == 0) {
    fail_to_write(path_);
  }
  return count;
}

void PartialFile::keep_private() const {}

void PartialFile::clear() {
  if (SetFilePointerEx(handle_, {}, nullptr, FILE_BEGIN) == 0 || SetEndOfFile(handle_) == 0) {
    fail_to_write(path_);
  }
  size_ = 0;
}

void PartialFile::commit(std::optional<FileTime> modified) {
  if (modified) {
    FILE_BASIC_INFO times{};  // A time of zero is left as it is.
    times.LastWriteTime.QuadPart =
        (std::chrono::floor<Ticks>(modified->time_since_epoch()) + unix_epoch).count();
    SetFileInformationByHandle(handle_, FileBasicInfo, &times, sizeof(times));
  }
  if (FlushFileBuffers(handle_) == 0 ||
      MoveFileExW(temporary_.c_str(), path_.c_str(), MOVEFILE_REPLACE_EXISTING) == 0) {
    fail_to_write(path_);
  }
  has_temporary_name_ = false;
}

}  // namespace idaten
