// libFuzzer's entry points. IDATEN_FUZZ_TARGET names the target.
#include <algorithm>
#include <cstdlib>
#include <ranges>
#include <stdexcept>

#include "base/error.h"
#include "fuzz/mutators.h"
#include "fuzz/targets.h"

namespace idaten::fuzz {
namespace {

struct Target {
  std::string_view name;
  void (*run)(std::string_view input);
  Mutator mutate = mutate_bytes;
};

std::string_view setting(const char* name) {
  const char* value = std::getenv(name);
  expect(value != nullptr, formatted("{} is set", name));
  return value;
}

const Target& chosen() {
  static constexpr Target targets[] = {{"gguf", gguf},
                                       {"safetensors", safetensors, mutate_json_parts},
                                       {"tokenizer", tokenizer, mutate_json_parts},
                                       {"onnx", graph, mutate_protobuf},
                                       {"tflite", graph},
                                       {"npy", npy},
                                       {"weights_cache", weights_cache},
                                       {"jinja", jinja},
                                       {"schema", schema, mutate_json_parts},
                                       {"replies", replies},
                                       {"http", http},
                                       {"requests", requests, mutate_json_parts}};
  static const Target* found =
      std::ranges::find(targets, setting("IDATEN_FUZZ_TARGET"), &Target::name);
  expect(found != std::end(targets), "IDATEN_FUZZ_TARGET names a target");
  return *found;
}

}  // namespace

std::vector<std::string_view> parts_of(std::string_view input, size_t least) {
  std::vector<std::string_view> parts;
  for (const auto part : std::views::split(input, '\0')) {
    parts.emplace_back(part.begin(), part.end());
  }
  parts.resize(std::max(parts.size(), least));
  return parts;
}

const testing::ScratchFolder& scratch() {
  static const testing::ScratchFolder folder;
  return folder;
}

platform::WorkerPool& pool() {
  static platform::WorkerPool workers(1);
  return workers;
}

std::filesystem::path fixture(std::string_view name) {
  return std::filesystem::path(setting("IDATEN_FUZZ_FIXTURES")) / name;
}

void expect(bool condition, std::string_view what) {
  if (!condition) {
    throw std::logic_error(formatted("expected that {}", what));
  }
}

// With little memory to ask for, any large allocation is one that nothing has checked.
void require_little_memory(size_t bytes, std::string_view purpose) asm(
    "__wrap__ZN6idaten8platform14require_memoryEmSt17basic_string_viewIcSt11char_traitsIcEE");

void require_little_memory(size_t bytes, std::string_view purpose) {
  if (bytes > size_t{80} << 20) {
    fail(ErrorCode::OutOfMemory, "not enough memory for {}", purpose);
  }
}

}  // namespace idaten::fuzz

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    idaten::fuzz::chosen().run({reinterpret_cast<const char*>(data), size});
  } catch (const idaten::Error& error) {
    idaten::fuzz::expect(*error.what() != '\0', "an error has a message");
  }
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t room, unsigned seed) {
  idaten::fuzz::Dice dice(seed);
  const std::string mutated =
      idaten::fuzz::chosen().mutate({reinterpret_cast<const char*>(data), size}, dice);
  return mutated.copy(reinterpret_cast<char*>(data), room);
}
// NOLINTEND(readability-identifier-naming)
