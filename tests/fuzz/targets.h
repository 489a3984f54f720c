// The targets for libFuzzer. Each may throw an Error; any other exception is a finding.
#pragma once

#include <filesystem>
#include <string_view>
#include <vector>

#include "platform/worker_pool.h"
#include "support/scratch_folder.h"

namespace idaten::fuzz {

void graph(std::string_view input);
void npy(std::string_view input);
void weights_cache(std::string_view input);

void gguf(std::string_view input);
void safetensors(std::string_view input);
void tokenizer(std::string_view input);

void jinja(std::string_view input);
void schema(std::string_view input);
void replies(std::string_view input);

void http(std::string_view input);
void requests(std::string_view input);

// An input of several files or texts has a zero byte between them. Missing ones are empty.
std::vector<std::string_view> parts_of(std::string_view input, size_t least = 1);

const testing::ScratchFolder& scratch();
platform::WorkerPool& pool();
// A model that tests/python/fuzz_seeds.py has written.
std::filesystem::path fixture(std::string_view name);

// Anything else is a finding.
void expect(bool condition, std::string_view what);

}  // namespace idaten::fuzz
