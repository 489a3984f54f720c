// What a client may ask of the transport.
#pragma once

#include <cstddef>

namespace idaten::server {

struct Limits {
  // Of the request line and the headers. Browsers send every cookie of localhost, whatever its
  // port.
  static constexpr size_t head_bytes = size_t{32} << 10;
  // All bodies together may take this many times the largest.
  static constexpr size_t bodies_in_memory = 16;
  // Of each body, which that total leaves out, so that large uploads cannot lock out small ones.
  static constexpr size_t uncounted_bytes = size_t{64} << 10;

  size_t body_bytes() const { return body_mebibytes << 20; }

  size_t body_mebibytes = 16;
  size_t connections = 1024;    // With a request under way.
  double request_seconds = 60;  // For a whole request to arrive, and for each write to be taken.
  // Clients keep an idle connection for up to 90 s, and fail if it closes as they reuse it.
  double idle_seconds = 120;
};

}  // namespace idaten::server
