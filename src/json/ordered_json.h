// Parses JSON whose objects keep their order, from anyone, in linear time.
#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstddef>
#include <string_view>

namespace idaten {

struct JsonLimits {
  size_t depth = 64;  // Copying, printing and rendering a value recurse.
  size_t values = 1'000'000;
  size_t object_keys = 4096;  // A key is looked up by a linear search.
};

// Throws InvalidArgument, with a sentence about `subject`, unless the text is JSON within
// JsonLimits. It may start with a byte-order mark.
nlohmann::ordered_json parse_ordered_json(std::string_view text, std::string_view subject);

}  // namespace idaten
