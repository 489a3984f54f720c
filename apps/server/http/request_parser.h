// One HTTP/1 request, from its bytes. It hides Boost.Beast, which is slow to compile.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

namespace idaten::server {

class RequestParser {
 public:
  explicit RequestParser(size_t body_limit);
  ~RequestParser();

  // Returns how many bytes it has taken: none if it needs more, and never past the end of the head
  // at once. Throws HttpError, after which the getters still give what was understood.
  size_t take(std::string_view bytes);
  bool has_head() const;
  bool is_complete() const;

  std::string_view method() const;
  std::string_view target() const;
  bool is_http_1_0() const;
  bool keeps_alive() const;
  std::optional<std::string_view> header(std::string_view name) const;
  std::string_view body() const;

 private:
  struct State;

  void check_head() const;

  size_t body_limit_;
  size_t head_bytes_ = 0;
  std::unique_ptr<State> state_;
};

// Such as "Not Found".
std::string_view reason_phrase(int status);

}  // namespace idaten::server
