#include "containers/hub/download.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <span>
#include <utility>
#include <vector>

#include "base/file.h"
#include "base/partial_file.h"
#include "containers/hub/cache.h"

namespace idaten::containers::hub {
namespace {

constexpr size_t sha1_digits = 40;
constexpr size_t sha256_digits = 64;

class Checksum {
 public:
  explicit Checksum(const RemoteFile& remote) {
    const bool is_git_blob = remote.hash.size() == sha1_digits;
    if (!context_ ||
        EVP_DigestInit_ex(context_.get(), is_git_blob ? EVP_sha1() : EVP_sha256(), nullptr) != 1) {
      fail(ErrorCode::Unsupported, "OpenSSL does not offer {}", is_git_blob ? "SHA-1" : "SHA-256");
    }
    if (is_git_blob) {
      const std::string prefix = formatted("blob {}{}", remote.size, '\0');
      add(std::as_bytes(std::span(prefix)));
    }
  }

  void add(std::span<const std::byte> bytes) {
    EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
  }

  std::string finish() {
    std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
    unsigned length = 0;
    EVP_DigestFinal_ex(context_.get(), digest.data(), &length);
    return formatted("{:02x}", fmt::join(std::span(digest).first(length), ""));
  }

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_{EVP_MD_CTX_new(), EVP_MD_CTX_free};
};

// A partial file together with the checksum of what it holds.
class Download {
 public:
  Download(const RemoteFile& remote, const std::filesystem::path& destination,
           const std::function<void(uint64_t)>& progress)
      : remote_(remote),
        progress_(progress),
        file_(destination, destination.string() + ".incomplete"),
        checksum_(remote) {}

  void run(HttpClient& client) {
    if (file_.size() > remote_.size) {
      restart();
    }
    file_.require_space(remote_.size);
    const bool is_resumed = file_.size() != 0;
    hash_earlier_bytes();
    std::string hash = fetch_rest(client);
    if (hash != remote_.hash && is_resumed) {
      // The damage may be in what the earlier run left.
      restart();
      hash = fetch_rest(client);
    }
    if (hash != remote_.hash) {
      restart();
      fail(ErrorCode::InvalidFile, "the download has the checksum {}, not {}, and was discarded",
           hash, remote_.hash);
    }
    file_.commit();
  }

 private:
  void restart() {
    file_.clear();
    checksum_ = Checksum(remote_);
  }

  void hash_earlier_bytes() {
    const File earlier(file_.temporary_path());
    std::vector<std::byte> buffer(size_t{1} << 20);
    for (uint64_t offset = 0; offset < file_.size(); offset += buffer.size()) {
      progress_(offset);
      buffer.resize(static_cast<size_t>(std::min<uint64_t>(buffer.size(), file_.size() - offset)));
      earlier.read(offset, buffer);
      checksum_.add(buffer);
    }
  }

  std::string fetch_rest(HttpClient& client) {
    const auto poll = [this] { progress_(file_.size()); };
    const auto attempt = [&] {
      bool is_first_piece = true;
      const auto receive = [&](const Response& response, std::string_view piece) {
        // A server that ignores the range sends the whole file. Where locks do not work, clearing
        // it for any other reason would leave a hole in what another process has written.
        if (std::exchange(is_first_piece, false) && response.status != 206 && file_.size() != 0) {
          restart();
        }
        append(std::as_bytes(std::span(piece)));
      };
      if (file_.size() < remote_.size) {
        client.send(
            {.path = remote_.path, .first_byte = file_.size(), .receive = receive, .poll = poll});
      }
      if (file_.size() < remote_.size) {
        throw TransientError(
            formatted("the hub sent only {} of {} bytes", file_.size(), remote_.size));
      }
    };
    with_retries(attempt, poll, [this] { return file_.size(); });
    return checksum_.finish();
  }

  void append(std::span<const std::byte> bytes) {
    if (bytes.size() > remote_.size - file_.size()) {
      restart();
      fail(ErrorCode::Network, "the hub sent more than the {} bytes it announced", remote_.size);
    }
    file_.append(bytes);
    checksum_.add(bytes);
  }

  const RemoteFile& remote_;
  const std::function<void(uint64_t)>& progress_;
  PartialFile file_;
  Checksum checksum_;
};

// The redirect of an LFS file carries its hash and size; the storage it points to has other tags.
bool describes_linked_file(const Response& response) {
  return response.headers.contains("x-linked-etag") && response.headers.contains("x-linked-size");
}

}  // namespace

RemoteFile describe(HttpClient& client, const std::string& path) {
  Response response;
  with_retries([&] { response = client.send({.path = path, .suffices = describes_linked_file}); });
  const auto header = [&](std::string_view linked, std::string_view plain) {
    return response.header(response.headers.contains(linked) ? linked : plain);
  };

  const std::string_view tag = header("x-linked-etag", "etag");
  RemoteFile remote{path, std::string(tag.substr(tag.starts_with("W/") ? 2 : 0))};
  std::erase(remote.hash, '"');
  const std::string_view size = header("x-linked-size", "content-length");
  // A mirror may leave out the size of a small file, with which Git's hash begins.
  if (size.empty() && is_hash(remote.hash, sha1_digits)) {
    const auto count = [&](const Response& /*response*/, std::string_view piece) {
      remote.size += piece.size();
      if (remote.size > uint64_t{64} << 20) {
        fail(ErrorCode::Network, "the hub gave no size for the file");
      }
    };
    with_retries([&] {
      remote.size = 0;
      client.send({.path = path, .receive = count});
    });
    return remote;
  }
  if (std::from_chars(size.data(), size.data() + size.size(), remote.size).ec != std::errc() ||
      !(is_hash(remote.hash, sha1_digits) || is_hash(remote.hash, sha256_digits))) {
    fail(ErrorCode::Network, "the hub gave no valid checksum and size for the file");
  }
  return remote;
}

void download(HttpClient& client, const RemoteFile& remote,
              const std::filesystem::path& destination,
              const std::function<void(uint64_t)>& progress) {
  Download(remote, destination, progress).run(client);
}

}  // namespace idaten::containers::hub
