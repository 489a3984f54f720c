#include "models/settings.h"

#include <cmath>
#include <ranges>

#include "base/error.h"

namespace idaten::models {

Settings::Settings(const containers::Metadata& metadata, const std::string& architecture)
    : metadata_(metadata), prefix_(architecture + ".") {}

std::string Settings::noted(const std::string& key) const {
  read_.insert(key);
  return name(key);
}

std::optional<uint64_t> Settings::count(const std::string& key) const {
  return metadata_.count(noted(key));
}

std::optional<double> Settings::number(const std::string& key) const {
  return metadata_.number(noted(key));
}

std::optional<bool> Settings::flag(const std::string& key) const {
  return metadata_.flag(noted(key));
}

std::optional<std::string> Settings::text(const std::string& key) const {
  return metadata_.text(noted(key));
}

std::vector<double> Settings::numbers(const std::string& key) const {
  const auto entry = metadata_.entries().find(noted(key));
  if (entry == metadata_.entries().end()) {
    return {};
  }
  const auto listed = [&]<typename Stored>(const Stored& value) -> std::vector<double> {
    if constexpr (std::is_arithmetic_v<Stored>) {
      return {static_cast<double>(value)};
    } else if constexpr (std::is_arithmetic_v<typename Stored::value_type> &&
                         !std::is_same_v<Stored, std::string>) {
      return std::vector<double>(value.begin(), value.end());
    } else {
      fail(ErrorCode::InvalidFile, "the metadata value {} is not a number", name(key));
    }
  };
  return std::visit(listed, entry->second);
}

bool Settings::is_list(const std::string& key) const {
  const auto entry = metadata_.entries().find(name(key));
  const auto has_elements = []<typename Stored>(const Stored& /*value*/) {
    return std::ranges::range<Stored>;
  };
  return entry != metadata_.entries().end() && std::visit(has_elements, entry->second);
}

std::optional<double> Settings::of_layer(const std::string& key, size_t layer) const {
  const std::vector<double> values = numbers(key);
  if (!is_list(key)) {
    return values.empty() ? std::nullopt : std::optional(values.front());
  }
  if (layer >= values.size()) {
    fail(ErrorCode::InvalidFile, "{} lists {} values, and so none for layer {}", name(key),
         values.size(), layer);
  }
  return values[layer];
}

double Settings::checked_positive(const std::string& key, std::optional<double> value) const {
  if (!value) {
    fail(ErrorCode::InvalidFile, "the setting {} is missing", name(key));
  }
  if (!std::isfinite(*value) || *value <= 0) {
    fail(ErrorCode::InvalidFile, "{} is {}; it must be positive", name(key), *value);
  }
  return *value;
}

size_t Settings::checked_size(const std::string& key, std::optional<double> value) const {
  const double given = checked_positive(key, value);
  if (given != std::floor(given) || given > INT32_MAX) {
    fail(ErrorCode::InvalidFile, "{} is {}, which is not a usable size", name(key), given);
  }
  return static_cast<size_t>(given);
}

double Settings::positive(const std::string& key, std::optional<double> fallback) const {
  return checked_positive(key, number(key) ? number(key) : fallback);
}

size_t Settings::size(const std::string& key, std::optional<size_t> fallback) const {
  return checked_size(key, number(key) ? number(key) : std::optional<double>(fallback));
}

size_t Settings::size_of_layer(const std::string& key, size_t layer,
                               std::optional<size_t> fallback) const {
  return is_list(key) ? checked_size(key, of_layer(key, layer)) : size(key, fallback);
}

void Settings::require(const std::string& key, double supported) const {
  if (const double value = number(key).value_or(supported); value != supported) {
    fail(ErrorCode::Unsupported, "{} is {}; only {} is supported", name(key), value, supported);
  }
}

void Settings::require_multiple(const std::string& key, const std::string& divisor_key,
                                size_t layer) const {
  const size_t value = size_of_layer(key, layer);
  if (const size_t divisor = size_of_layer(divisor_key, layer, 1); value % divisor != 0) {
    fail(ErrorCode::InvalidFile, "{} ({}) is not a multiple of {} ({})", name(key), value,
         name(divisor_key), divisor);
  }
}

void Settings::require_unless_read(const std::string& key, double neutral) const {
  if (!read_.contains(key)) {
    require(key, neutral);
  }
}

}  // namespace idaten::models
