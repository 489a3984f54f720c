#include "containers/hub/environment.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <initializer_list>

#include "base/error.h"
#include "base/file.h"

namespace idaten::containers::hub {
namespace {

namespace fs = std::filesystem;

// The first of the variables that is set and not empty, or else `fallback`.
std::string variable(std::initializer_list<const char*> names, std::string fallback = {}) {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') {
      return value;
    }
  }
  return fallback;
}

// A tilde survives in values that come from a Dockerfile or a service file, with no shell between.
fs::path path_variable(std::initializer_list<const char*> names, const fs::path& fallback) {
  std::string value = variable(names, fallback.string());
  if (value != "~" && !value.starts_with("~/")) {
    return value;
  }
  const std::string home = variable({"HOME"});
  return home.empty() ? value : home + value.substr(1);
}

bool is_true(std::string value) {
  std::ranges::transform(value, value.begin(), [](unsigned char c) { return std::toupper(c); });
  return value == "1" || value == "ON" || value == "YES" || value == "TRUE";
}

std::string read_token(const fs::path& home) {
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  const fs::path file = path_variable({"HF_TOKEN_PATH"}, home / "token");
  if (std::error_code ignored; token.empty() && fs::is_regular_file(file, ignored)) {
    token = read_text_file(file, size_t{64} << 10);
  }
  std::erase_if(token, [](unsigned char c) { return c <= ' '; });
  return token;
}

}  // namespace

Environment read_environment() {
  const fs::path home =
      path_variable({"HF_HOME"}, path_variable({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
  Environment environment{
      .cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub"),
      .endpoint = variable({"HF_ENDPOINT"}, "https://huggingface.co"),
      .token = is_true(variable({"HF_HUB_DISABLE_IMPLICIT_TOKEN"})) ? "" : read_token(home),
      .certificates = variable({"SSL_CERT_FILE"}),
      .offline = is_true(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}))};
  if (*environment.cache.begin() == "~") {
    fail(ErrorCode::InvalidArgument, "HOME is not set; set HF_HOME to a folder for downloads");
  }
  while (environment.endpoint.ends_with('/')) {
    environment.endpoint.pop_back();
  }

  const std::string timeout = variable({"HF_HUB_DOWNLOAD_TIMEOUT"});
  int seconds = 0;
  std::from_chars(timeout.data(), timeout.data() + timeout.size(), seconds);
  if (seconds > 0) {
    environment.stall_timeout = std::chrono::seconds(std::min(seconds, 3600));
  }
  return environment;
}

}  // namespace idaten::containers::hub
