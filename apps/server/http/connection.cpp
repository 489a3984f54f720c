#include "http/connection.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "base/error.h"
#include "base/letter_case.h"
#include "base/stopwatch.h"

namespace idaten::server {
namespace {

using ReadBuffer = std::array<char, size_t{16} << 10>;

// A client that is still sending does not pause for this long.
constexpr double linger_seconds = 2;

// strftime() would follow the locale.
std::string http_date() {
  constexpr std::array days = {"Sun", "Mon", "Tue", "Wed", "Thu", "Fri", "Sat"};
  constexpr std::array months = {"Jan", "Feb", "Mar", "Apr", "May", "Jun",
                                 "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"};
  const std::time_t now = std::time(nullptr);
  std::tm time{};
  gmtime_r(&now, &time);
  return formatted("{}, {:02} {} {} {:02}:{:02}:{:02} GMT", days[time.tm_wday], time.tm_mday,
                   months[time.tm_mon], time.tm_year + 1900, time.tm_hour, time.tm_min,
                   time.tm_sec);
}

}  // namespace

std::optional<size_t> Connection::receive(double deadline) {
  input_.erase(0, std::exchange(taken_, 0));
  ReadBuffer buffer;
  const std::optional<size_t> count = socket_.read(buffer, deadline);
  input_.append(buffer.data(), count.value_or(0));
  return count;
}

bool Connection::wait_for_request() {
  const double deadline = steady_seconds() + commons_.limits.idle_seconds;
  do {
    // Some clients end a body with a line break that they do not count.
    taken_ = std::min(input_.find_first_not_of("\r\n", taken_), input_.size());
  } while (unread().empty() && receive(deadline) > 0);
  return !unread().empty();
}

void Connection::linger() {
  socket_.finish_writing();
  const double deadline = steady_seconds() + commons_.limits.request_seconds;
  ReadBuffer buffer;
  while (socket_.read(buffer, std::min(deadline, steady_seconds() + linger_seconds)) > 0) {
  }
}

HttpExchange::HttpExchange(Connection& connection)
    : connection_(connection),
      commons_(connection.commons_),
      parser_(commons_.limits.body_bytes()),
      deadline_(steady_seconds() + commons_.limits.request_seconds) {
  read_until(&RequestParser::has_head);
}

HttpExchange::~HttpExchange() {
  commons_.body_bytes -= counted_bytes_;
}

void HttpExchange::read_until(bool (RequestParser::*is_done)() const) {
  try {
    while (!(parser_.*is_done)()) {
      const std::string_view unread = connection_.unread();
      if (const size_t taken = unread.empty() ? 0 : parser_.take(unread); taken > 0) {
        connection_.taken_ += taken;
        count_body();
      } else if (const std::optional<size_t> count = connection_.receive(deadline_); !count) {
        throw HttpError{408, formatted("the request did not arrive within {} s",
                                       commons_.limits.request_seconds)};
      } else if (*count == 0) {
        throw HttpError{400, "the request ends early"};
      }
    }
  } catch (const HttpError& error) {
    failure_ = error;
  }
}

// Bytes count as they arrive, so that announcing a body takes nothing from other clients.
void HttpExchange::count_body() {
  const size_t size = parser_.body().size();
  const size_t added = size - std::min(size, Limits::uncounted_bytes) - counted_bytes_;
  const size_t limit = Limits::bodies_in_memory * commons_.limits.body_bytes();
  counted_bytes_ += added;
  const size_t total = commons_.body_bytes += added;
  if (added > 0 && total > limit) {
    throw HttpError{429, formatted("the bodies of the requests under way are over the limit of {} "
                                   "MiB; try again later",
                                   limit >> 20)};
  }
}

void HttpExchange::check() const {
  if (failure_) {
    throw HttpError(*failure_);
  }
}

std::string_view HttpExchange::path() const {
  std::string_view target = parser_.target();
  target = target.substr(0, target.find('?'));
  // A proxy may send the whole URL.
  if (const size_t scheme = target.find("://");
      scheme != std::string_view::npos && target[0] != '/') {
    const size_t start = target.find('/', scheme + 3);
    return start == std::string_view::npos ? "/" : target.substr(start);
  }
  return target;
}

std::string_view HttpExchange::body() {
  if (!failure_ && !parser_.is_complete()) {
    if (!parser_.is_http_1_0() && lowered(header("Expect").value_or("")) == "100-continue") {
      write("HTTP/1.1 100 Continue\r\n\r\n");
    }
    read_until(&RequestParser::is_complete);
  }
  check();
  if (lowered(header("Content-Encoding").value_or("identity")) != "identity") {
    throw HttpError{415, "the body must not be compressed"};
  }
  return parser_.body();
}

void HttpExchange::add_header(std::string_view name, std::string_view value) {
  if (value.find_first_of("\r\n") != std::string_view::npos) {
    fail(ErrorCode::InvalidArgument, "the header {} cannot hold a line break", name);
  }
  headers_ += formatted("{}: {}\r\n", name, value);
}

std::string HttpExchange::head(std::string_view content_type) {
  // An unread body would be taken for the next request.
  keeps_alive_ = !failure_ && parser_.is_complete() && parser_.keeps_alive() &&
                 !parser_.is_http_1_0() && !commons_.draining;
  if (!keeps_alive_) {
    add_header("Connection", "close");
  }
  if (!content_type.empty()) {
    add_header("Content-Type", content_type);
  }
  add_header("Date", http_date());
  return formatted("HTTP/1.1 {} {}\r\n{}\r\n", status_, reason_phrase(status_), headers_);
}

void HttpExchange::respond(int status, std::string_view content_type, std::string_view body) {
  status_ = status;
  if (status != 204) {
    add_header("Content-Length", std::to_string(body.size()));
  }
  ending_ = head(content_type);
  if (method() != "HEAD") {
    ending_ += body;
  }
}

void HttpExchange::begin_events() {
  status_ = 200;
  is_chunked_ = !parser_.is_http_1_0();
  if (is_chunked_) {
    add_header("Transfer-Encoding", "chunked");
    ending_ = "0\r\n\r\n";
  }
  add_header("X-Accel-Buffering", "no");  // Or nginx holds the events back.
  write(head("text/event-stream; charset=utf-8"));
}

bool HttpExchange::send(std::string_view bytes) {
  // An empty chunk would end the response.
  return is_chunked_ && !bytes.empty() ? write(formatted("{:x}\r\n{}\r\n", bytes.size(), bytes))
                                       : write(bytes);
}

bool HttpExchange::write(std::string_view bytes) {
  const double deadline = steady_seconds() + commons_.limits.request_seconds;
  is_lost_ = is_lost_ || !connection_.socket_.write(bytes, deadline);
  return !is_lost_;
}

bool HttpExchange::connected() {
  is_lost_ = is_lost_ || !connection_.socket_.is_open();
  return !is_lost_;
}

bool HttpExchange::finish() {
  return write(ending_) && keeps_alive_;
}

}  // namespace idaten::server
