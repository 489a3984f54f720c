#include "containers/hub/http.h"

#include <curl/curl.h>

#include <algorithm>
#include <charconv>
#include <exception>
#include <new>
#include <thread>
#include <utility>

#include "base/letter_case.h"
#include "containers/checks.h"

namespace idaten::containers::hub {
namespace {

using namespace std::chrono_literals;

constexpr int max_redirects = 10;
constexpr int max_attempts = 5;
constexpr long connect_seconds = 10;
constexpr auto longest_pause = 30s;

// "https://host:port", or empty unless the URL is HTTP or HTTPS.
std::string_view origin_of(std::string_view url) {
  if (!url.starts_with("https://") && !url.starts_with("http://")) {
    return {};
  }
  return url.substr(0, url.find_first_of("/?#", url.find("://") + 3));
}

std::string escape_path(CURL* handle, std::string_view path) {
  std::string escaped;
  for (const auto& part : std::filesystem::path(path)) {
    const std::unique_ptr<char, void (*)(void*)> text(curl_easy_escape(handle, part.c_str(), 0),
                                                      curl_free);
    if (!text) {
      throw std::bad_alloc();
    }
    escaped += '/';
    escaped += text.get();
  }
  return escaped;
}

template <typename Value>
Value get_info(CURL* handle, CURLINFO field) {
  Value value{};
  curl_easy_getinfo(handle, field, &value);
  return value;
}

// The state of one request, for libcurl's callbacks.
struct Transfer {
  CURL* handle;
  const Request& request;
  Response response;
  std::exception_ptr exception;

  // An exception must not unwind through C, so it waits here until libcurl returns.
  template <typename Action>
  static bool guard(void* self, Action action) noexcept {
    auto& transfer = *static_cast<Transfer*>(self);
    try {
      action(transfer);
    } catch (...) {
      transfer.exception = std::current_exception();
    }
    return !transfer.exception;
  }

  void add_header(std::string_view line) {
    if (line.starts_with("HTTP/")) {
      response = {get_info<long>(handle, CURLINFO_RESPONSE_CODE)};
    } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
      const std::string name = lowered(line.substr(0, colon));
      line = line.substr(0, line.find_last_not_of(" \t\r\n") + 1).substr(colon + 1);
      response.headers[name] = line.substr(std::min(line.find_first_not_of(" \t"), line.size()));
    }
  }

  static size_t on_header(char* data, size_t /*one*/, size_t size, void* self) {
    return guard(self, [&](Transfer& transfer) { transfer.add_header({data, size}); }) ? size : 0;
  }

  static size_t on_body(char* data, size_t /*one*/, size_t size, void* self) {
    const auto deliver = [&](Transfer& transfer) {
      if (transfer.response.status / 100 == 2) {
        transfer.request.receive(transfer.response, {data, size});
      }
    };
    return guard(self, deliver) ? size : 0;
  }

  static int on_progress(void* self, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
    return guard(self, [](Transfer& transfer) { transfer.request.poll(); }) ? 0 : 1;
  }
};

// The hub says when its window ends, rounded down, as in: RateLimit: "resolvers";r=0;t=55
std::chrono::seconds advised_wait(CURL* handle, const Response& response) {
  constexpr std::string_view spent = "r=0;t=";
  const std::string_view limit = response.header("ratelimit");
  if (const size_t at = limit.find(spent); at != std::string_view::npos) {
    const std::string_view number = limit.substr(at + spent.size());
    uint16_t seconds = 0;
    std::from_chars(number.data(), number.data() + number.size(), seconds);
    return std::chrono::seconds(seconds + 1);
  }
  return std::chrono::seconds(get_info<curl_off_t>(handle, CURLINFO_RETRY_AFTER));
}

CURL* make_handle() {
  [[maybe_unused]] static const CURLcode once = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURL* handle = curl_easy_init();
  if (handle == nullptr) {
    fail(ErrorCode::Network, "libcurl failed to start");
  }
  return handle;
}

void configure(Transfer& transfer, const std::string& url, const Environment& environment) {
  CURL* handle = transfer.handle;
  const Request& request = transfer.request;
  curl_easy_reset(handle);
  curl_easy_setopt(handle, CURLOPT_URL, url.c_str());
  curl_easy_setopt(handle, CURLOPT_USERAGENT, "idaten");
  curl_easy_setopt(handle, CURLOPT_NOBODY, request.receive ? 0L : 1L);
  if (request.first_byte != 0) {
    curl_easy_setopt(handle, CURLOPT_RANGE, formatted("{}-", request.first_byte).c_str());
  }
  if (!environment.token.empty() && origin_of(url) == origin_of(environment.endpoint)) {
    curl_easy_setopt(handle, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(handle, CURLOPT_XOAUTH2_BEARER, environment.token.c_str());
  }
  if (!environment.certificates.empty()) {
    curl_easy_setopt(handle, CURLOPT_CAINFO, environment.certificates.c_str());
  }

  curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, connect_seconds);
  curl_easy_setopt(handle, CURLOPT_TIMEOUT, static_cast<long>(request.deadline.count()));
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME,
                   static_cast<long>(environment.stall_timeout.count()));
  curl_easy_setopt(handle, CURLOPT_BUFFERSIZE, 512L << 10);

  curl_easy_setopt(handle, CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  curl_easy_setopt(handle, CURLOPT_HEADERFUNCTION, &Transfer::on_header);
  curl_easy_setopt(handle, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, &Transfer::on_body);
  curl_easy_setopt(handle, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_XFERINFOFUNCTION, &Transfer::on_progress);
  curl_easy_setopt(handle, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(handle, CURLOPT_NOPROGRESS, request.poll ? 0L : 1L);
}

}  // namespace

std::string_view Response::header(std::string_view name) const {
  const auto found = headers.find(name);
  return found == headers.end() ? std::string_view() : found->second;
}

HttpClient::HttpClient(Environment environment)
    : environment_(std::move(environment)), handle_(make_handle(), curl_easy_cleanup) {}

Response HttpClient::send(const Request& request) {
  std::string url = environment_.endpoint + escape_path(handle_.get(), request.path);
  for (int hop = 0; hop <= max_redirects; ++hop) {
    if (origin_of(url).empty()) {
      fail(ErrorCode::Network, "{} is not an http:// or https:// address",
           hop == 0 ? "HF_ENDPOINT" : "the target of a redirect");
    }
    Response response = send_once(url, request);
    const char* target = get_info<char*>(handle_.get(), CURLINFO_REDIRECT_URL);
    if (target == nullptr) {
      check_status(response);
      return response;
    }
    if (request.suffices && request.suffices(response)) {
      return response;
    }
    url = target;
  }
  fail(ErrorCode::Network, "the hub redirects more than {} times", max_redirects);
}

Response HttpClient::send_once(const std::string& url, const Request& request) {
  Transfer transfer{handle_.get(), request};
  configure(transfer, url, environment_);
  const CURLcode result = curl_easy_perform(handle_.get());
  // Closing a connection later may call back, when `transfer` is gone.
  curl_easy_setopt(handle_.get(), CURLOPT_NOPROGRESS, 1L);
  if (transfer.exception) {
    std::rethrow_exception(transfer.exception);
  }
  was_reached_ = was_reached_ || transfer.response.status != 0;
  if (result == CURLE_OK) {
    return std::move(transfer.response);
  }

  // A password in the address stays out of messages.
  std::string_view host = origin_of(url);
  host.remove_prefix(host.find_last_of("/@") + 1);
  // With no network at all, retries would only delay the message.
  const bool was_cut = result == CURLE_GOT_NOTHING || result == CURLE_RECV_ERROR;
  if (!was_reached_ && !was_cut) {
    fail(ErrorCode::Network, "cannot reach {} ({}); check the network connection", printable(host),
         curl_easy_strerror(result));
  }
  throw TransientError(
      formatted("the connection to {} failed ({})", printable(host), curl_easy_strerror(result)));
}

void HttpClient::check_status(const Response& response) const {
  const long status = response.status;
  if (status / 100 == 2) {
    return;
  }
  if (status == 404) {
    fail(ErrorCode::NotFound, "not found on the hub (HTTP 404); check the name");
  }
  // The hub answers 401 for a repository that does not exist too, so as to hide private ones.
  if (status == 401 || status == 403) {
    fail(ErrorCode::Network,
         "access refused (HTTP {}): the repository is gated, private or misspelt; accept its terms "
         "on the hub and {}",
         status, environment_.token.empty() ? "set HF_TOKEN" : "check that HF_TOKEN may read it");
  }
  if (status == 408 || status == 429 || status / 100 == 5) {
    const std::chrono::seconds wait = advised_wait(handle_.get(), response);
    throw TransientError(formatted("the hub is busy or failing (HTTP {}); try again {}", status,
                                   wait > 0s ? formatted("in {} s", wait.count()) : "later"),
                         wait);
  }
  fail(ErrorCode::Network, "the hub answered HTTP {}", status);
}

void with_retries(const std::function<void()>& attempt, const std::function<void()>& poll,
                  const std::function<uint64_t()>& advance) {
  uint64_t farthest = advance ? advance() : 0;
  for (int failures = 1;; ++failures) {
    std::chrono::milliseconds pause{};
    try {
      attempt();
      return;
    } catch (const TransientError& error) {
      if (advance && advance() > farthest) {
        farthest = advance();
        failures = 0;
      }
      // Pauses that cannot outlast the hub's limit would only delay its message.
      if (failures == max_attempts ||
          error.retry_after > (max_attempts - failures) * longest_pause) {
        throw;
      }
      pause = std::max<std::chrono::milliseconds>(125ms * (1 << failures),
                                                  std::clamp(error.retry_after, 0s, longest_pause));
    }
    for (constexpr auto nap = 125ms; pause > 0ms; pause -= nap) {
      std::this_thread::sleep_for(nap);
      if (poll) {
        poll();
      }
    }
  }
}

}  // namespace idaten::containers::hub
