// `idaten quantize`: a model as a GGUF file in another weight format.
#include "llm/quantize.h"

#include "base/error.h"
#include "common.h"
#include "containers/gguf_reader.h"
#include "containers/gguf_shards.h"
#include "containers/gguf_writer.h"
#include "terminal.h"

namespace idaten::cli {
namespace {

// A slip in the output's name must not cost the model's own weights, or any other file.
void check_replaceable(const std::filesystem::path& path) {
  if (std::error_code absent; std::filesystem::is_regular_file(path, absent)) {
    if (const File file(path); file.size() != 0 && !containers::is_gguf(file)) {
      fail(ErrorCode::InvalidArgument,
           "{} exists and is not a GGUF file; name another file for the output", path.string());
    }
  }
}

}  // namespace

void quantize(const Options& options) {
  check_replaceable(options.output);
  const llm::ModelFile file = open_any_model(options);
  for (const std::string& source : containers::gguf_shard_names(file.path.string())) {
    if (std::error_code absent; std::filesystem::equivalent(source, options.output, absent)) {
      fail(ErrorCode::InvalidArgument, "{} is the model itself; name another file for the output",
           options.output);
    }
  }
  platform::WorkerPool pool(thread_count(options));
  const containers::TensorSet contents =
      llm::quantize(file, llm::parse_type_mix(options.type), pool);
  {
    const CatchTermination termination;
    ProgressBar bar;
    containers::write_gguf(options.output, contents, [&](uint64_t done, uint64_t total) {
      CatchSignal::check();
      bar.show("quantising", done, total, format_bytes(done));
    });
  }
  print_note(formatted("Wrote {}: {}, from {}.\n", options.output,
                       format_bytes(std::filesystem::file_size(options.output)),
                       format_bytes(file.weight_bytes())));
}

}  // namespace idaten::cli
