// Where several value heads share a key head, they are in three orders. A folder has each key
// head's together. GGUF cycles through all the key heads. The graph cycles through those of one
// group after another, so that a shard's heads are neighbours in every matrix.
#include "models/delta_net.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"
#include "models/tensor_views.h"
#include "quant/stacks.h"

namespace idaten::models {
namespace {

using ir::Value;
using quant::StoredTensor;

struct DeltaHeads {
  size_t key_heads;
  size_t value_heads;
  size_t key_size;
  size_t value_size;

  size_t repeats() const { return value_heads / key_heads; }
  size_t key_width() const { return checked_multiply(key_heads, key_size); }
  size_t value_width() const { return checked_multiply(value_heads, value_size); }
  size_t channels() const { return checked_add(checked_multiply(2, key_width()), value_width()); }
};

DeltaHeads read_delta_heads(const Settings& settings) {
  settings.require_multiple("ssm.time_step_rank", "ssm.group_count");
  settings.require_multiple("ssm.inner_size", "ssm.time_step_rank");
  const size_t value_heads = settings.size("ssm.time_step_rank");
  return {settings.size("ssm.group_count"), value_heads, settings.size("ssm.state_size"),
          settings.size("ssm.inner_size") / value_heads};
}

// From places in the graph's order to those in GGUF's.
struct GroupedHeads {
  DeltaHeads all;
  ir::DeltaRule rule;

  size_t head(size_t index) const {
    return index % rule.value_heads / rule.key_heads * all.key_heads +
           index / rule.value_heads * rule.key_heads + index % rule.key_heads;
  }
  size_t value(size_t index) const {
    return head(index / all.value_size) * all.value_size + index % all.value_size;
  }
  size_t channel(size_t index) const {
    const size_t group = index / rule.group_width();
    const size_t within = index % rule.group_width();
    const size_t keys = rule.key_heads * all.key_size;
    if (within < 2 * keys) {
      return within / keys * all.key_width() + group * keys + within % keys;
    }
    return 2 * all.key_width() + value(index - (group + 1) * 2 * keys);
  }

  StoredTensor rows(const StoredTensor& source, size_t (GroupedHeads::*place)(size_t) const) const {
    return quant::permute(source, [*this, place](size_t row) { return (this->*place)(row); });
  }
  StoredTensor columns(const StoredTensor& source) const {
    if (all.repeats() == 1) {
      return source;
    }
    return quant::permute_columns(source, rule.key_heads * all.value_size, [*this](size_t run) {
      return head(run * rule.key_heads) / rule.key_heads;
    });
  }
};

// The smallest groups that the output projection's columns can move for, which is in whole blocks.
GroupedHeads group_heads(const DeltaHeads& all, quant::Format projection, float epsilon) {
  const size_t block = all.repeats() == 1 ? 1 : quant::info(projection).block_elements;
  const size_t least = block / std::gcd(block, all.value_size);
  if (all.key_heads % least != 0) {
    return {all, {all.key_heads, all.value_heads, all.key_size, all.value_size, epsilon}};
  }
  return {all, {least, least * all.repeats(), all.key_size, all.value_size, epsilon}};
}

// Newer files hold the projections of the same input as one.
void split_delta_projections(Decoder& d, const std::string& name, const DeltaHeads& all) {
  if (d.has(name + "attn_qkv_gate.weight")) {
    d.split(name + "attn_qkv_gate",
            {{name + "attn_qkv", all.channels()}, {name + "attn_gate", all.value_width()}});
  }
  if (d.has(name + "ssm_beta_alpha.weight")) {
    d.split(name + "ssm_beta_alpha",
            {{name + "ssm_beta", all.value_heads}, {name + "ssm_alpha", all.value_heads}});
  }
}

size_t read_taps(const Settings& settings) {
  const size_t taps = settings.size("ssm.conv_kernel");
  if (taps < 2 || taps > ir::CausalConvolution::most_taps) {
    fail(ErrorCode::Unsupported, "{} is {}; only 2 to {} are supported",
         settings.name("ssm.conv_kernel"), taps, ir::CausalConvolution::most_taps);
  }
  return taps;
}

// From a folder's order to GGUF's.
void cycle_value_heads(const DeltaHeads& all, FolderImport& import) {
  const auto folder_head = [all](size_t head) {
    return head % all.key_heads * all.repeats() + head / all.key_heads;
  };
  // The heads start at row `first`, and have `size` rows each.
  const auto move_rows = [&](std::string_view fragment, size_t first, size_t size) {
    import.transform(fragment, [&](const StoredTensor& tensor) {
      return quant::permute(tensor, [=](size_t row) {
        return row < first
                   ? row
                   : first + folder_head((row - first) / size) * size + (row - first) % size;
      });
    });
  };
  move_rows("attn_qkv.", 2 * all.key_width(), all.value_size);
  move_rows("ssm_conv1d.", 2 * all.key_width(), all.value_size);
  move_rows("attn_gate.", 0, all.value_size);
  // The first of these covers ssm_alpha too.
  for (const char* fragment : {"ssm_a", "ssm_beta.", "ssm_dt."}) {
    move_rows(fragment, 0, 1);
  }
  import.transform("ssm_out.", [&](const StoredTensor& tensor) {
    return quant::permute_columns(tensor, all.value_size, folder_head);
  });
}

}  // namespace

Value gated_delta_net(Decoder& d, Value h, const std::string& name) {
  const size_t hidden = d.config().hidden;
  const size_t taps = read_taps(d.settings());
  const DeltaHeads all = read_delta_heads(d.settings());
  split_delta_projections(d, name, all);
  const StoredTensor& out = d.stored(name + "ssm_out.weight", {hidden, all.value_width()});
  const GroupedHeads order = group_heads(all, out.format, d.config().norm_epsilon);
  const auto constant = [&](const char* tensor, const StoredTensor& view) {
    return ir::constant(d.graph(), name + tensor, view);
  };
  const auto project = [&](const char* tensor, size_t columns, auto place) {
    const StoredTensor& weight = d.stored(name + tensor, {columns, hidden});
    return linear(h, {constant(tensor, order.rows(weight, place))});
  };
  const auto floats = [&](const char* tensor, const Shape& shape, auto place) {
    return order.rows(quant::convert(d.stored(name + tensor, shape), quant::Format::F32), place);
  };

  const Value x = project("attn_qkv.weight", all.channels(), &GroupedHeads::channel);
  const Value gates = project("attn_gate.weight", all.value_width(), &GroupedHeads::value);
  const Value steps = project("ssm_alpha.weight", all.value_heads, &GroupedHeads::head);
  const Value strengths = project("ssm_beta.weight", all.value_heads, &GroupedHeads::head);
  const Value filter = constant("ssm_conv1d.weight",
                                quant::transpose(floats("ssm_conv1d.weight", {all.channels(), taps},
                                                        &GroupedHeads::channel)));
  const Value decays =
      constant("ssm_a", stacked({floats("ssm_a", {all.value_heads}, &GroupedHeads::head),
                                 floats("ssm_dt.bias", {all.value_heads}, &GroupedHeads::head)}));
  const Value scale = d.tensor(name + "ssm_norm.weight", {all.value_size});

  const Value mixed = ir::apply(ir::CausalConvolution{}, {x, filter, d.stretches()});
  const Value y =
      ir::apply(order.rule, {mixed, steps, strengths, gates, decays, scale, d.stretches()});
  return linear(y, {constant("ssm_out.weight", order.columns(out))}, all.value_heads);
}

void import_delta_nets(const FolderConfig& config, FolderImport& import) {
  config.require_multiple("linear_num_value_heads", "linear_num_key_heads");
  const DeltaHeads all = {
      config.get<uint32_t>("linear_num_key_heads"), config.get<uint32_t>("linear_num_value_heads"),
      config.get<uint32_t>("linear_key_head_dim"), config.get<uint32_t>("linear_value_head_dim")};
  import.set_count("ssm.conv_kernel", config.get<uint32_t>("linear_conv_kernel_dim"));
  import.set_count("ssm.group_count", all.key_heads);
  import.set_count("ssm.time_step_rank", all.value_heads);
  import.set_count("ssm.state_size", all.key_size);
  import.set_count("ssm.inner_size", std::min<size_t>(all.value_width(), UINT32_MAX));
  import.transform("ssm_conv1d.", [](const StoredTensor& filter) {
    return reshaped(filter, {filter.rows(), filter.columns()});
  });
  for (auto& [name, tensor] : import.tensors()) {
    if (name.ends_with(".ssm_a")) {
      tensor = mapped(tensor, [](float logarithm) { return -std::exp(logarithm); });
    }
  }
  if (all.repeats() > 1) {
    cycle_value_heads(all, import);
  }
}

}  // namespace idaten::models
