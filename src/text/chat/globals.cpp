// The global functions of jinja2, and the two that transformers adds.

#include <array>
#include <ctime>
#include <string>

#include "base/error.h"
#include "text/chat/builtins.h"
#include "text/chat/operators.h"
#include "text/chat/printing.h"

namespace idaten::text::jinja {
namespace {

Value range(const Value& /*subject*/, const Arguments& arguments) {
  const auto [first, second, third] = arguments.bind({{"start"}, {"stop", None{}}, {"step", 1}});
  const bool has_start = arguments.positional.size() > 1;
  const int64_t start = has_start ? first.integer() : 0;
  const int64_t step = third.integer();
  const uint64_t length = range_length(start, (has_start ? second : first).integer(), step);
  if (length > limits::range_length) {
    fail(ErrorCode::InvalidArgument, "a range of {} numbers is over the limit of {}", length,
         limits::range_length);
  }
  Values numbers(static_cast<size_t>(length));
  for (size_t i = 0; i < numbers.size(); ++i) {
    numbers[i] = i == 0 ? start : numbers[i - 1].integer() + step;
  }
  return {std::move(numbers), SequenceKind::Range};
}

Value dict(const Value& /*subject*/, const Arguments& arguments) {
  return build_dict(arguments);
}

Value raise_exception(const Value& /*subject*/, const Arguments& arguments) {
  fail(ErrorCode::InvalidArgument, "{}", to_string(arguments.bind({{"message"}})[0]).view());
}

Value strftime_now(const Value& /*subject*/, const Arguments& arguments) {
  const auto [format] = arguments.bind({{"format"}});
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 1024> buffer{};
  Budget::spend_steps(buffer.size() + format.text().size());
  // With the leading space, only a result that does not fit has size zero.
  const std::string pattern = formatted(" {}", format.view());
  const size_t size = std::strftime(buffer.data(), buffer.size(), pattern.c_str(), &local);
  if (size == 0) {
    fail(ErrorCode::InvalidArgument, "a date is longer than the limit of {} bytes", buffer.size());
  }
  const Origin origin = format.text().marks().empty() ? Origin::Template : Origin::Conversation;
  return Text({buffer.data() + 1, size - 1}, origin);
}

}  // namespace

Dict global_functions() {
  static const BuiltinTable functions = {
      {"dict", dict},
      {"raise_exception", raise_exception},
      {"range", range},
      {"strftime_now", strftime_now},
  };
  Dict globals;
  for (const auto& [name, builtin] : functions) {
    globals.set(Text(name), share<Function>(Function{builtin}));
  }
  globals.set(Text("namespace"), NamespaceConstructor{});
  return globals;
}

Dict build_dict(const Arguments& arguments) {
  const auto [source] = Arguments{arguments.positional}.bind({{"mapping", Values()}});
  const Value pairs = source.is<Dict>() ? pairs_of(source.dict()) : source.iterate();
  Dict result;
  for (const Value& pair : pairs.items()) {
    if (pair.items().size() != 2) {
      pair.fail_as_not("a pair of a key and a value");
    }
    result.set(pair.items()[0], pair.items()[1]);
  }
  for (const auto& [key, value] : arguments.keywords) {
    result.set(key, value);
  }
  return result;
}

}  // namespace idaten::text::jinja
