// A mixture of experts, as every family that has one builds and imports it.
#pragma once

#include <functional>
#include <span>
#include <string>

#include "ir/builder.h"
#include "models/folder_import.h"

namespace idaten::models {

class Decoder;

struct Mixture {
  size_t experts = 0;  // Zero for a dense model.
  size_t chosen = 0;
  size_t width = 0;        // Of each expert's hidden layer.
  bool normalised = true;  // Whether the chosen experts' weights add up to one.
  ir::ExpertGate gate;
};

// From the expert_* settings. Throws Unsupported for a kind of routing that is not implemented.
Mixture read_mixture(const Decoder& d);

// What differs from the usual routing. Both are optional.
struct Routing {
  ir::Value x;       // What the router reads, if not what the experts do.
  ir::Value scales;  // A constant [experts] that multiplies their weights.
};

// From x [tokens, hidden] to the weighted sum of the chosen experts. `layer` is the prefix of
// ffn_gate_inp, ffn_down_exps, and either ffn_gate_up_exps or ffn_gate_exps and ffn_up_exps. Biases
// are used wherever the checkpoint holds them.
ir::Value mix_experts(Decoder& d, const Mixture& mixture, const std::string& layer, ir::Value x,
                      const Routing& routing = {});

// From config.json, where the count has two names.
Mixture mixture_of(const FolderConfig& config, const std::string& width_key);

// The router and the experts, fused or one by one, as transformers names them.
std::span<const Renaming> expert_renamings();

// Gives the gate (0) or its operand (1) of a fused tensor.
using HalfOfBoth = std::function<quant::StoredTensor(const quant::StoredTensor&, size_t half)>;

// Writes the settings, all but the gate. Splits each ffn_gate_up_exps into the two tensors that
// every reader of GGUF knows. Without `half_of`, an expert has its gate's rows first.
void import_mixture(const Mixture& mixture, FolderImport& import, const HalfOfBoth& half_of = {});

}  // namespace idaten::models
