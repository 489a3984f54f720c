#include "containers/gguf_shards.h"

#include <charconv>
#include <string_view>

#include "base/error.h"

namespace idaten::containers {
namespace {

std::string shard_name(std::string_view stem, size_t number, size_t count) {
  return formatted("{}-{:05}-of-{:05}.gguf", stem, number, count);
}

size_t five_digits(const char* text) {
  size_t number = 0;
  std::from_chars(text, text + 5, number);
  return number;
}

}  // namespace

std::vector<std::string> gguf_shard_names(const std::string& name) {
  constexpr std::string_view ending = "-NNNNN-of-CCCCC.gguf";
  if (name.size() < ending.size()) {
    return {name};
  }
  const std::string_view stem(name.data(), name.size() - ending.size());
  const size_t number = five_digits(&name[stem.size() + ending.find('N')]);
  const size_t count = five_digits(&name[stem.size() + ending.find('C')]);
  if (number == 0 || number > count || name != shard_name(stem, number, count)) {
    return {name};
  }
  std::vector<std::string> names;
  for (size_t each = 1; each <= count; ++each) {
    names.push_back(shard_name(stem, each, count));
  }
  return names;
}

}  // namespace idaten::containers
