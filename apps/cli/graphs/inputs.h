// A graph's inputs, as --input and --shape give them.
#pragma once

#include <string>
#include <vector>

#include "commands.h"
#include "frontends/model.h"

namespace idaten::cli {

enum class MissingInputs {
  Refuse,
  // Floats are random in [-1, 1] and all else is 1. A dynamic extent is that of a given axis with
  // the same name, or else 1.
  Invent,
};

struct Inputs {
  std::vector<ir::Literal> tensors;
  bool has_guessed_extents = false;
};

Inputs gather_inputs(const frontends::Model& model, const GraphOptions& options,
                     MissingInputs missing);

}  // namespace idaten::cli
