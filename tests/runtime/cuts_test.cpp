// Plans that are cut by a shape that depends on data, an If or a Loop.
#include <gtest/gtest.h>

#include "runtime/execution.h"
#include "support/errors.h"
#include "support/graphs.h"

namespace idaten::runtime {
namespace {

using namespace idaten::testing;
using ir::Value;

class Cuts : public ::testing::Test {
 protected:
  // One execution serves every call, so that a stale plan would show.
  Results run(const Feeds& feeds) {
    if (!execution_) {
      program_.emplace(graph, pool_);
      execution_.emplace(*program_, pool_);
    }
    std::vector<Shape> shapes;
    for (const Feed& feed : feeds) {
      shapes.push_back(feed.type.shape);
    }
    execution_->reshape(shapes);
    for (size_t index = 0; index < feeds.size(); ++index) {
      execution_->bind_input(index, feeds[index].bytes.data());
    }
    execution_->invoke();
    Results results;
    for (size_t index = 0; index < graph.outputs().size(); ++index) {
      results.push_back(execution_->output(index).to_vector<float>());
    }
    return results;
  }

  Execution& execution() { return *execution_; }
  static Value vector(ir::Graph& of) { return ir::input(of, "vector", DType::F32, {dynamic}); }
  static Value number(Value beside, double value) {
    return scalar(*beside.graph, DType::F32, value);
  }
  static Feed feed(const Floats& values) { return {{values.size()}, values}; }

  ir::Graph graph;

 private:
  platform::WorkerPool pool_{2};
  std::optional<Program> program_;
  std::optional<Execution> execution_;
};

TEST_F(Cuts, ShapeArithmeticNeedsNoCutAndNoStep) {
  const Value x = vector(graph);
  const Value half = ir::apply(ir::ShapeOf{}, {x}) / ir::integers(graph, {2});
  graph.add_output(ir::apply(ir::Slice{}, {x, ir::integers(graph, {0}), half}).id);
  EXPECT_EQ(run({feed({1, 2, 3, 4, 5})}), (Results{{1, 2}}));
  EXPECT_EQ(execution().output_shape(0), Shape{2});
  EXPECT_EQ(execution().step_reports().size(), 1);
}

TEST_F(Cuts, LaterSegmentsFollowTheData) {
  const Value x = vector(graph);
  const Value doubled = x + x;
  const Value kept = take_rows(
      doubled, ir::apply(ir::Squeeze{}, {ir::apply(ir::NonZero{}, {x}), ir::integers(graph, {0})}));
  graph.add_output(doubled.id);
  graph.add_output(ir::apply(ir::NonZero{}, {kept - number(x, 4)}).id);
  graph.add_output(kept.id);
  EXPECT_EQ(run({feed({0, 1, 2})}), (Results{{0, 2, 4}, {0}, {2, 4}}));
  EXPECT_EQ(run({feed({2, 3, 5})}), (Results{{4, 6, 10}, {1, 2}, {4, 6, 10}}));
  EXPECT_EQ(run({feed({0, 0, 0})}), (Results{{0, 0, 0}, {}, {}}));
  EXPECT_EQ(run({feed({0, 1, 2})}), (Results{{0, 2, 4}, {0}, {2, 4}}));
  EXPECT_TRUE(execution().has_output_shape(0));
  EXPECT_THAT([&] { execution().output_shape(1); },
              fails_with(ErrorCode::InvalidArgument, "depends on the inputs' data"));
}

TEST_F(Cuts, ABadShapeInTheDataLeavesItUsable) {
  const Value x = vector(graph);
  const Value extents = ir::input(graph, "extents", DType::I32, {2});
  graph.add_output(ir::apply(ir::Transpose{}, {ir::apply(ir::Reshape{}, {x, extents})}).id);
  const Feed six = feed({1, 2, 3, 4, 5, 6});
  EXPECT_EQ(run({six, Feed(Indices{2, 3})}), (Results{{1, 4, 2, 5, 3, 6}}));
  for (int attempt = 0; attempt < 2; ++attempt) {
    EXPECT_THAT([&] { run({six, Feed(Indices{4, 2})}); },
                fails_with(ErrorCode::InvalidArgument, "as many elements"));
  }
  EXPECT_EQ(run({six, Feed(Indices{3, 2})}), (Results{{1, 3, 5, 2, 4, 6}}));
}

TEST_F(Cuts, BranchesMayGiveDifferentShapes) {
  const auto branch = [](bool joins) {
    auto inner = std::make_shared<ir::Graph>();
    const Value x = vector(*inner);
    inner->add_output((joins ? ir::apply(ir::Concat{0}, {x, x}) : x).id);
    return inner;
  };
  const Value x = vector(graph);
  const Value positive = binary(BinaryKind::Less, number(x, 0), slice_columns(x, 0, 1));
  const Value chosen = ir::apply(ir::If{branch(true), branch(false)}, {positive, x + x});
  graph.add_output(chosen.id);
  graph.add_output((chosen + number(x, 1)).id);
  EXPECT_EQ(run({feed({1, 2})}), (Results{{2, 4, 2, 4}, {3, 5, 3, 5}}));
  EXPECT_EQ(run({feed({3, 2})}), (Results{{6, 4, 6, 4}, {7, 5, 7, 5}}));
  EXPECT_EQ(run({feed({-1, 2})}), (Results{{-2, 4}, {-1, 5}}));
}

TEST_F(Cuts, LargeValuesAreMadeAgainAfterBeingFreed) {
  auto doubling = std::make_shared<ir::Graph>();
  const Value inner = vector(*doubling);
  doubling->add_output((inner + inner).id);
  const Value x = vector(graph);
  const Value positive = binary(BinaryKind::Less, number(x, 0), slice_columns(x, 0, 1));
  Value y = x;
  for (int link = 0; link < 8; ++link) {
    y = ir::apply(ir::If{doubling, doubling}, {positive, y + number(x, 0.5)});
  }
  graph.add_output(slice_columns(y, 0, 1).id);
  constexpr size_t size = 1 << 19;
  const Feeds ones = {feed(Floats(size, 1))};
  EXPECT_EQ(run(ones), Results{{511}});
  EXPECT_EQ(run(ones), Results{{511}});
}

TEST_F(Cuts, ALoopCarriesValuesAndStacksOthers) {
  auto body = std::make_shared<ir::Graph>();
  ir::input(*body, "iteration", DType::I64, {});
  body->add_output(ir::input(*body, "condition", DType::Bool, {}).id);
  const Value carried = vector(*body);
  body->add_output((carried * vector(*body)).id);
  body->add_output(carried.id);

  const Value x = vector(graph);
  const Value trips = ir::apply(ir::Cast{DType::I64}, {ir::input(graph, "trips", DType::I32, {1})});
  for (const Value result : apply_all(ir::Loop{body, 1}, {trips, {}, x, x})) {
    graph.add_output(result.id);
  }
  EXPECT_EQ(run({feed({2, 3}), Feed(Indices{2})}), (Results{{8, 27}, {2, 3, 4, 9}}));
  EXPECT_EQ(run({feed({2, 3}), Feed(Indices{0})}), (Results{{2, 3}, {}}));
}

}  // namespace
}  // namespace idaten::runtime
