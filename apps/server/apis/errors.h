// The errors that more than one dialect gives.
#pragma once

#include <cstddef>
#include <string>

#include "http/exchange.h"

namespace idaten::server {

struct Overflow {
  size_t tokens = 0;
  size_t context = 0;
  bool estimated = false;
  std::string field;
};

// In the words by which agents know that they must shorten their history.
HttpError overflow_error(Dialect dialect, const Overflow& overflow);

}  // namespace idaten::server
