#include "llm/type_mix.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <limits>
#include <vector>

#include "base/error.h"
#include "containers/checks.h"
#include "quant/codec.h"

namespace idaten::llm {
namespace {

using quant::Format;

// The first and last eighths of the layers, and every third one between them.
bool is_sensitive_layer(std::string_view name, size_t layers) {
  size_t layer = 0;
  std::from_chars(name.data() + name.find('.') + 1, name.data() + name.size(), layer);
  return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

// The choices are llama.cpp's, so that a mix's name means the same size and speed everywhere.
Format widened(const models::Config& config, const TypeMix& mix, std::string_view name) {
  const bool has_values = name.ends_with(".attn_v.weight") || name.ends_with(".attn_qkv.weight");
  if ((has_values || name.ends_with(".ffn_down.weight")) &&
      is_sensitive_layer(name, config.layers)) {
    return Format::Q6_K;
  }
  // In the largest models, many heads share each value head, so more bits there cost little.
  const bool is_large = config.layers >= 80 && config.kv_heads < config.heads;
  return has_values && is_large ? Format::Q5_K : mix.matrices;
}

// For rows that are not whole blocks: a format with shorter blocks that is no less exact.
Format fallback(Format format) {
  switch (format) {
    case Format::Q4_K:
      return Format::Q5_0;
    case Format::Q5_K:
      return Format::Q5_1;
    case Format::Q6_K:
      return Format::Q8_0;
    default:
      return Format::F16;
  }
}

Format choose_format(const containers::TensorMap& tensors, const models::Config& config,
                     const TypeMix& mix, const std::string& name) {
  const quant::StoredTensor& tensor = tensors.at(name);
  if (tensor.shape.rank() < 2 || name == "position_embd.weight") {
    return Format::F32;
  }
  Format format = mix.widens_some ? widened(config, mix, name) : mix.matrices;
  if (name == (tensors.contains("output.weight") ? "output.weight" : "token_embd.weight")) {
    format = mix.output_head;
  }
  while (tensor.columns() % quant::info(format).block_elements != 0) {
    format = fallback(format);
  }
  return format;
}

// A block's scale is an f16, which its codes multiply.
float largest_weight(Format format) {
  constexpr float largest_f16 = 65504;
  switch (format) {
    case Format::F16:
    case Format::Q5_1:
      return largest_f16;
    case Format::Q4_0:
    case Format::Q5_0:
      return largest_f16 * 8;
    case Format::Q4_K:
    case Format::Q5_K:
      return largest_f16 * 32;
    case Format::Q8_0:
      return largest_f16 * 127;
    case Format::Q6_K:
      return largest_f16 * 127 * 32;
    default:
      return std::numeric_limits<float>::max();
  }
}

// The encoders turn any value into a finite one, which would hide a damaged model.
quant::StoredTensor checked(const quant::StoredTensor& source, std::string subject, Format target) {
  const auto read = [source, subject = std::move(subject), target](const quant::Region& region,
                                                                   std::byte* out) {
    source.read(region, out);
    const auto misfits = [limit = largest_weight(target)](float value) {
      return !(std::abs(value) <= limit);
    };
    std::vector<float> values(region.columns);
    for (size_t row = 0; row < region.rows; ++row) {
      quant::decode(source.format, out + row * quant::stored_bytes(source.format, region.columns),
                    values);
      if (const auto value = std::ranges::find_if(values, misfits); value != values.end()) {
        fail(ErrorCode::InvalidFile, "{} holds the value {}, which {}", subject, *value,
             std::isfinite(*value) ? fmt::format("is too large for {}", quant::info(target).name)
                                   : "means that the model is damaged");
      }
    }
  };
  return {source.format, source.shape, read, source.by_columns};
}

}  // namespace

const TypeMix& parse_type_mix(std::string_view name) {
  std::string choices;
  for (const TypeMix& mix : type_mixes) {
    if (std::ranges::equal(mix.name, name, {}, {},
                           [](unsigned char c) { return std::tolower(c); })) {
      return mix;
    }
    choices += fmt::format("{}{}", choices.empty() ? "" : ", ", mix.name);
  }
  fail(ErrorCode::InvalidArgument, "weights cannot be quantised to \"{}\"; the choices are {}",
       containers::printable(name), choices);
}

models::Checkpoint convert_weights(const models::Checkpoint& checkpoint,
                                   const models::Config& config, const TypeMix& mix,
                                   const std::filesystem::path& path) {
  models::Checkpoint out = {checkpoint.metadata};
  for (const auto& [name, tensor] : checkpoint.tensors) {
    const std::string subject =
        fmt::format("{}: tensor {}", path.string(), containers::printable(name));
    const Format format = choose_format(checkpoint.tensors, config, mix, name);
    if (quant::info(tensor.format).block_elements > 1 && quant::info(format).block_elements > 1 &&
        tensor.format != format) {
      fail(ErrorCode::InvalidArgument,
           "{} is already {}, and quantising twice loses quality; start from the float model, or "
           "convert to f16 first",
           subject, quant::info(tensor.format).name);
    }
    out.tensors[name] = quant::convert(checked(tensor, subject, format), format);
  }
  out.metadata.set("general.file_type", mix.file_type);
  out.metadata.set("general.quantization_version", uint32_t{2});
  return out;
}

}  // namespace idaten::llm
