#include "models/decoder.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "models/family.h"
#include "models/tensor_views.h"

namespace idaten::models {

using ir::Value;

ir::Graph build_graph(const Checkpoint& checkpoint, const Config& config, quant::Format kv) {
  ir::Graph graph;
  Decoder decoder(checkpoint, config, kv, graph);
  const Value logits = family_for_architecture(config.architecture).build(decoder);
  graph.add_output(take_rows(logits, decoder.logit_rows()).id);
  decoder.check_all_used();
  return graph;
}

Value Rotary::operator()(Value heads) const {
  return ir::apply(ir::Rope{interleaved}, {heads, table});
}

Decoder::Decoder(const Checkpoint& checkpoint, const Config& config, quant::Format kv,
                 ir::Graph& graph)
    : DecoderState(graph, kv), Modules(checkpoint, config, graph) {}

Value Decoder::logits(Value x) {
  if (settings().count("pooling_type").value_or(0) != 0) {
    ignore("output.");
    return x;
  }
  const std::string name = has("output.weight") ? "output" : "token_embd";
  const size_t vocabulary = config().vocabulary;
  ir::Parameters head = weights(name, {vocabulary, config().hidden});
  if (!config().suppressed_tokens.empty()) {
    // As a bias it needs no step, and holds for every way of choosing a token. It is finite, so
    // that a text with such a token still has a perplexity.
    constexpr float out_of_reach = -1e4F;
    std::vector<float> bias = head.bias ? stored(name + ".bias", {vocabulary}).to_floats()
                                        : std::vector<float>(vocabulary);
    for (const size_t token : config().suppressed_tokens) {
      bias[token] = out_of_reach;
    }
    head.bias = ir::constant(graph(), "suppressing_bias", quant::from_floats({vocabulary}, bias));
  }
  return linear(x, head);
}

Value Decoder::heads(Value x, size_t head_size) {
  return reshape_rows(x, {x.shape().back() / head_size, head_size});
}

Value Decoder::rope(Value x, RopePairs pairs) {
  if (!rotary_) {
    rotary_ = rotary(read_rope(settings(), config().head_size), pairs);
  }
  return (*rotary_)(x);
}

// They are computed when read, by which time the weights have confirmed the head size.
Value Decoder::frequencies(const RopeConfig& rope, const std::string& divisors) {
  const Shape shape = {rope.width / 2};
  std::vector<float> factors;
  if (!divisors.empty()) {
    factors = stored(divisors, shape).to_floats();
    if (!std::ranges::all_of(factors, [](float factor) { return factor > 0; })) {
      fail(ErrorCode::InvalidFile, "tensor {} has a factor that is not positive", divisors);
    }
  }
  const auto compute = [=] {
    std::vector<float> values = rope_frequencies(rope);
    std::ranges::transform(values, factors, values.begin(), std::divides());
    return values;
  };
  return ir::constant(graph(), "rope_frequencies", computed_vector(shape[0], compute));
}

Rotary Decoder::rotary(const RopeConfig& rope, RopePairs pairs) {
  if (rope.width % 2 != 0) {
    fail(ErrorCode::InvalidFile, "RoPE turns pairs, and so needs an even head size, not {} ({})",
         rope.width, settings().name("rope.dimension_count" + rope.suffix));
  }
  const ir::RotaryTable op = {pairs == RopePairs::Adjacent, static_cast<float>(rope.magnitude)};
  if (!rope.suffix.empty() || !has("rope_factors_long.weight")) {
    const std::string divisors = formatted("rope_freqs{}.weight", rope.suffix);
    return {ir::apply(op, {positions(), frequencies(rope, has(divisors) ? divisors : "")}),
            op.interleaved};
  }
  const Value short_set = frequencies(rope, "rope_factors_short.weight");
  const Value long_set = frequencies(rope, "rope_factors_long.weight");
  return {config().short_context == 0
              ? ir::apply(op, {positions(), short_set})
              : ir::apply(op, {positions(), short_set, long_set, regimes()}),
          op.interleaved};
}

bool Decoder::is_windowed(size_t layer, size_t period) const {
  const std::string key = "attention.sliding_window_pattern";
  if (settings().is_list(key)) {
    return settings().of_layer(key, layer) != 0.0;
  }
  const uint64_t every = settings().count(key).value_or(period);
  return every == 0 || (layer + 1) % every != 0;
}

size_t Decoder::window(size_t layer, size_t period) const {
  return settings().count("attention.sliding_window") && is_windowed(layer, period)
             ? config().window
             : 0;
}

Value Decoder::attention(Value queries, Value keys, Value values, size_t window) {
  return attend(queries, cache(keys, values, window));
}

}  // namespace idaten::models
