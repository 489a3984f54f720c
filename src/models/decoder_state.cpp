#include "models/decoder_state.h"

#include <cmath>

#include "ir/operators/state.h"

namespace idaten::models {

DecoderState::DecoderState(ir::Graph& graph, quant::Format kv)
    : kv_(kv),
      tokens_(ir::input(graph, "tokens", DType::I32, {dynamic})),
      positions_(ir::input(graph, "positions", DType::I32, {dynamic})),
      sequences_(ir::input(graph, "sequences", DType::I32, {dynamic})),
      page_table_(ir::input(graph, "page_table", DType::I32, {dynamic, dynamic})),
      logit_rows_(ir::input(graph, "logit_rows", DType::I32, {dynamic})) {}

ir::Value DecoderState::on_demand(ir::Value& input, std::string_view name,
                                  const Shape& shape) const {
  if (!input) {
    input = ir::input(*tokens_.graph, std::string(name), DType::I32, shape);
  }
  return input;
}

ir::Value DecoderState::regimes() {
  return on_demand(regimes_, regimes_input, {dynamic});
}

ir::Value DecoderState::stretches() {
  return on_demand(stretches_, stretches_input, {dynamic, dynamic, ir::Stretch::fields});
}

ir::Value DecoderState::table_for(size_t window) {
  return window == 0 ? page_table_
                     : on_demand(window_table_, window_table_input, {dynamic, dynamic});
}

KvCache DecoderState::cache(ir::Value keys, ir::Value values, size_t window) {
  return {ir::apply(ir::StoreKv{kv_, window},
                    {keys, values, positions_, sequences_, table_for(window)}),
          window};
}

ir::Value DecoderState::attend(ir::Value queries, const KvCache& cached,
                               const AttentionOptions& options) {
  const auto head_size = static_cast<float>(queries.shape().back());
  const ir::Attention op = {.scale = options.scale != 0 ? options.scale : 1 / std::sqrt(head_size),
                            .window = cached.window};
  const ir::Value out = ir::apply(op, {queries, cached.stored, positions_, sequences_,
                                       table_for(cached.window), options.sinks});
  return reshape_rows(out, {out.shape().elements(1)});
}

}  // namespace idaten::models
