#include "text/chat/arguments.h"

#include <algorithm>
#include <limits>

#include "base/error.h"

namespace idaten::text::jinja {

Value Arguments::shift() {
  if (positional.empty()) {
    fail(ErrorCode::InvalidArgument, "an argument is missing");
  }
  Value first = std::move(positional.front());
  positional.erase(positional.begin());
  return first;
}

void Arguments::bind_into(std::span<const Parameter> parameters, std::span<Value> values) const {
  if (positional.size() > parameters.size()) {
    fail(ErrorCode::InvalidArgument, "a call has {} arguments, but at most {} are taken",
         positional.size(), parameters.size());
  }
  const auto remaining = parameters.subspan(positional.size());
  for (const auto& [name, value] : keywords) {
    if (std::ranges::find(remaining, name.view(), &Parameter::name) == remaining.end()) {
      fail(ErrorCode::InvalidArgument, "the argument '{}' is unknown or repeated", name.view());
    }
  }
  auto out = std::ranges::copy(positional, values.begin()).out;
  for (const Parameter& parameter : remaining) {
    const auto* keyword = std::ranges::find(
        keywords, parameter.name, [](const Dict::Entry& entry) { return entry.key.view(); });
    if (keyword == keywords.end() && !parameter.fallback) {
      fail(ErrorCode::InvalidArgument, "the argument '{}' is missing", parameter.name);
    }
    *out++ = keyword != keywords.end() ? keyword->value : *parameter.fallback;
  }
}

size_t as_bound(const Value& count) {
  const bool is_unbounded = count.is<None>() || count.integer() < 0;
  return is_unbounded ? std::numeric_limits<size_t>::max() : static_cast<size_t>(count.integer());
}

}  // namespace idaten::text::jinja
