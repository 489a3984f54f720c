// Named figures, printed as JSON or as aligned lines.
#pragma once

#include <nlohmann/json.hpp>

namespace idaten::cli {

using Report = nlohmann::ordered_json;

// As lines, keys have spaces for underscores, and one that ends in "_bytes" gets a unit. A list of
// objects becomes a table, with a column for each.
void print_report(const Report& report, bool json);

}  // namespace idaten::cli
