#include "llm/quantize.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "llm/gguf_vocabulary.h"
#include "llm/prompter.h"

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
    out.tensors[name] = read_in_parallel(quant::convert(tensor, format), pool);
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
