// What an option's value may be. A check returns its objection, or nothing.
#pragma once

#include <CLI/CLI.hpp>

#include <string>
#include <vector>

#include "base/error.h"
#include "base/file.h"
#include "base/letter_case.h"
#include "base/numerals.h"
#include "llm/type_mix.h"
#include "platform/worker_pool.h"
#include "text/unicode.h"

namespace idaten::cli {

// The parser alone would read "-1" as a huge count, and "010" as octal.
inline CLI::Validator whole_number(uint64_t least, uint64_t most) {
  const auto check = [=](std::string& text) -> std::string {
    const auto value = parse_whole_number<uint64_t>(text);
    if (!value || *value < least || *value > most) {
      return formatted("\"{}\" is not a whole number from {} to {}", text, least, most);
    }
    text = std::to_string(*value);
    return {};
  };
  return {check, ""};
}

inline platform::NumaChoice parse_numa(const std::string& value) {
  std::string text = lowered(value);
  if (text == "auto" || text == "off") {
    return {text == "auto" ? platform::NumaChoice::Auto : platform::NumaChoice::Off};
  }
  if (!whole_number(1, platform::max_groups)(text).empty()) {
    throw CLI::ValidationError(
        "--numa", formatted("\"{}\" is not auto, off or a whole number from 1 to {}", value,
                            platform::max_groups));
  }
  return {platform::NumaChoice::Count, std::stoul(text)};
}

inline CLI::Validator type_mix_name() {
  std::vector<std::string> names;
  names.reserve(llm::type_mixes.size());
  for (const llm::TypeMix& mix : llm::type_mixes) {
    names.emplace_back(mix.name);
  }
  return CLI::IsMember(names, CLI::ignore_case);
}

// The parser alone would read it as zero.
inline std::string refuse_empty(const std::string& value) {
  return value.empty() ? "an empty value is not a number" : "";
}

inline std::string refuse_bad_timeout(const std::string& text) {
  constexpr double day = 86400;
  double seconds = 0;
  const bool is_good = CLI::detail::lexical_cast(text, seconds) && seconds > 0 && seconds <= day;
  return is_good ? "" : formatted("\"{}\" is not a time above 0 and up to {} seconds", text, day);
}

inline std::string refuse_invalid_utf8(const std::string& value) {
  return text::is_valid_utf8(value) ? "" : "this is not UTF-8 text";
}

// For a file that is replaced: a slip must not cost the model, or the texts.
inline auto ending_in(const std::string& suffix) {
  return [=](const std::string& name) {
    return name.ends_with(suffix) ? "" : "the name must end in " + suffix;
  };
}

// A model has JSON files too, so here the name does not tell.
inline std::string refuse_other_than_trace(const std::string& name) {
  return may_replace(name, R"({"traceEvents")") ? ""
                                                : "this file is not a trace, and is left as it is";
}

}  // namespace idaten::cli
