#include "models/family.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <set>

#include "base/error.h"
#include "containers/checks.h"
#include "models/folder_config.h"

namespace idaten::models {

extern const Family bert, distilbert, gemma3, gemma3_text, gemma4, gemma4_text, gemma4_unified,
    gemma4_unified_text, gpt2, gpt_oss, llama, minicpm, mistral, mixtral, phi3, qwen2, qwen3,
    qwen3_moe, qwen35, qwen35_moe, qwen35_moe_text_only, qwen35_text_only, smollm3;

namespace {

constexpr std::array families = {&bert,
                                 &distilbert,
                                 &gemma3,
                                 &gemma3_text,
                                 &gemma4,
                                 &gemma4_text,
                                 &gemma4_unified,
                                 &gemma4_unified_text,
                                 &gpt2,
                                 &gpt_oss,
                                 &llama,
                                 &minicpm,
                                 &mistral,
                                 &mixtral,
                                 &phi3,
                                 &qwen2,
                                 &qwen3,
                                 &qwen3_moe,
                                 &qwen35,
                                 &qwen35_moe,
                                 &qwen35_moe_text_only,
                                 &qwen35_text_only,
                                 &smollm3};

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

const Family& family_for_folder(const FolderConfig& config) {
  // Some of MiniCPM's folders leave the type to the code that comes with them.
  if (!config.has("model_type") &&
      config.find<std::string>("architectures/0") == "MiniCPMForCausalLM") {
    return minicpm;
  }
  return find(&Family::model_type, config.get<std::string>("model_type"));
}

void check_model_type(const std::filesystem::path& config) {
  family_for_folder(FolderConfig(config));
}

bool is_encoder(const std::filesystem::path& config) {
  try {
    return family_for_folder(FolderConfig(config)).build == nullptr;
  } catch (const Error&) {
    return false;  // Opening the model says what is wrong.
  }
}

}  // namespace idaten::models
