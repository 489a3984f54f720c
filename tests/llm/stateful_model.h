// A small decoder with any mix of the kinds of state.
#pragma once

#include "models/decoder_state.h"
#include "toy_model.h"

namespace idaten::testing {

struct StatefulDecoder {
  static constexpr size_t context = 700;
  static constexpr size_t hidden = 16;

  const char* name;
  bool has_full = false;
  size_t window = 0;
  bool is_recurrent = false;
  size_t short_context = 0;
  uint32_t seed = 1;

  ir::Graph graph() const {
    ir::Graph graph;
    models::DecoderState state(graph, quant::Format::F16);
    Random random(seed);
    const auto constant = [&](const Shape& shape) {
      return ir::constant(graph, "weight", random.tensor(shape, quant::Format::F32));
    };
    const auto project = [&](ir::Value from, size_t columns, size_t segments = 1) {
      return linear(from, {constant({columns, from.shape().back()})}, segments);
    };
    ir::Value x = embedding(constant({ToyDecoder::vocabulary, hidden}), state.tokens());
    const auto heads = [&](size_t count, size_t size) {
      return reshape_rows(project(x, count * size), {count, size});
    };
    const auto cache = [&](size_t count, size_t size, size_t width) {
      const ir::Value keys = heads(count, size);
      return state.cache(keys, heads(count, size), width);
    };

    if (short_context != 0) {
      x = x + embedding(constant({2, hidden}), state.regimes());
    }
    if (is_recurrent) {
      const ir::DeltaRule rule = {1, 1, 8, 8, 1e-6F};
      const size_t channels = 2 * rule.group_width();
      const ir::Value mixed =
          ir::apply(ir::CausalConvolution{},
                    {project(x, channels), constant({4, channels}), state.stretches()});
      // So slow a decay that every token leaves a trace.
      const ir::Value decays =
          ir::constant(graph, "decays", quant::from_floats({2, 2}, {-0.002F, -0.01F, 0, 0}));
      x = x + project(ir::apply(rule, {mixed, project(x, 2), project(x, 2), project(x, 16), decays,
                                       constant({8}), state.stretches()}),
                      hidden);
    }
    if (window != 0) {
      const models::KvCache shared = cache(2, 32, window);
      x = x + project(state.attend(heads(4, 32), shared, {0.5F, constant({4})}), hidden, 4);
      x = x + project(state.attend(heads(2, 32), shared), hidden, 2);
    }
    if (has_full) {
      const models::KvCache all = cache(1, 12, 0);
      x = x + project(state.attend(heads(2, 12), all), hidden);
    }
    graph.add_output(take_rows(project(x, ToyDecoder::vocabulary), state.logit_rows()).id);
    return graph;
  }

  llm::Model load(platform::WorkerPool& pool) const {
    const ScratchFolder folder;
    containers::write_gguf(folder.path() / "toy.gguf", ToyDecoder{.layers = 1}.checkpoint(), {});
    llm::ModelFile file(folder.path() / "toy.gguf");
    file.graph = graph();
    file.config.context = context;
    file.config.short_context = short_context;
    return {file, pool};
  }
};

}  // namespace idaten::testing
