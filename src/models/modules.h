// A checkpoint's layers by name, as parts of a graph.
#pragma once

#include <initializer_list>
#include <map>
#include <set>
#include <string>

#include "ir/builder.h"
#include "models/checkpoint.h"
#include "models/config.h"
#include "models/settings.h"

namespace idaten::models {

// What the names of a layer's tensors start with.
std::string layer_prefix(size_t layer);

class Modules {
 public:
  Modules(const Checkpoint& checkpoint, const Config& config, ir::Graph& graph);

  const Config& config() const { return config_; }
  const Settings& settings() const { return settings_; }
  ir::Graph& graph() const { return graph_; }

  // These take a tensor's whole name. It must exist and have this shape.
  const quant::StoredTensor& stored(const std::string& name, const Shape& shape);
  ir::Value tensor(const std::string& name, const Shape& shape);
  bool has(const std::string& name) const { return tensors_.contains(name); }
  bool has(const std::string& name, const Shape& shape) const {
    return has(name) && tensors_.at(name).shape == shape;
  }
  // Lets the tensors whose names start so go unused.
  void ignore(const std::string& prefix);

  // The tensor NAME.weight, which must have this shape, and NAME.bias if there is one. A stack of
  // matrices has a bias for each.
  ir::Parameters weights(const std::string& name, const Shape& shape);
  // Throws unless there is a bias for each of the modules whose names follow `prefix`.
  void require_biases(const std::string& prefix,
                      std::initializer_list<std::string_view> modules) const;

  struct Part {
    std::string name;
    size_t columns;
  };
  // Replaces a linear layer on the hidden state with its parts, which then fuse and shard as they
  // would if the file held them apart. A part may take the layer's own name.
  void split(const std::string& name, std::initializer_list<Part> parts);

  // A linear layer from x's width to `columns`.
  ir::Value project(ir::Value x, const std::string& name, size_t columns, size_t segments = 1);
  ir::Value rms_norm(ir::Value x, const std::string& name);
  ir::Value rms_norm(ir::Value x) const;  // Without a weight.
  ir::Value layer_norm(ir::Value x, const std::string& name);
  ir::Value embed(ir::Value indices, const std::string& name, size_t rows);
  ir::Value scalar(double value) const;

  // Refuses a tensor that the graph does not use, and a setting that would change the arithmetic
  // and has not been read.
  void check_all_used() const;

 private:
  const Config& config_;
  Settings settings_;
  ir::Graph& graph_;
  containers::TensorMap tensors_;
  std::set<std::string> used_;
  std::map<std::string, ir::Value> constants_;
};

}  // namespace idaten::models
