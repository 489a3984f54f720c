// The string formats of JSON Schema, as patterns for their usual spellings.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "text/grammar/network.h"

namespace idaten::text::grammar {

struct Format {
  std::string pattern;  // Empty if every text has the format.
  uint32_t max_length = unbounded;
};

std::optional<Format> find_format(std::string_view name);

}  // namespace idaten::text::grammar
