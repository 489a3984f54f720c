// Restates a Gemma 4 folder, multimodal or not, in GGUF's terms.
#pragma once

#include "models/folder_import.h"

namespace idaten::models {

void import_gemma4(const FolderConfig& config, FolderImport& import);

}  // namespace idaten::models
