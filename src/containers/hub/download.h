// Downloads one file from the hub, resuming after interruptions and verifying its checksum.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

#include "containers/hub/http.h"

namespace idaten::containers::hub {

struct RemoteFile {
  std::string path;  // As in a Request.
  std::string hash;  // The SHA-256 of an LFS file, or else Git's SHA-1 of the blob.
  uint64_t size = 0;
};

RemoteFile describe(HttpClient& client, const std::string& path);

// Collects the bytes in `destination`.incomplete, which a later call continues, and renames it once
// the hash is right. `progress` gets the number of bytes so far, and may throw.
void download(HttpClient& client, const RemoteFile& remote,
              const std::filesystem::path& destination,
              const std::function<void(uint64_t)>& progress);

}  // namespace idaten::containers::hub
