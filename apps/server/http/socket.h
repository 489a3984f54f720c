// TCP sockets whose every wait has a deadline. Deadlines are in steady_seconds().
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace idaten::server {

class Socket {
 public:
  // Owns the descriptor, which does not block. A negative one is none.
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  Socket(Socket&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ~Socket();

  int descriptor() const { return descriptor_; }

  // The bytes read, which are 0 if the peer has finished or failed. Nothing at the deadline.
  std::optional<size_t> read(std::span<char> buffer, double deadline) const;
  // False if the peer is gone, or has not taken it all by the deadline.
  bool write(std::string_view bytes, double deadline) const;
  // Sees the peer's end even behind bytes that are still unread.
  bool is_open() const;
  void finish_writing() const;
  // Ends every read and write, on any thread.
  void cut() const;

 private:
  bool wait_for(short events, double deadline) const;

  int descriptor_;
};

enum class HostKind { Name, Address, Loopback };
// Of a host without its port, in lower case. An IPv6 address may have brackets.
HostKind kind_of_host(std::string_view host);

struct Listener {
  // `host` is an IP address, or localhost for both loopback addresses. Port 0 is any free one.
  Listener(const std::string& host, uint16_t port);

  std::vector<Socket> sockets;
  std::string url;
};

// Raises the limit on open files towards `wanted`, and returns as many of those as it allows.
size_t allow_descriptors(size_t wanted);

}  // namespace idaten::server
