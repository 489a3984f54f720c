// A small graph with its inputs, to be run with one ISA's kernels and with the reference evaluator.
#pragma once

#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "ir/builder.h"
#include "kernels/kernel_sets.h"
#include "support/random.h"

namespace idaten::testing {

class Trial {
 public:
  Trial(const kernels::Isa& isa, Random& random) : isa_(isa), random_(random) {}

  // Inputs of the graph, which end at a guard page. Random i8 and u8 have their full range.
  ir::Value given(const ir::TensorView& elements);
  ir::Value dense(const Shape& shape, DType dtype = DType::F32);
  // Views of such inputs.
  ir::Value ordered(const Shape& shape, const Shape& order, DType dtype = DType::F32);
  // With its axes in any order, and some of them cut from longer ones, reversed or spread out.
  ir::Value scattered(const Shape& shape, DType dtype = DType::F32);

  ir::Value integers(const std::vector<int64_t>& values) { return ir::integers(graph, values); }
  void add_output(ir::Value value) { graph.add_output(value.id); }

  std::vector<ir::Literal> run(size_t threads);
  std::vector<ir::Literal> reference_results() const;
  // That kernels compute every output, with the same bits on any number of threads. The tolerance
  // is relative for values above 1 and absolute below. Integers may be `steps` away.
  ::testing::AssertionResult matches_reference(double tolerance = 0, double steps = 0);
  // The kernels of the last run's steps.
  const std::vector<std::string>& labels() const { return labels_; }

  ir::Graph graph;

 private:
  const kernels::Isa& isa_;
  Random& random_;
  std::vector<ir::Literal> feeds_;
  std::vector<std::string> labels_;
};

}  // namespace idaten::testing
