#include "containers/hub/environment.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cstdlib>
#include <cstring>
#include <initializer_list>

#include "base/error.h"
#include "base/file.h"
#include "base/letter_case.h"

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

// $NAME and ${NAME}, if they are set.
std::string expand_variables(std::string text) {
  for (size_t at = text.find('$'); at != std::string::npos; at = text.find('$', at)) {
    const bool has_braces = text[at + 1] == '{';
    const auto name = text.begin() + static_cast<ptrdiff_t>(at + (has_braces ? 2 : 1));
    const auto end = std::find_if(name, text.end(), [&](unsigned char c) {
      return has_braces ? c == '}' : std::isalnum(c) == 0 && c != '_';
    });
    const char* value = std::getenv(std::string(name, end).c_str());
    if (value == nullptr || (has_braces && end == text.end())) {
      ++at;
      continue;
    }
    text.replace(at, end - name + (has_braces ? 3 : 1), value);
    at += std::strlen(value);
  }
  return text;
}

// A tilde or a variable survives in values that come from a Dockerfile or a service file, with no
// shell between. huggingface_hub expands both.
fs::path path_variable(std::initializer_list<const char*> names, const fs::path& fallback) {
  std::string value = variable(names, fallback.string());
  if (const std::string home = variable({"HOME"});
      !home.empty() && (value == "~" || value.starts_with("~/"))) {
    value.replace(0, 1, home);
  }
  return expand_variables(value);
}

bool is_true(std::string_view text) {
  const std::string value = lowered(text);
  return value == "1" || value == "on" || value == "yes" || value == "true";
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
