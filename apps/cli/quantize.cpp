// `idaten quantize`: a model as a GGUF file in another weight format.
#include "llm/quantize.h"

#include <algorithm>

#include "base/error.h"
#include "common.h"
#include "containers/gguf_writer.h"
#include "terminal.h"

namespace idaten::cli {

void quantize(const Options& options) {
  const llm::ModelFile file(locate_model(options));
  std::error_code absent;
  if (std::filesystem::equivalent(file.path, options.output, absent)) {
    fail(ErrorCode::InvalidArgument, "{} is the model itself; name another file for the output",
         options.output);
  }
  platform::WorkerPool pool(thread_count(options));
  const containers::TensorSet contents = llm::quantize(
      file, *std::ranges::find(llm::type_mixes, options.type, &llm::TypeMix::name), pool);
  {
    const CatchTermination termination;
    ProgressBar bar;
    containers::write_gguf(options.output, contents, [&](uint64_t done, uint64_t total) {
      CatchSignal::check();
      bar.show("quantising", done, total, format_bytes(done));
    });
  }
  fmt::print(stderr, "Wrote {}: {}, from {}.\n", options.output,
             format_bytes(std::filesystem::file_size(options.output)),
             format_bytes(file.weight_bytes()));
}

}  // namespace idaten::cli
