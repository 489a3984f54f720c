#include "llm/quantize.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "llm/gguf_vocabulary.h"
#include "llm/prompter.h"
#include "models/bert.h"

namespace idaten::llm {
namespace {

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
  containers::TensorSet out = convert_weights(file.checkpoint, file.config, mix, file.path);
  for (auto& [name, tensor] : out.tensors) {
    tensor = read_in_parallel(tensor, pool);
  }
  if (std::filesystem::is_directory(file.path)) {
    write_vocabulary(load_tokenizer(file.path).vocabulary(), file.config.vocabulary, out.metadata);
    // llama.cpp insists on it, even for an encoder that has no table of types.
    if (file.config.architecture == models::bert_architecture) {
      const auto types = out.tensors.find("token_types.weight");
      out.metadata.set(
          "tokenizer.ggml.token_type_count",
          static_cast<uint32_t>(types == out.tensors.end() ? 1 : types->second.rows()));
    }
    if (const auto source = load_chat_template(file)) {
      out.metadata.set(std::string(chat_template_key), *source);
    }
  }
  return out;
}

}  // namespace idaten::llm
