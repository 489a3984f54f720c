// The parts of the extension module.
#pragma once

#include <filesystem>
#include <memory>
#include <optional>

#include "interpreter.h"
#include "runtime/program.h"

namespace idaten::python {

void define_graphs(nb::module_& module);
void define_language_models(nb::module_& module);

using CachePath = std::optional<std::filesystem::path>;

inline std::unique_ptr<runtime::WeightsCache> open_cache(const CachePath& path) {
  return path ? std::make_unique<runtime::WeightsCache>(*path) : nullptr;
}

}  // namespace idaten::python
