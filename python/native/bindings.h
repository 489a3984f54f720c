// The parts of the extension module.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "interpreter.h"
#include "runtime/program.h"

namespace idaten::python {

void define_embeddings(nb::module_& module);
void define_graphs(nb::module_& module);
void define_language_models(nb::module_& module);
void define_tflite_models(nb::module_& module);

using CachePath = std::optional<std::filesystem::path>;

// Null without a path. Models that name one file share its cache, or each would evict the others.
// It needs the GIL.
std::shared_ptr<runtime::WeightsCache> open_cache(const CachePath& path);

}  // namespace idaten::python
