// HTTP/1.1 over one socket: its requests in turn, each within the limits.
#pragma once

#include <atomic>
#include <string>

#include "http/exchange.h"
#include "http/limits.h"
#include "http/request_parser.h"
#include "http/socket.h"

namespace idaten::server {

// What the connections of a server have in common.
struct Commons {
  Limits limits;
  std::atomic<size_t> body_bytes = 0;  // Against Limits::bodies_in_memory.
  std::atomic<bool> draining = false;
};

class Connection {
 public:
  Connection(Socket socket, Commons& commons) : socket_(std::move(socket)), commons_(commons) {}

  const Socket& socket() const { return socket_; }
  // False if the client leaves, or stays idle for too long.
  bool wait_for_request();
  // Closing a socket that has unread bytes resets it, and the client may then lose the response.
  // This discards them until the client has closed its end.
  void linger();

 private:
  friend class HttpExchange;

  // Adds to the unread bytes, and returns what Socket::read does.
  std::optional<size_t> receive(double deadline);
  std::string_view unread() const { return std::string_view(input_).substr(taken_); }

  Socket socket_;
  Commons& commons_;
  std::string input_;
  size_t taken_ = 0;
};

// The router's view of an exchange.
class HttpExchange final : public Exchange {
 public:
  // Reads the head of the request that the connection has waiting.
  explicit HttpExchange(Connection& connection);
  ~HttpExchange() override;
  HttpExchange(const HttpExchange&) = delete;
  HttpExchange& operator=(const HttpExchange&) = delete;

  std::string_view method() const override { return parser_.method(); }
  std::string_view path() const override;
  std::optional<std::string_view> header(std::string_view name) const override {
    return parser_.header(name);
  }
  std::string_view body() override;
  void add_header(std::string_view name, std::string_view value) override;
  void respond(int status, std::string_view content_type, std::string_view body) override;
  void begin_events() override;
  bool send(std::string_view bytes) override;
  bool connected() override;

  // Throws HttpError if the head could not be read.
  void check() const;
  // 0 until the response begins.
  int status() const { return status_; }
  // Whether a write, or a look at the socket, has found the client gone.
  bool is_lost() const { return is_lost_; }
  // Leaves a response that has begun without its end, so that the client sees it fail.
  void abandon() { is_lost_ = true; }
  // Writes what is left, which is all of a response from respond(): by the time that a client has
  // it, the log and the metrics do too. Returns whether the connection can take another request.
  bool finish();

  bool is_over_limit = false;  // Whether it has come beyond Limits::connections.

 private:
  void read_until(bool (RequestParser::*is_done)() const);
  void count_body();
  std::string head(std::string_view content_type);
  bool write(std::string_view bytes);

  Connection& connection_;
  Commons& commons_;
  RequestParser parser_;
  double deadline_;
  std::optional<HttpError> failure_;
  size_t counted_bytes_ = 0;
  int status_ = 0;
  bool keeps_alive_ = false;
  bool is_chunked_ = false;
  bool is_lost_ = false;
  std::string headers_;
  std::string ending_;
};

}  // namespace idaten::server
