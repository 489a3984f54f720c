#include "terminal.h"

#include <nlohmann/json.hpp>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <memory>

#include "base/error.h"
#include "base/system_error.h"
#include "text/unicode.h"

namespace idaten::cli {
namespace {

std::atomic<bool> signalled = false;

std::string name_of(const std::optional<std::string>& file) {
  return file.value_or("standard input");
}

}  // namespace

std::string read_bytes(const std::optional<std::string>& file) {
  constexpr size_t limit = size_t{64} << 20;
  const auto close = [](std::FILE* stream) { std::fclose(stream); };
  const std::unique_ptr<std::FILE, decltype(close)> opened(file ? std::fopen(file->c_str(), "rb")
                                                                : nullptr);
  if (file && !opened) {
    fail_with_errno(*file);
  }
  std::FILE* stream = file ? opened.get() : stdin;
  std::string bytes;
  std::array<char, 1 << 16> buffer{};
  while (std::feof(stream) == 0) {
    bytes.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), stream));
    if (std::ferror(stream) != 0) {
      fail_with_errno(name_of(file));
    }
    if (bytes.size() > limit) {
      fail(ErrorCode::InvalidArgument, "{}: the text is over the limit of {}", name_of(file),
           format_bytes(limit));
    }
  }
  return bytes;
}

std::string read_text(const std::optional<std::string>& file) {
  const std::string bytes = read_bytes(file);
  if (!text::is_valid_utf8(bytes) || bytes.find('\0') != std::string::npos) {
    fail(ErrorCode::InvalidFile, "{}: this is not UTF-8 text; save it with that encoding",
         name_of(file));
  }
  std::string text;
  for (size_t index = bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0; index < bytes.size(); ++index) {
    if (bytes[index] != '\r' || bytes[index + 1] != '\n') {
      text += bytes[index];
    }
  }
  return text;
}

bool input_is_waiting(std::chrono::milliseconds patience) {
  pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
  int bytes = 0;
  // The end of the input is readable too, so the bytes are counted.
  return ::poll(&input, 1, static_cast<int>(patience.count())) > 0 &&
         ::ioctl(STDIN_FILENO, FIONREAD, &bytes) == 0 && bytes > 0;
}

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    fail_with_errno("standard output", Access::Write);
  }
}

void print_json(const nlohmann::ordered_json& value) {
  print(value.dump(-1, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n");
}

void print_note(std::string_view text) {
  const auto previous = std::signal(SIGPIPE, SIG_IGN);
  std::fwrite(text.data(), 1, text.size(), stderr);
  std::signal(SIGPIPE, previous);
}

void print_error(std::string_view message) {
  std::string line(message);
  std::ranges::replace_if(line, [](unsigned char c) { return c < ' '; }, ' ');
  print_note(formatted("error: {}\n", line));
}

std::string format_bytes(uint64_t bytes) {
  constexpr std::array units = {"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / 1024;
  size_t unit = 0;
  for (; value >= 1024 && unit + 1 < units.size(); ++unit) {
    value /= 1024;
  }
  return formatted("{:.1f} {}", value, units[unit]);
}

ProgressBar::~ProgressBar() {
  if (visible_) {
    print_note("\r\033[K");
  }
}

void ProgressBar::show(std::string_view label, uint64_t done, uint64_t total,
                       std::string_view detail) {
  visible_ = isatty(STDERR_FILENO) != 0;
  if (visible_) {
    // With the label cut short, the line fits 80 columns; a wrapped one cannot be redrawn.
    constexpr size_t width = 20;
    const double share = total == 0 ? 1 : std::min(1.0, static_cast<double>(done) / total);
    print_note(formatted("\r{:.24} [{:{}}] {:3.0f}% {}\033[K", label,
                         std::string(static_cast<size_t>(share * width), '='), width, 100 * share,
                         detail));
  }
}

CatchSignal::CatchSignal(int signal) : signal_(signal) {
  signalled = false;
  sigaction(signal, nullptr, &previous_);
  // One that the parent has us ignore, as nohup does, stays ignored.
  if (previous_.sa_handler != SIG_IGN) {
    struct sigaction action{};
    action.sa_handler = [](int /*signal*/) { signalled = true; };
    action.sa_flags = SA_RESTART;
    sigaction(signal, &action, nullptr);
  }
}

CatchSignal::~CatchSignal() {
  sigaction(signal_, &previous_, nullptr);
}

std::atomic<bool>& CatchSignal::flag() {
  return signalled;
}

void CatchSignal::check() {
  if (signalled) {
    fail(ErrorCode::Cancelled, "interrupted");
  }
}

}  // namespace idaten::cli
