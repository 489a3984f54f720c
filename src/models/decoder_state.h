// A decoder's inputs, and the parts of its graph that know about sequences.
#pragma once

#include <string_view>

#include "ir/builder.h"

namespace idaten::models {

// The inputs that every decoder's graph starts with, all i32. Its one output is [logit rows,
// vocabulary].
enum DecoderInput {
  Tokens,     // [tokens]
  Positions,  // [tokens]
  Sequences,  // [tokens]: rows of the page table
  PageTable,  // [sequences, pages]
  LogitRows,  // [logit rows]: the tokens whose logits are wanted
};

// The names of the i32 inputs that follow, in any order, if the family uses them.
inline constexpr std::string_view window_table_input = "window_table";  // [sequences, pages]
inline constexpr std::string_view stretches_input = "stretches";        // See ir::Stretch.
inline constexpr std::string_view regimes_input = "regimes";            // [tokens]

// One layer's keys and values, which later layers may attend to as well.
struct KvCache {
  ir::Value stored;
  size_t window = 0;
};

struct AttentionOptions {
  float scale = 0;  // Of the scores; 0 for 1 / sqrt(head size).
  ir::Value sinks;  // Optional, [heads]: a logit that joins each softmax and has no value.
};

class DecoderState {
 public:
  DecoderState(ir::Graph& graph, quant::Format kv);

  ir::Value tokens() const { return tokens_; }
  ir::Value positions() const { return positions_; }
  ir::Value logit_rows() const { return logit_rows_; }
  // 1 for each token of a sequence that is longer than Config::short_context, and otherwise 0.
  ir::Value regimes();
  // What a recurrent operator takes as its Stretches.
  ir::Value stretches();

  // Keys and values are [tokens, kv_heads, head_size]. `window` is how many positions a token sees,
  // its own included; 0 for all.
  KvCache cache(ir::Value keys, ir::Value values, size_t window = 0);
  // From queries [tokens, heads, head_size] to [tokens, heads * head_size].
  ir::Value attend(ir::Value queries, const KvCache& cached, const AttentionOptions& options = {});

 private:
  ir::Value on_demand(ir::Value& input, std::string_view name, const Shape& shape) const;
  ir::Value table_for(size_t window);

  quant::Format kv_;
  ir::Value tokens_;
  ir::Value positions_;
  ir::Value sequences_;
  ir::Value page_table_;
  ir::Value logit_rows_;
  ir::Value window_table_;
  ir::Value stretches_;
  ir::Value regimes_;
};

}  // namespace idaten::models
