// The names of the files that a split GGUF model is made of.
#pragma once

#include <string>
#include <vector>

namespace idaten::containers {

// For a name or path like model-00002-of-00003.gguf, those of all the shards, in order. Any other
// comes back alone.
std::vector<std::string> gguf_shard_names(const std::string& name);

}  // namespace idaten::containers
