// What a family builds its graph with: the weights by name, and the parts that involve positions.
#pragma once

#include <optional>

#include "models/decoder_state.h"
#include "models/modules.h"
#include "models/rope.h"

namespace idaten::models {

// Throws if a tensor is missing, has the wrong shape, or has no place in the family's graph, and
// for a setting that the family does not implement.
ir::Graph build_graph(const Checkpoint& checkpoint, const Config& config,
                      quant::Format kv = quant::Format::F16);

// The MLP's output projection is summed in three binary trees of eight segments, which leaves each
// of 2, 3, 4, 6 or 8 nodes at most two partial sums to publish.
inline constexpr size_t mlp_segments = 24;

enum class RopePairs { Adjacent, Halves };

// One rotary embedding, which any number of layers apply to their queries and keys.
struct Rotary {
  ir::Value table;
  bool interleaved = false;

  ir::Value operator()(ir::Value heads) const;
};

class Decoder : public DecoderState, public Modules {
 public:
  Decoder(const Checkpoint& checkpoint, const Config& config, quant::Format kv, ir::Graph& graph);

  // The output head, which is the token embedding unless the model has one of its own. It
  // puts suppressed tokens far below the rest. An embedding model has none, and gives x.
  ir::Value logits(ir::Value x);

  // From [tokens, heads * head_size] to [tokens, heads, head_size].
  ir::Value heads(ir::Value x) const { return heads(x, config().head_size); }
  static ir::Value heads(ir::Value x, size_t head_size);

  // Applies the rotary embedding that the settings describe.
  ir::Value rope(ir::Value x, RopePairs pairs);
  // For a family that has several, or defaults of its own.
  Rotary rotary(const RopeConfig& rope, RopePairs pairs);

  // Whether a layer is of the kind that has a window. Unless the settings give a pattern, every
  // `period`th layer is not; a period of 0 means that all are.
  bool is_windowed(size_t layer, size_t period = 0) const;
  // That layer's window, or 0.
  size_t window(size_t layer, size_t period = 0) const;
  // Caches the keys and values, attends, and joins the heads again.
  ir::Value attention(ir::Value queries, ir::Value keys, ir::Value values, size_t window = 0);

 private:
  ir::Value frequencies(const RopeConfig& rope, const std::string& divisors);

  std::optional<Rotary> rotary_;
};

}  // namespace idaten::models
