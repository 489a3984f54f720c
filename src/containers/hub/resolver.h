// Chooses the files that a model needs, and finds them in the cache or downloads them.
#pragma once

#include <filesystem>

#include "containers/hub.h"
#include "containers/hub/names.h"

namespace idaten::containers::hub {

// It may throw std::filesystem::filesystem_error.
std::filesystem::path resolve(const HubName& name, const HubOptions& options);

}  // namespace idaten::containers::hub
