// What a family builds its graph with: the weights by name, and the parts that involve positions.
#pragma once

#include <initializer_list>
#include <map>
#include <string>

#include "ir/builder.h"
#include "models/checkpoint.h"
#include "models/config.h"

namespace idaten::models {

// The inputs of a decoder's graph, all i32. Its one output is [logit rows, vocabulary].
enum DecoderInput {
  Tokens,     // [tokens]
  Positions,  // [tokens]
  Sequences,  // [tokens]: rows of the page table
  PageTable,  // [sequences, pages]
  LogitRows,  // [logit rows]: the tokens whose logits are wanted
};

// Throws if a tensor is missing, has the wrong shape, or has no place in the family's graph.
ir::Graph build_graph(const Checkpoint& checkpoint, const Config& config,
                      quant::Format kv = quant::Format::F16);

// The MLP's output projection is summed in three binary trees of eight segments, which leaves each
// of 2, 3, 4, 6 or 8 nodes at most two partial sums to publish.
inline constexpr size_t mlp_segments = 24;

enum class RopePairs { Adjacent, Halves };

class Decoder {
 public:
  Decoder(const Checkpoint& checkpoint, const Config& config, quant::Format kv, ir::Graph& graph);

  const Config& config() const { return config_; }
  ir::Value tokens() const { return tokens_; }
  ir::Value positions() const { return positions_; }

  // The tensor NAME.weight, which must have this shape, and NAME.bias if there is one.
  ir::Parameters weights(const std::string& name, const Shape& shape);
  // Throws unless there is a bias for each of the modules whose names follow `prefix`.
  void require_biases(const std::string& prefix,
                      std::initializer_list<std::string_view> modules) const;

  // A linear layer from x's width to `columns`.
  ir::Value project(ir::Value x, const std::string& name, size_t columns, size_t segments = 1);
  ir::Value rms_norm(ir::Value x, const std::string& name);
  ir::Value layer_norm(ir::Value x, const std::string& name);
  ir::Value embed(ir::Value indices, const std::string& name, size_t rows);
  // The output head, which is the token embedding unless the model has one of its own.
  ir::Value logits(ir::Value x);

  // From [tokens, heads * head_size] to [tokens, heads, head_size].
  ir::Value heads(ir::Value x) const;
  ir::Value rope(ir::Value x, RopePairs pairs);
  // Caches the keys and values, attends, and joins the heads again.
  ir::Value attention(ir::Value queries, ir::Value keys, ir::Value values) const;

  void check_all_tensors_used() const;

 private:
  ir::Value constant(const std::string& name, const Shape& shape);

  const Checkpoint& checkpoint_;
  const Config& config_;
  quant::Format kv_;
  ir::Graph& graph_;
  ir::Value tokens_;
  ir::Value positions_;
  ir::Value sequences_;
  ir::Value page_table_;
  ir::Value rotary_table_;
  std::map<std::string, ir::Value> constants_;
};

}  // namespace idaten::models
