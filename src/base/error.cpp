#include "base/error.h"

namespace idaten {

std::string format_arguments(fmt::string_view text, fmt::format_args arguments) {
  return fmt::vformat(text, arguments);
}

void fail_with(ErrorCode code, fmt::string_view message, fmt::format_args arguments) {
  throw Error(code, format_arguments(message, arguments));
}

}  // namespace idaten
