// Small graphs with random weights, data to feed them, and their results by the reference.
#pragma once

#include <functional>
#include <vector>

#include "ir/builder.h"
#include "reference/evaluator.h"
#include "support/floats.h"
#include "support/random.h"

namespace idaten::testing {

using Indices = std::vector<int32_t>;

// The data of one input.
struct Feed {
  Feed(const Shape& shape, const Floats& values) : Feed({DType::F32, shape}, std::span(values)) {}
  Feed(const Shape& shape, const Indices& values) : Feed({DType::I32, shape}, std::span(values)) {}
  explicit Feed(const Indices& values) : Feed({values.size()}, values) {}

  ir::TensorType type;
  std::vector<std::byte> bytes;

 private:
  template <typename T>
  Feed(const ir::TensorType& tensor_type, std::span<const T> values)
      : type(tensor_type), bytes(std::as_bytes(values).begin(), std::as_bytes(values).end()) {}
};

using Feeds = std::vector<Feed>;
using Results = std::vector<Floats>;

inline Results evaluate(reference::Evaluator& evaluator, Feeds feeds) {
  std::vector<ir::TensorView> views;
  for (Feed& feed : feeds) {
    views.push_back(ir::TensorView::of(feed.type, feed.bytes.data()));
  }
  Results results;
  for (const ir::TensorView& out : evaluator.run(views)) {
    results.push_back(out.to_vector<float>());
  }
  return results;
}

// Applies a comparison from floats.h to each output.
template <typename Compare, typename... Arguments>
::testing::AssertionResult each(const Compare& compare, const Results& actual,
                                const Results& expected, Arguments... arguments) {
  if (actual.size() != expected.size()) {
    return ::testing::AssertionFailure() << actual.size() << " outputs, not " << expected.size();
  }
  for (size_t index = 0; index < actual.size(); ++index) {
    if (auto result = compare(actual[index], expected[index], arguments...); !result) {
      return result << " in output " << index;
    }
  }
  return ::testing::AssertionSuccess();
}

struct Layer {
  quant::Format format = quant::Format::F32;
  bool bias = false;
  size_t segments = 1;
};

// A graph under construction that knows how to feed each of its inputs.
class Sketch {
 public:
  // Tokens alternate between this many sequences, of one page each.
  static constexpr size_t pages = 2;

  explicit Sketch(uint32_t seed = 1) : random(seed) {}
  Sketch(const Sketch&) = delete;
  Sketch& operator=(const Sketch&) = delete;

  // Every dynamic extent is fed as the number of rows.
  ir::Value tensor(const Shape& shape) {
    return input(DType::F32, shape, [this, shape](size_t rows) {
      Shape fed;
      for (const size_t extent : shape) {
        fed.push_back(extent == dynamic ? rows : extent);
      }
      return Feed(fed, random.floats(fed.elements()));
    });
  }

  ir::Value matrix(size_t width) { return tensor({dynamic, width}); }
  ir::Value number(double value) { return scalar(graph, DType::F32, value); }
  ir::Value list(const std::vector<int64_t>& values) { return integers(graph, values); }

  // One for each row.
  ir::Value indices_below(size_t bound) {
    return index_input([this, bound](size_t rows) { return random.indices(rows, bound); });
  }

  // Names one row in every `step`, in any order and perhaps twice.
  ir::Value row_indices(size_t step) {
    return index_input([this, step](size_t rows) { return random.indices(rows / step, rows); });
  }

  ir::Value constant(const Shape& shape, quant::Format format = quant::Format::F32) {
    return ir::constant(graph, "constant", random.tensor(shape, format));
  }

  ir::Value project(ir::Value x, size_t columns, const Layer& layer = {}) {
    return linear(x,
                  {constant({columns, x.shape().back()}, layer.format),
                   layer.bias ? constant({columns}) : ir::Value{}},
                  layer.segments);
  }

  ir::Value rope(ir::Value x, bool interleaved) {
    const ir::Value table =
        ir::apply(ir::RotaryTable{interleaved, 1.25F}, {positions(), constant({x.shape()[2] / 2})});
    return ir::apply(ir::Rope{interleaved}, {x, table});
  }

  ir::Value store(ir::Value keys, ir::Value values) {
    return ir::apply(ir::StoreKv{}, {keys, values, positions(), sequences(), page_table()});
  }

  ir::Value attend(ir::Value queries, ir::Value cache, size_t window = 0) {
    return ir::apply(ir::Attention{0.5F, window},
                     {queries, cache, positions(), sequences(), page_table()});
  }

  void output(ir::Value value) { graph.add_output(value.id); }

  Feeds feeds(size_t rows) {
    Feeds all;
    for (const auto& make : feeders_) {
      all.push_back(make(rows));
    }
    return all;
  }

  ir::Graph graph;
  Random random;

 private:
  ir::Value input(DType dtype, const Shape& shape, std::function<Feed(size_t rows)> feeder) {
    feeders_.push_back(std::move(feeder));
    return ir::input(graph, "input", dtype, shape);
  }

  ir::Value index_input(const std::function<Indices(size_t rows)>& make) {
    return input(DType::I32, {dynamic}, [make](size_t rows) { return Feed(make(rows)); });
  }

  ir::Value by_token(size_t (*of_token)(size_t)) {
    return index_input([of_token](size_t rows) {
      Indices values(rows);
      for (size_t token = 0; token < rows; ++token) {
        values[token] = static_cast<int32_t>(of_token(token));
      }
      return values;
    });
  }

  ir::Value positions() {
    return by_token([](size_t token) { return token / pages; });
  }
  ir::Value sequences() {
    return by_token([](size_t token) { return token % pages; });
  }
  ir::Value page_table() {
    return input(DType::I32, {dynamic, dynamic},
                 [](size_t /*rows*/) { return Feed({pages, 1}, Indices{1, 0}); });
  }

  std::vector<std::function<Feed(size_t rows)>> feeders_;
};

inline Results evaluate(const ir::Graph& graph, const Feeds& feeds) {
  reference::Evaluator evaluator(graph, Sketch::pages);
  return evaluate(evaluator, feeds);
}

}  // namespace idaten::testing
