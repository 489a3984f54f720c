// The toy decoder's graph, and batches of up to three sequences for it.
#pragma once

#include "models/decoder.h"
#include "support/graphs.h"
#include "support/toy_decoder.h"

namespace idaten::testing {

inline constexpr size_t batch_pages = 6;

inline ir::Graph graph_of(const ToyDecoder& toy, quant::Format kv = quant::Format::F16) {
  const models::Checkpoint checkpoint = toy.checkpoint();
  return models::build_graph(checkpoint, models::read_config(checkpoint), kv);
}

// Consecutive positions of one sequence.
struct Stretch {
  int32_t sequence;
  int32_t first;
  int32_t count;
};

// Asks for the logits at the end of each stretch. A token depends only on its place.
inline Feeds batch(const std::vector<Stretch>& stretches) {
  Indices tokens;
  Indices positions;
  Indices sequences;
  Indices logit_rows;
  for (const auto [sequence, first, count] : stretches) {
    for (int32_t position = first; position < first + count; ++position) {
      tokens.push_back((position * position + 17 * sequence) % int32_t{ToyDecoder::vocabulary});
      positions.push_back(position);
      sequences.push_back(sequence);
    }
    logit_rows.push_back(static_cast<int32_t>(tokens.size()) - 1);
  }
  return {Feed(tokens), Feed(positions), Feed(sequences),
          Feed({3, 3}, Indices{4, 1, 5, 3, 0, -1, 2, -1, -1}), Feed(logit_rows)};
}

}  // namespace idaten::testing
