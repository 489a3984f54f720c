#include "report.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/error.h"
#include "terminal.h"

namespace idaten::cli {
namespace {

std::string format_value(const Report& value) {
  if (value.is_structured()) {
    std::string text;
    for (const auto& [key, item] : value.items()) {
      text += formatted("{}{}{}", text.empty() ? "" : ", ", value.is_object() ? key + " " : "",
                        format_value(item));
    }
    return text;
  }
  if (value.is_number_float()) {
    const auto number = value.get<double>();
    return number >= 1000 ? formatted("{:.0f}", number) : fmt::format("{:.4g}", number);
  }
  return value.is_string() ? value.get<std::string>() : value.is_null() ? "-" : value.dump();
}

std::string format_entry(const std::string& key, const Report& value) {
  const bool counts_bytes = key.ends_with("_bytes") || key.ends_with("_bytes_per_token");
  return counts_bytes ? format_bytes(value) : format_value(value);
}

void print_line(std::string key, std::string_view text) {
  std::ranges::replace(key, '_', ' ');
  print(formatted("{:23} {}\n", key, text.substr(0, text.find_last_not_of(' ') + 1)));
}

void print_table(const Report& columns) {
  for (const auto& [key, first] : columns.front().items()) {
    std::string cells;
    for (const Report& column : columns) {
      cells += formatted("{:11} ", format_entry(key, column[key]));
    }
    print_line("  " + key, cells);
  }
}

}  // namespace

void print_report(const Report& report, bool json) {
  if (json) {
    print_json(report);
    return;
  }
  for (const auto& [key, value] : report.items()) {
    if (value.is_array() && !value.empty() && value.front().is_object()) {
      print_line(key, std::to_string(value.size()));
      print_table(value);
    } else {
      print_line(key, format_entry(key, value));
    }
  }
}

}  // namespace idaten::cli
