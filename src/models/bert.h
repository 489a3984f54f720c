// The graph of an encoder, which sees a whole text at once and keeps no state.
#pragma once

#include <string_view>

#include "ir/graph.h"
#include "models/config.h"

namespace idaten::models {

// As GGUF's general.architecture has it. DistilBERT has the same graph.
inline constexpr std::string_view bert_architecture = "bert";

// All are vectors of i32. The one output is [rows, hidden], or [rows, 1] from a reranker.
struct EncoderInput {
  enum {
    Tokens,
    Positions,  // Of each token, in its text.
    Parts,      // Of each token: 1 in the document that follows a query, and otherwise 0.
    Offsets,    // Where each text starts, and where the last one ends.
    Rows,       // The tokens whose results are wanted.
    Count,
  };
};

// Throws as build_graph does.
ir::Graph build_encoder_graph(const Checkpoint& checkpoint, const Config& config);

}  // namespace idaten::models
