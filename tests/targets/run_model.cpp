// Usage: run_model MODEL INPUT OUTPUT
// Runs a model file with the core alone, for systems that the program is not built for. INPUT holds
// the bytes of a graph's one input, or a GGUF's tokens as i32. OUTPUT gets the bytes of the first
// output, or every token's logits.
#include <fstream>
#include <iostream>
#include <iterator>
#include <numeric>

#include "frontends/model.h"
#include "models/decoder.h"
#include "runtime/runner.h"

namespace {

using namespace idaten;
using namespace idaten::testing;

std::string run_graph(const std::filesystem::path& path, std::string input) {
  Runner runner(frontends::load_model(path).graph, {});
  const ir::Graph& graph = runner.program.graph();
  const ir::TensorType& result = graph.value(graph.outputs().at(0)).type;
  std::string output(result.shape.elements() * size_of(result.dtype), '\0');
  runner.execution.reshape({graph.value(graph.inputs().at(0)).type.shape});
  runner.execution.bind_input(0, input.data());
  runner.execution.bind_output(0, output.data());
  runner.execution.invoke();
  return output;
}

std::string run_language_model(const std::filesystem::path& path, const std::string& input) {
  Indices tokens(input.size() / sizeof(int32_t));
  std::memcpy(tokens.data(), input.data(), input.size());
  const auto counting = [](size_t count) {
    Indices indices(count);
    std::iota(indices.begin(), indices.end(), 0);
    return indices;
  };
  const models::Checkpoint checkpoint = models::open_checkpoint(path);
  const size_t pages = divide_up(tokens.size(), ir::page_positions);
  Runner runner(
      models::build_graph(checkpoint, models::read_config(checkpoint), quant::Format::F16),
      {.pages = pages});
  const Floats logits =
      runner.run({Feed(tokens), Feed(counting(tokens.size())), Feed(Indices(tokens.size())),
                  Feed({1, pages}, counting(pages)), Feed(counting(tokens.size()))})[0];
  return {reinterpret_cast<const char*>(logits.data()), logits.size() * sizeof(float)};
}

}  // namespace

int main(int count, char** words) try {
  if (count != 4) {
    fail(ErrorCode::InvalidArgument, "give a model, an input and an output");
  }
  const std::filesystem::path model = words[1];
  std::ifstream file(words[2], std::ios::binary);
  const std::string input(std::istreambuf_iterator<char>(file), {});
  std::ofstream(words[3], std::ios::binary)
      << (model.extension() == ".gguf" ? run_language_model(model, input)
                                       : run_graph(model, input));
  std::cout << lowering::default_isa().name << '\n';
  return 0;
} catch (const std::exception& error) {
  std::cerr << "error: " << error.what() << '\n';
  return 1;
}
