// The form in which a graph of ATen nodes comes from Python, and is stored in a .pte file.
//
// A blob is the 8 bytes "IDATENET"; the format's version and the CRC-32 of all that follows, as
// little-endian u32; the size of a JSON text, as u64; that text; and the constants' bytes.
// executorch_idaten/_graph.py writes it.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "frontends/aten/view.h"

namespace idaten::integrations::executorch {

inline constexpr uint32_t blob_version = 1;

// What the partitioner is told of a node, beyond the node itself.
struct Hints {
  bool is_required = false;  // ExecuTorch may have no kernel for it.
  bool is_constant = false;  // It depends on constants alone.
};

// A constant whose elements are left out.
struct Withheld {
  size_t tensor = 0;
  size_t bytes = 0;
};

struct Blob {
  frontends::aten::GraphView graph;  // Its constants are views of the bytes.
  // Only the partitioner's request has these.
  std::vector<Hints> hints;
  std::vector<Withheld> withheld;
  std::vector<std::pair<std::string, std::string>> options;
};

// Throws InvalidFile if it is damaged, and Unsupported if it is of another version.
Blob parse_blob(std::string_view bytes);

}  // namespace idaten::integrations::executorch
