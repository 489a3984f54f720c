#include "common/options.h"

#include <cerrno>
#include <fstream>
#include <system_error>

#include "base/error.h"
#include "base/file.h"
#include "base/letter_case.h"
#include "base/numerals.h"

namespace idaten::integrations {
namespace {

bool parse_switch(std::string_view key, std::string_view value) {
  const bool is_on = value == "1" || equal_ignoring_case(value, "true");
  if (!is_on && value != "0" && !equal_ignoring_case(value, "false")) {
    fail(ErrorCode::InvalidArgument, "the option {} must be true or false, not '{}'", key, value);
  }
  return is_on;
}

uint64_t parse_count(std::string_view key, std::string_view value) {
  const auto count = parse_whole_number<uint64_t>(value);
  if (!count) {
    fail(ErrorCode::InvalidArgument, "the option {} must be a whole number from 0 up, not '{}'",
         key, value);
  }
  return *count;
}

}  // namespace

void Options::set(std::string_view key, std::string_view value) {
  if (key == "least_work") {
    least_work = static_cast<double>(parse_count(key, value));
  } else if (key == "native_f16") {
    arithmetic =
        parse_switch(key, value) ? runtime::Arithmetic::NativeF16 : runtime::Arithmetic::F32;
  } else if (key == "report") {
    report_path = value;
    // A slip must not cost the model.
    if (!may_replace(report_path, "Idaten takes ")) {
      fail(ErrorCode::InvalidArgument, "{} is not a report, and is left as it is", report_path);
    }
    save_report("");  // A bad path is then a bad option, before any work is done.
  } else if (key == "slow_operators") {
    slow_operators = parse_switch(key, value);
  } else {
    fail(ErrorCode::InvalidArgument,
         "there is no option '{}'; the options are least_work, native_f16, report and "
         "slow_operators",
         key);
  }
}

void Options::save_report(std::string_view text) const {
  if (!report_path.empty() && !(std::ofstream(report_path) << text << std::flush)) {
    fail(ErrorCode::Io, "cannot write the report to {}: {}", report_path,
         std::generic_category().message(errno));
  }
}

}  // namespace idaten::integrations
