#include "report.h"

#include <fmt/core.h>

#include <algorithm>

#include "terminal.h"

namespace idaten::cli {
namespace {

std::string format_value(const Report& value) {
  if (value.is_structured()) {
    std::string text;
    for (const auto& [key, item] : value.items()) {
      text += fmt::format("{}{}{}", text.empty() ? "" : ", ", value.is_object() ? key + " " : "",
                          format_value(item));
    }
    return text;
  }
  if (value.is_number_float()) {
    const auto number = value.get<double>();
    return number >= 1000 ? fmt::format("{:.0f}", number) : fmt::format("{:.4g}", number);
  }
  return value.is_string() ? value.get<std::string>() : value.dump();
}

}  // namespace

void print_report(const Report& report, bool json) {
  if (json) {
    print_json(report);
    return;
  }
  for (const auto& [key, value] : report.items()) {
    std::string label = key;
    std::ranges::replace(label, '_', ' ');
    print(fmt::format("{:24}{}\n", label,
                      key.ends_with("_bytes") ? format_bytes(value) : format_value(value)));
  }
}

}  // namespace idaten::cli
