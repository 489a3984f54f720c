// The weights cache, in memory and in a file, against programs that have none.
#include <gtest/gtest.h>

#include <atomic>
#include <cstring>
#include <thread>

#include "runtime/execution.h"
#include "support/errors.h"
#include "support/graphs.h"
#include "support/scratch_folder.h"

namespace idaten::runtime {
namespace {

namespace fs = std::filesystem;
using namespace idaten::testing;
using ir::Value;

constexpr size_t width = 64;
constexpr size_t layer_bytes = sizeof(float) * width * width;

// A layer for each seed.
ir::Graph network(const std::vector<uint32_t>& seeds) {
  ir::Graph graph;
  Value x = ir::input(graph, "x", DType::F32, {1, width});
  for (const uint32_t seed : seeds) {
    const auto weight = Random(seed).tensor({width, width}, quant::Format::F32);
    x = silu(linear(x, {ir::constant(graph, "weight", weight)}));
  }
  graph.add_output(x.id);
  return graph;
}

// One layer of any size. Its weights are equal but for one in the middle.
ir::Graph wide_layer(size_t rows, float middle, std::atomic<size_t>* rows_read = nullptr) {
  const auto read = [=](const quant::Region& region, std::byte* out) {
    auto* values = reinterpret_cast<float*>(out);
    std::fill_n(values, region.rows * region.columns, 0.5F);
    if (const size_t row = rows / 2 - region.first_row; row < region.rows) {
      values[row * region.columns] = middle;
    }
    if (rows_read != nullptr) {
      *rows_read += region.rows;
    }
  };
  ir::Graph graph;
  const Value weight = ir::constant(graph, "weight", {quant::Format::F32, {rows, width}, read});
  graph.add_output(linear(ir::input(graph, "x", DType::F32, {1, width}), {weight}).id);
  return graph;
}

class Cached : public ::testing::Test {
 protected:
  std::unique_ptr<Program> compile(const ir::Graph& graph, WeightsCache* cache,
                                   const kernels::Isa& isa = lowering::default_isa()) {
    return std::make_unique<Program>(graph, pool, isa, cache);
  }

  Floats run(const Program& program) {
    const Floats x = Random(1).floats(width);
    Execution execution(program, pool);
    execution.reshape({Shape{1, width}});
    execution.bind_input(0, x.data());
    execution.invoke();
    return execution.output(0).to_vector<float>();
  }

  void expect_right(const Program& program, const ir::Graph& graph) {
    EXPECT_TRUE(same_bits(run(program), run(*compile(graph, nullptr, program.isa()))));
  }

  // As a new process would. The programs outlive the cache. Returns whether it wrote the file.
  bool start(const std::vector<ir::Graph>& graphs,
             const kernels::Isa& isa = lowering::default_isa()) {
    const auto stamp = [&] { return fs::exists(path) ? File(path).stamp() : FileStamp(); };
    const FileStamp before = stamp();
    std::vector<std::unique_ptr<Program>> programs(graphs.size());
    {
      WeightsCache cache(path);
      std::ranges::transform(graphs, programs.begin(),
                             [&](const ir::Graph& graph) { return compile(graph, &cache, isa); });
    }
    for (size_t index = 0; index < graphs.size(); ++index) {
      expect_right(*programs[index], graphs[index]);
    }
    return stamp().number != before.number || stamp().changed != before.changed;
  }

  // As the same loader would give it, from a file that has not changed.
  ir::Graph loaded(ir::Graph graph) const {
    graph.set_source_files({source});
    return graph;
  }

  // Returns the file's date from before.
  fs::file_time_type flip_bit(uint64_t offset) const {
    const auto date = fs::last_write_time(path);
    std::fstream file(path, std::ios::binary | std::ios::in | std::ios::out);
    const int byte = file.seekg(static_cast<std::streamoff>(offset)).get();
    file.seekp(static_cast<std::streamoff>(offset)).put(static_cast<char>(byte ^ 0x40));
    return date;
  }

  platform::WorkerPool pool{2};
  ScratchFolder folder;
  fs::path path = folder.path() / "cache";
  FileStamp source = {.size = 1};
};

TEST_F(Cached, DifferentProgramsShareTheWeightsThatTheyHaveInCommon) {
  WeightsCache cache;
  auto first = compile(network({1, 2}), &cache);
  const auto second = compile(network({3, 2, 4}), &cache);
  EXPECT_EQ(cache.bytes(), 4 * layer_bytes);
  first.reset();
  EXPECT_EQ(cache.bytes(), 3 * layer_bytes);
  expect_right(*second, network({3, 2, 4}));
}

TEST_F(Cached, WeightsThatStartAlikeAreToldApart) {
  WeightsCache cache;
  const auto first = compile(wide_layer(256, 1), &cache);
  expect_right(*compile(wide_layer(256, 2), &cache), wide_layer(256, 2));
}

TEST_F(Cached, ConstantsThatAreNotPackedAreSharedToo) {
  const auto make = [] {
    ir::Graph graph;
    const Value table = ir::constant(graph, "t", Random(1).tensor({9, width}, quant::Format::F32));
    graph.add_output((ir::input(graph, "x", DType::F32, {1, width}) + table).id);
    graph.add_output(ir::integers(graph, std::vector<int64_t>(500, 7)).id);
    return graph;
  };
  WeightsCache cache;
  const auto first = compile(make(), &cache);
  const auto second = compile(make(), &cache);
  EXPECT_EQ(cache.bytes(), sizeof(float) * 9 * width + sizeof(int64_t) * 500);
  for (const auto& [id, kept] : first->constants().kept()) {
    EXPECT_EQ(kept.literal, second->constants().kept().at(id).literal);
  }
}

TEST_F(Cached, ALaterStartReadsOnlyASampleOfTheSource) {
  constexpr size_t rows = 16384;
  std::atomic<size_t> rows_read = 0;
  const ir::Graph graph = loaded(wide_layer(rows, 1, &rows_read));
  EXPECT_TRUE(start({graph}));
  rows_read = 0;
  WeightsCache cache(path);
  const auto first = compile(graph, &cache);
  EXPECT_LE(rows_read, rows / 4);
  const auto second = compile(graph, &cache);
  EXPECT_EQ(cache.bytes(), sizeof(float) * rows * width);
  expect_right(*second, graph);
}

TEST_F(Cached, ALargeTableOfRowsIsInTheFile) {
  constexpr size_t rows = 4100;
  const auto table = Random(1).tensor({rows, width}, quant::Format::F16);
  ir::Graph graph;
  const Value x = ir::input(graph, "x", DType::F32, {1, width});
  // An index that is known only when the graph runs.
  const Value first = ir::apply(ir::Cast{DType::I64}, {slice_columns(x - x, 0, 1)});
  graph.add_output(
      take_rows(ir::constant(graph, "table", table), first + ir::integers(graph, {rows - 1})).id);
  EXPECT_TRUE(start({graph}));
  EXPECT_GT(fs::file_size(path), sizeof(float) * rows * width);
  const Floats all = table.to_floats();
  EXPECT_EQ(run(*compile(graph, nullptr)), Floats(all.end() - width, all.end()));
}

TEST_F(Cached, AGraphBuiltByHandIsKnownByAllOfItsConstants) {
  EXPECT_TRUE(start({wide_layer(8192, 1)}));
  EXPECT_FALSE(start({wide_layer(8192, 1)}));
  EXPECT_TRUE(start({wide_layer(8192, 2)}));
}

TEST_F(Cached, ALoadedGraphIsKnownByItsFilesUntilItIsChanged) {
  EXPECT_TRUE(start({loaded(wide_layer(8192, 1))}));
  source.changed += std::chrono::nanoseconds(1);
  EXPECT_TRUE(start({loaded(wide_layer(8192, 2))}));
  ir::Graph changed = loaded(wide_layer(8192, 3));
  changed.add_output(changed.outputs()[0]);
  EXPECT_TRUE(start({changed}));
}

TEST_F(Cached, PackingThatGivesOtherBytesMakesItStale) {
  EXPECT_TRUE(start({loaded(network({1}))}));
  EXPECT_TRUE(start({loaded(network({2}))}));

  kernels::Isa renamed = lowering::default_isa();
  renamed.name = "other";
  EXPECT_TRUE(start({loaded(network({2}))}, renamed));
}

TEST_F(Cached, HoldsTheProgramsOfOneStartAndDropsStaleOnes) {
  EXPECT_TRUE(start({network({1}), network({2, 3})}));
  const auto bytes = fs::file_size(path);
  EXPECT_FALSE(start({network({2, 3}), network({1})}));
  EXPECT_FALSE(start({network({1})}));
  EXPECT_TRUE(start({network({4}), network({2, 3})}));
  EXPECT_FALSE(start({network({4}), network({2, 3})}));
  EXPECT_EQ(fs::file_size(path), bytes);
}

TEST_F(Cached, SubgraphsAreCachedWithTheirParent) {
  const auto choice = [](uint32_t then_seed, uint32_t else_seed) {
    ir::Graph graph;
    const Value x = ir::input(graph, "x", DType::F32, {1, width});
    const Value first = slice_columns(x, 0, 1);
    const ir::If branches = {std::make_shared<ir::Graph>(network({then_seed})),
                             std::make_shared<ir::Graph>(network({else_seed}))};
    graph.add_output(ir::apply(branches, {binary(BinaryKind::Less, first, first + first), x}).id);
    return graph;
  };
  EXPECT_TRUE(start({choice(1, 2)}));
  EXPECT_GT(fs::file_size(path), 2 * layer_bytes);
  EXPECT_FALSE(start({choice(1, 2)}));
  EXPECT_TRUE(start({choice(2, 1)}));
}

TEST_F(Cached, DamageToASmallFileIsFoundEvenIfItsDateIsKept) {
  const ir::Graph graph = network({1});
  start({graph});
  const uint64_t bytes = fs::file_size(path);
  std::vector<uint64_t> offsets = {bytes / 2, bytes - 17, bytes - 1};
  for (uint64_t in_index = 0; in_index < 128; in_index += 8) {
    offsets.push_back(in_index);
  }
  for (const uint64_t offset : offsets) {
    fs::last_write_time(path, flip_bit(offset));
    EXPECT_TRUE(start({graph})) << offset;
  }
  for (const uint64_t size : {uint64_t{0}, uint64_t{5}, uint64_t{40}, bytes - 1, bytes + 1}) {
    fs::resize_file(path, size);
    EXPECT_TRUE(start({graph})) << size;
  }
}

TEST_F(Cached, ALargeFileWithANewDateIsCheckedInFull) {
  const ir::Graph graph = loaded(wide_layer(40'000, 1));
  start({graph});
  fs::last_write_time(path, fs::file_time_type::clock::now());
  EXPECT_FALSE(start({graph}));
  // Between the first two samples.
  flip_bit(30'000);
  EXPECT_TRUE(start({graph}));
}

TEST_F(Cached, AFileOfAnotherKindIsLeftAlone) {
  WeightsCache early(path);
  folder.write("cache", "GGUF and a great many weights");
  const auto is_refused = fails_with(ErrorCode::InvalidFile, "not a weights cache");
  EXPECT_THAT([&] { WeightsCache{path}; }, is_refused);
  EXPECT_THAT([&] { compile(network({1}), &early); }, is_refused);
  EXPECT_EQ(read_text_file(path, 100), "GGUF and a great many weights");
  EXPECT_THAT([&] { WeightsCache{folder.path()}; }, fails_with(ErrorCode::Io, "not a regular"));

  WeightsCache nowhere(folder.path() / "absent" / "cache");
  EXPECT_THAT([&] { compile(network({1}), &nowhere); }, fails_with(ErrorCode::Io, "cannot write"));
}

TEST_F(Cached, ThreadsMayCompileOnOneCacheAtOnce) {
  WeightsCache in_memory;
  WeightsCache in_file(path);
  for (WeightsCache* cache : {&in_memory, &in_file}) {
    std::array<std::unique_ptr<Program>, 4> programs;
    {
      std::vector<std::jthread> threads;
      threads.reserve(programs.size());
      for (uint32_t index = 0; index < programs.size(); ++index) {
        threads.emplace_back([&, index] {
          platform::WorkerPool own(1);
          programs[index] =
              std::make_unique<Program>(network({index % 2}), own, lowering::default_isa(), cache);
        });
      }
    }
    EXPECT_EQ(cache->bytes(), 2 * layer_bytes);
    expect_right(*programs[3], network({1}));
  }
  EXPECT_FALSE(start({network({0}), network({1})}));
}

}  // namespace
}  // namespace idaten::runtime
