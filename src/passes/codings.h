// What the passes on quantised graphs read from Quantise and Dequantise nodes.
#pragma once

#include <optional>

#include "passes/rewriter.h"

namespace idaten::passes {

bool is_byte(DType dtype);
bool is_same(const Coding& first, const Coding& second);

// Whether a Quantise or a Dequantise has one scale and one zero for all elements.
bool is_uniform(const ir::Graph& graph, const ir::Node& node);
// Of a node of either kind, if its codes are bytes and it has one constant scale, above zero.
std::optional<Coding> coding_of(const ir::Graph& graph, const ir::Node& node);
// The same if the node, which may be null, is a Dequantise.
std::optional<Coding> dequantised_coding(const ir::Graph& graph, const ir::Node* node);

// The result of a Dequantise of constants, which is computed as it is read.
std::optional<quant::StoredTensor> dequantised_constant(const ir::Graph& graph,
                                                        const ir::Node& dequantise);

}  // namespace idaten::passes
