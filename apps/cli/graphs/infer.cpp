// `idaten infer`: runs an ONNX or TFLite model from .npy files to .npy files.
#include <algorithm>
#include <cctype>
#include <set>

#include "base/error.h"
#include "containers/checks.h"
#include "graphs/engine.h"
#include "graphs/npy.h"
#include "profile.h"
#include "terminal.h"

namespace idaten::cli {
namespace {

// A name that stays in its folder, is not hidden or like an option, and is not among `taken`.
std::string file_name_for(const std::string& output, std::set<std::string>& taken) {
  constexpr size_t longest = 200;
  std::string stem = output.empty() ? "output" : output.substr(0, longest);
  std::ranges::replace_if(
      stem, [](unsigned char c) { return std::isalnum(c) == 0 && c != '.' && c != '-'; }, '_');
  if (stem.front() == '.' || stem.front() == '-') {
    stem.front() = '_';
  }
  std::string name = stem + ".npy";
  for (size_t number = 2; !taken.insert(name).second; ++number) {
    name = formatted("{}-{}.npy", stem, number);
  }
  return name;
}

// The path of each output.
std::vector<std::string> save_outputs(GraphEngine& engine, const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) {
    fail(ErrorCode::Io, "{}: cannot make the folder: {}", folder.string(), error.message());
  }
  const CatchTermination termination;
  std::set<std::string> taken;
  std::vector<std::string> paths;
  for (const std::string& name : engine.model().graph.output_names()) {
    const ir::TensorView tensor = engine.execution().output(paths.size());
    write_npy(paths.emplace_back(folder / file_name_for(name, taken)), tensor);
    CatchSignal::check();
  }
  return paths;
}

}  // namespace

void infer(const Options& options) {
  const GraphOptions& wanted = options.graph;
  GraphEngine engine(options, MissingInputs::Refuse);
  engine.first_run();
  const std::vector<std::string> paths = wanted.output_folder
                                             ? save_outputs(engine, *wanted.output_folder)
                                             : std::vector<std::string>();

  Report report = {{"outputs", Report::array()}};
  std::string text;
  const std::vector<std::string>& names = engine.model().graph.output_names();
  for (size_t index = 0; index < names.size(); ++index) {
    const auto [dtype, shape] = engine.execution().output(index).type;
    report["outputs"].push_back({{"name", names[index]},
                                 {"type", name_of(dtype)},
                                 {"shape", std::vector(shape.begin(), shape.end())},
                                 {"file", paths.empty() ? Report() : Report(paths[index])}});
    text += formatted("{} {} {}{}\n", containers::printable(names[index]), name_of(dtype),
                      shape.to_string(), paths.empty() ? "" : " -> " + paths[index]);
  }

  if (options.profile || options.trace) {
    report.update(
        profile_as_asked(engine.execution(), [&] { engine.execution().invoke(); }, options));
  }
  if (options.profile) {
    text += formatted("\n{}\n{}", format_operators(report["profile"]),
                      format_profile(report["profile"]));
  }
  if (options.json) {
    print_json(report);
  } else {
    print(text);
  }
}

}  // namespace idaten::cli
