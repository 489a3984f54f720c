#include "llm/type_mix.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <memory>
#include <vector>

#include "base/error.h"
#include "base/half.h"
#include "base/letter_case.h"
#include "containers/checks.h"
#include "quant/codec.h"

namespace idaten::llm {
namespace {

using quant::Format;

bool is_quantised(Format format) {
  return quant::info(format).block_elements != 1;
}

// The first and last eighths of the layers, and every third one between them.
bool is_sensitive_layer(size_t layer, size_t layers) {
  return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

size_t layer_of(std::string_view name) {
  size_t layer = 0;
  std::from_chars(name.data() + name.find('.') + 1, name.data() + name.size(), layer);
  return layer;
}

bool projects_values(std::string_view name) {
  return name.ends_with(".attn_v.weight") || name.ends_with(".attn_qkv.weight");
}

// Only layers that project values are counted, which in Gemma 4 are not all.
bool has_sensitive_values(const containers::TensorMap& tensors, size_t layer) {
  size_t earlier = 0;
  size_t all = 0;
  for (const auto& entry : tensors) {
    if (projects_values(entry.first)) {
      earlier += layer_of(entry.first) < layer ? 1 : 0;
      ++all;
    }
  }
  return is_sensitive_layer(earlier, all);
}

// The choices are llama.cpp's, so that a mix's name means the same size and speed everywhere.
Format matrix_format(const containers::TensorMap& tensors, const models::Config& config,
                     uint64_t experts, const TypeMix& mix, std::string_view name) {
  const bool has_values = projects_values(name);
  // Beside Mixtral's eight wide experts, attention is small, so more bits there cost little.
  if (experts == 8 && is_quantised(mix.matrices)) {
    if (has_values || name.ends_with(".attn_k.weight")) {
      return Format::Q8_0;
    }
    if (name.ends_with(".attn_output.weight") && mix.matrices == Format::Q4_K) {
      return Format::Q5_K;
    }
  }
  if (!mix.widens_some) {
    return mix.matrices;
  }
  const bool is_down = name.find(".ffn_down") != std::string_view::npos;
  if ((has_values && has_sensitive_values(tensors, layer_of(name))) ||
      (is_down && is_sensitive_layer(layer_of(name), config.layers))) {
    return Format::Q6_K;
  }
  // The same holds for the values of the largest dense models, which many heads share.
  const bool is_large = experts == 0 && config.layers >= 80 && config.kv_heads < config.heads;
  return has_values && is_large ? Format::Q5_K : mix.matrices;
}

// Rounding a router would change which experts are chosen, and llama.cpp insists on the others.
bool stays_f32(std::string_view name, const quant::StoredTensor& tensor) {
  return tensor.rows() < 2 || !name.ends_with(".weight") || name == "position_embd.weight" ||
         name == "token_types.weight" || name.ends_with(".ffn_gate_inp.weight") ||
         name.ends_with(".ssm_conv1d.weight");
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

bool is_output_head(const containers::TensorMap& tensors, std::string_view name) {
  return name == (tensors.contains("output.weight") ? "output.weight" : "token_embd.weight");
}

Format choose_format(const models::Checkpoint& checkpoint, const models::Config& config,
                     const TypeMix& mix, const std::string& name) {
  const quant::StoredTensor& tensor = checkpoint.tensors.at(name);
  if (stays_f32(name, tensor)) {
    return Format::F32;
  }
  // Such experts were trained in this format, so no other is as small and as exact.
  if (tensor.format == Format::MXFP4 && tensor.shape.rank() == 3 && is_quantised(mix.matrices)) {
    return Format::MXFP4;
  }
  const uint64_t experts =
      checkpoint.metadata.count(config.architecture + ".expert_count").value_or(0);
  if (name == "per_layer_model_proj.weight" && is_quantised(mix.matrices)) {
    return Format::F16;
  }
  Format format = matrix_format(checkpoint.tensors, config, experts, mix, name);
  // Gemma 4's second table of embeddings takes the type of the first.
  if (is_output_head(checkpoint.tensors, name == "per_layer_token_embd.weight"
                                             ? std::string("token_embd.weight")
                                             : name)) {
    format = mix.output_head;
  }
  while (tensor.columns() % quant::info(format).block_elements != 0) {
    format = fallback(format);
  }
  return format;
}

// A block's scale is an f16, which its codes multiply.
float largest_weight(Format format) {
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

// The last norm multiplies each input of the output head by a gain. Where a few gains are far above
// the rest, as in GPT-2, the errors in their columns outweigh all others.
std::vector<float> head_importances(const containers::TensorMap& tensors, size_t columns) {
  const auto norm = tensors.find("output_norm.weight");
  if (norm == tensors.end() || norm->second.shape != Shape{columns}) {
    return {};
  }
  std::vector<float> gains = norm->second.to_floats();
  float mean = 0;
  for (const float gain : gains) {
    mean += std::abs(gain) / static_cast<float>(columns);
  }
  // A small gain says little, since it often tames an input that is very large.
  for (float& gain : gains) {
    const float ratio = std::abs(gain) / mean;
    gain = ratio > 1 ? ratio * ratio : 1;
  }
  return gains;
}

// The encoders turn any value into a finite one, which would hide a damaged model.
void check_values(std::span<const float> values, std::string_view subject, Format format) {
  const auto misfits = [limit = largest_weight(format)](float value) {
    return !(std::abs(value) <= limit);
  };
  if (const auto value = std::ranges::find_if(values, misfits); value != values.end()) {
    fail(ErrorCode::InvalidFile, "{} holds the value {}, which {}", subject, *value,
         std::isfinite(*value) ? formatted("is too large for {}", quant::info(format).name)
                               : "means that the model is damaged");
  }
}

quant::StoredTensor encoded(const quant::StoredTensor& source, std::string subject, Format format,
                            std::vector<float> importances) {
  const auto read = [floats = quant::convert(source, Format::F32), subject = std::move(subject),
                     format, importances = std::move(importances)](const quant::Region& region,
                                                                   std::byte* out) {
    const size_t count = region.rows * region.columns;
    const auto values = std::make_unique_for_overwrite<float[]>(count);
    floats.read(region, reinterpret_cast<std::byte*>(values.get()));
    check_values({values.get(), count}, subject, format);
    const auto own = std::span(importances).subspan(importances.empty() ? 0 : region.first_column);
    for (size_t first = 0; first < count; first += region.columns) {
      quant::encode(format, {&values[first], region.columns},
                    out + quant::stored_bytes(format, first), own);
    }
  };
  return {format, source.shape, read, source.by_columns};
}

}  // namespace

const TypeMix& parse_type_mix(std::string_view name) {
  std::string choices;
  for (const TypeMix& mix : type_mixes) {
    if (equal_ignoring_case(mix.name, name)) {
      return mix;
    }
    choices += formatted("{}{}", choices.empty() ? "" : ", ", mix.name);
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
        formatted("{}: tensor {}", path.string(), containers::printable(name));
    const Format format = choose_format(checkpoint, config, mix, name);
    if (!is_quantised(tensor.format) || !is_quantised(format)) {
      out.tensors[name] = encoded(tensor, subject, format,
                                  is_output_head(checkpoint.tensors, name)
                                      ? head_importances(checkpoint.tensors, tensor.columns())
                                      : std::vector<float>());
    } else if (tensor.format == format) {
      out.tensors[name] = tensor;
    } else {
      fail(ErrorCode::InvalidArgument,
           "{} is already {}, and quantising twice loses quality; start from the float model, or "
           "convert to f16 first",
           subject, quant::info(tensor.format).name);
    }
  }
  out.metadata.set("general.file_type", mix.file_type);
  out.metadata.set("general.quantization_version", uint32_t{2});
  return out;
}

}  // namespace idaten::llm
