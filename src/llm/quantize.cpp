#include "llm/quantize.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

#include "base/arithmetic.h"
#include "llm/gguf_vocabulary.h"
#include "llm/prompter.h"
#include "quant/codec.h"

namespace idaten::llm {
namespace {

using quant::Format;

Format choose_format(const ModelFile& file, const TypeMix& mix, const std::string& name) {
  const quant::StoredTensor& tensor = file.checkpoint.tensors.at(name);
  if (tensor.shape.rank() < 2 || name == "position_embd.weight") {
    return Format::F32;
  }
  const bool tied = !file.checkpoint.tensors.contains("output.weight");
  const bool is_head = name == (tied ? "token_embd.weight" : "output.weight");
  // A row that is not a whole number of blocks takes the next more exact format.
  for (const Format format : {is_head ? mix.output_head : mix.matrices, Format::Q8_0}) {
    if (tensor.columns() % quant::info(format).block_elements == 0) {
      return format;
    }
  }
  return Format::F16;
}

// A block's scale is an f16, which its codes multiply.
float largest_weight(Format format) {
  constexpr float largest_f16 = 65504;
  switch (format) {
    case Format::F16:
      return largest_f16;
    case Format::Q4_0:
      return largest_f16 * 8;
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
  return {source.format, source.shape, read};
}

quant::StoredTensor read_in_parallel(const quant::StoredTensor& source,
                                     platform::WorkerPool& pool) {
  const auto read = [source, &pool](const quant::Region& region, std::byte* out) {
    constexpr size_t task_elements = size_t{256} << 10;
    const size_t task_rows = divide_up(task_elements, region.columns);
    pool.parallel_for(divide_up(region.rows, task_rows), 0, [&](size_t task, std::byte*) {
      quant::Region part = region;
      part.first_row += task * task_rows;
      part.rows = std::min(task_rows, region.rows - task * task_rows);
      source.read(part, out + quant::stored_bytes(source.format, task * task_rows * part.columns));
    });
  };
  return {source.format, source.shape, read};
}

}  // namespace

containers::TensorSet quantize(const ModelFile& file, const TypeMix& mix,
                               platform::WorkerPool& pool) {
  containers::TensorSet out = {file.checkpoint.metadata};
  for (const auto& [name, tensor] : file.checkpoint.tensors) {
    const Format format = choose_format(file, mix, name);
    if (quant::info(tensor.format).block_elements > 1 && quant::info(format).block_elements > 1 &&
        tensor.format != format) {
      fail(ErrorCode::InvalidArgument,
           "{}: tensor {} is already {}, and quantising twice loses quality; start from the float "
           "model, or convert to f16 first",
           file.path.string(), name, quant::info(tensor.format).name);
    }
    const quant::StoredTensor source =
        checked(tensor, fmt::format("{}: tensor {}", file.path.string(), name), format);
    out.tensors[name] = read_in_parallel(quant::convert(source, format), pool);
  }
  if (std::filesystem::is_directory(file.path)) {
    write_vocabulary(load_tokenizer(file.path).vocabulary(), file.config.vocabulary, out.metadata);
    if (const auto source = load_chat_template(file)) {
      out.metadata.set(std::string(chat_template_key), *source);
    }
  }
  out.metadata.set("general.file_type", mix.file_type);
  out.metadata.set("general.quantization_version", uint32_t{2});
  return out;
}

}  // namespace idaten::llm
