#include "http/request_parser.h"

#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/string_body.hpp>

#include "base/error.h"
#include "http/exchange.h"
#include "http/limits.h"

namespace idaten::server {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;

std::string_view view(beast::string_view text) {
  return {text.data(), text.size()};
}

[[noreturn]] void refuse_malformed(std::string_view reason) {
  throw HttpError{400, formatted("the request is not valid HTTP/1.1: {}", reason)};
}

}  // namespace

struct RequestParser::State : http::request_parser<http::string_body> {};

RequestParser::RequestParser(size_t body_limit)
    : body_limit_(body_limit), state_(std::make_unique<State>()) {
  state_->header_limit(Limits::head_bytes);
  state_->body_limit(body_limit);
}

RequestParser::~RequestParser() = default;

size_t RequestParser::take(std::string_view bytes) {
  const bool had_head = has_head();
  beast::error_code error;
  const size_t taken = state_->put(boost::asio::buffer(bytes.data(), bytes.size()), error);
  const bool needs_more = error == http::error::need_more;
  head_bytes_ += had_head ? 0 : taken;
  // Beast's own limit starts anew with each piece, and leaves out the lines around chunks.
  if (error == http::error::header_limit || head_bytes_ > Limits::head_bytes ||
      (needs_more && bytes.size() - taken > Limits::head_bytes)) {
    throw HttpError{
        431, formatted("the headers are over the limit of {} KiB", Limits::head_bytes >> 10)};
  }
  if (error == http::error::body_limit) {
    throw HttpError{
        413,
        formatted("the body is over the limit of {} MiB, which --max-body sets", body_limit_ >> 20),
        "", "request_too_large"};
  }
  if (error && !needs_more) {
    refuse_malformed(error.message());
  }
  if (!had_head && has_head()) {
    check_head();
  }
  return taken;
}

// Beast lets these pass, but a proxy in front could read them otherwise than it does.
void RequestParser::check_head() const {
  const auto& request = state_->get();
  const size_t hosts = request.count(http::field::host);
  if (hosts > 1 || (hosts == 0 && !is_http_1_0())) {
    refuse_malformed("it needs one Host header");
  }
  const size_t codings = request.count(http::field::transfer_encoding);
  if (codings > 0 && (codings > 1 || is_http_1_0() ||
                      !beast::iequals(request[http::field::transfer_encoding], "chunked"))) {
    refuse_malformed("the only Transfer-Encoding is chunked");
  }
}

bool RequestParser::has_head() const {
  return state_->is_header_done();
}

bool RequestParser::is_complete() const {
  return state_->is_done();
}

std::string_view RequestParser::method() const {
  return view(state_->get().method_string());
}

std::string_view RequestParser::target() const {
  return view(state_->get().target());
}

bool RequestParser::is_http_1_0() const {
  return state_->get().version() == 10;
}

bool RequestParser::keeps_alive() const {
  return state_->get().keep_alive();
}

std::optional<std::string_view> RequestParser::header(std::string_view name) const {
  const auto& request = state_->get();
  const auto found = request.find(beast::string_view(name.data(), name.size()));
  return found == request.end() ? std::nullopt : std::optional(view(found->value()));
}

std::string_view RequestParser::body() const {
  return state_->get().body();
}

std::string_view reason_phrase(int status) {
  return view(http::obsolete_reason(http::int_to_status(status)));
}

}  // namespace idaten::server
