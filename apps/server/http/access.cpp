#include "http/access.h"

#include <algorithm>

#include "base/error.h"
#include "base/letter_case.h"
#include "containers/checks.h"
#include "http/header_text.h"
#include "http/socket.h"

namespace idaten::server {
namespace {

using containers::printable;

bool contains(const std::vector<std::string>& list, std::string_view text) {
  return std::ranges::find(list, text) != list.end();
}

std::string without_port(const std::string& authority) {
  const size_t last = authority.find_last_not_of("0123456789");
  return last != std::string::npos && authority[last] == ':' ? authority.substr(0, last)
                                                             : authority;
}

bool is_authority(const std::string& text) {
  const std::string host = without_port(text);
  return host.starts_with('[')
             ? kind_of_host(host) != HostKind::Name
             : !host.empty() && host.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-._") ==
                                    std::string::npos;
}

std::string parse_host(const std::string& option) {
  const std::string host = lowered(option);
  if (!is_authority(host)) {
    fail(ErrorCode::InvalidArgument, "--allow-host: \"{}\" is not a name such as llm.example.com",
         option);
  }
  return without_port(host);
}

// As a browser spells it.
std::string parse_origin(const std::string& option) {
  std::string origin = lowered(option);
  if (origin.ends_with('/')) {
    origin.pop_back();
  }
  const size_t scheme = origin.find("://");
  if (scheme == 0 || scheme == std::string::npos || !is_authority(origin.substr(scheme + 3))) {
    fail(ErrorCode::InvalidArgument,
         "--allow-origin: \"{}\" is not one origin, such as http://localhost:3000", option);
  }
  const bool has_default_port = (origin.starts_with("http:") && origin.ends_with(":80")) ||
                                (origin.starts_with("https:") && origin.ends_with(":443"));
  return has_default_port ? without_port(origin) : origin;
}

std::string parse_key(const std::string& option) {
  const std::string_view key = trimmed(option);
  if (key.empty()) {
    fail(ErrorCode::InvalidArgument, "the API key is empty; check --api-key and IDATEN_API_KEY");
  }
  if (std::ranges::any_of(key, [](unsigned char byte) { return byte < ' ' || byte > '~'; })) {
    fail(ErrorCode::InvalidArgument, "the API key must be printable ASCII, to fit in a header");
  }
  return std::string(key);
}

// Its time depends on the length of `given` alone.
bool is_same_secret(std::string_view given, std::string_view secret) {
  volatile size_t difference = given.size() ^ secret.size();
  for (size_t index = 0; index < given.size(); ++index) {
    difference = difference | static_cast<uint8_t>(given[index] ^ secret[index % secret.size()]);
  }
  return difference == 0;
}

std::string_view bearer_token(std::string_view authorization) {
  constexpr std::string_view scheme = "bearer ";
  return lowered(authorization.substr(0, scheme.size())) == scheme
             ? trimmed(authorization.substr(scheme.size()))
             : std::string_view();
}

}  // namespace

AccessPolicy::AccessPolicy(const AccessOptions& options, const std::string& listening_host)
    : is_loopback_(kind_of_host(listening_host) == HostKind::Loopback) {
  if (options.api_key) {
    key_ = parse_key(*options.api_key);
  } else if (kind_of_host(listening_host) == HostKind::Address && !options.without_key) {
    fail(ErrorCode::InvalidArgument,
         "other machines can reach {}; give --api-key or IDATEN_API_KEY, or let anyone in with "
         "--allow-no-key",
         listening_host);
  }
  std::ranges::transform(options.hosts, std::back_inserter(hosts_), parse_host);
  std::ranges::transform(options.origins, std::back_inserter(origins_), parse_origin);
}

// Any other name may be a stranger's, whose DNS has been pointed here after its page has loaded.
bool AccessPolicy::is_own_name(const std::string& host) const {
  const HostKind kind = kind_of_host(host);
  return kind == HostKind::Loopback || (kind == HostKind::Address && !is_loopback_) ||
         contains(hosts_, host);
}

void AccessPolicy::check_site(Exchange& exchange) const {
  // HTTP/1.0 may leave it out, which no browser does.
  const std::string authority = lowered(exchange.header("Host").value_or("localhost"));
  const std::optional<std::string_view> given = exchange.header("Origin");
  const std::string origin = lowered(given.value_or(""));
  const bool is_allowed = contains(origins_, origin);
  if (is_allowed) {
    exchange.add_header("Access-Control-Allow-Origin", origin);
    exchange.add_header("Access-Control-Expose-Headers", "Retry-After");
  }
  // Beyond loopback the server has names that it cannot know. They matter only for a browser,
  // which sends an Origin with every POST, and only if no key keeps the stranger's page out.
  const bool name_matters = is_loopback_ || (given && !is_allowed && !key_);
  if (name_matters && !is_own_name(without_port(authority))) {
    throw HttpError{403,
                    formatted("the host \"{}\" is not allowed; name it with --allow-host",
                              printable(authority)),
                    "", "host_not_allowed"};
  }
  if (given && !is_allowed && origin != "http://" + authority && origin != "https://" + authority) {
    throw HttpError{403,
                    formatted("the origin \"{}\" is not allowed; name it with --allow-origin",
                              printable(origin)),
                    "", "origin_not_allowed"};
  }
}

void AccessPolicy::check_key(Exchange& exchange) const {
  if (key_ && !is_same_secret(bearer_token(exchange.header("Authorization").value_or("")), *key_) &&
      !is_same_secret(exchange.header("x-api-key").value_or(""), *key_)) {
    exchange.add_header("WWW-Authenticate", "Bearer");
    throw HttpError{401,
                    "the API key is missing or wrong; send it as \"Authorization: Bearer KEY\" or "
                    "\"x-api-key: KEY\"",
                    "", "invalid_api_key"};
  }
}

}  // namespace idaten::server
