// One repository's part of the Hugging Face cache, laid out and locked as huggingface_hub does it.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>

namespace idaten::containers::hub {

// Commits and blobs are named by hashes in lower-case hexadecimal.
bool is_hash(std::string_view text, size_t digits);

// Excludes other processes, huggingface_hub's included, until it is destroyed or the process dies.
class FileLock {
 public:
  // Calls `poll`, which may throw, while it waits.
  FileLock(const std::filesystem::path& path, const std::function<void()>& poll);
  ~FileLock();
  FileLock(const FileLock&) = delete;
  FileLock& operator=(const FileLock&) = delete;

 private:
  int descriptor_ = -1;
};

// Hashes and names given to it have been checked. It may throw std::filesystem::filesystem_error.
class Cache {
 public:
  // `repository` is owner/name.
  Cache(const std::filesystem::path& root, std::string repository);

  std::filesystem::path snapshot(std::string_view commit) const;
  std::filesystem::path blob(std::string_view hash) const;

  // The commit that the main branch was last seen at.
  std::optional<std::string> main_commit() const;
  void set_main_commit(std::string_view commit) const;

  // The files of a snapshot that are really there.
  std::set<std::string, std::less<>> files(std::string_view commit) const;

  // Whether the repository itself lacks a file. A cache that cannot be written keeps no note.
  bool is_known_absent(std::string_view commit, std::string_view name) const;
  void note_absent(std::string_view commit, std::string_view name) const;

  // To be held while the blob is written or linked. Makes the folder for blobs too.
  FileLock lock(std::string_view hash, const std::function<void()>& poll) const;
  // Makes the blob appear in the snapshot under `name`.
  void link(std::string_view hash, std::string_view commit, std::string_view name) const;

 private:
  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace idaten::containers::hub
