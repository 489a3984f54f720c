#include "models/family.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <set>

#include "base/error.h"
#include "containers/checks.h"
#include "models/folder_config.h"

namespace idaten::models {
namespace {

constexpr std::array families = {&gpt2, &llama, &mistral, &qwen2, &qwen3};

const Family& find(std::string_view Family::* key, std::string_view name) {
  std::set<std::string_view> known;
  for (const Family* family : families) {
    if (family->*key == name) {
      return *family;
    }
    known.insert(family->*key);
  }
  fail(ErrorCode::Unsupported, "the architecture \"{}\" is not supported; the known ones are {}",
       containers::printable(name), fmt::join(known, ", "));
}

}  // namespace

const Family& family_for_architecture(std::string_view architecture) {
  return find(&Family::architecture, architecture);
}

const Family& family_for_model_type(std::string_view model_type) {
  return find(&Family::model_type, model_type);
}

void check_model_type(const std::filesystem::path& config) {
  family_for_model_type(FolderConfig(config).get<std::string>("model_type"));
}

}  // namespace idaten::models
