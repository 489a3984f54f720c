// The rules of idaten.h on ownership and threads, by their numbers there. The sanitizers' builds
// give these tests most of their force.
#include <gtest/gtest.h>
#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <array>
#include <csignal>
#include <optional>
#include <thread>

#include "api/networks.h"
#include "api/statuses.h"
#include "runtime/allocations.h"

namespace idaten::testing {
namespace {

const std::vector<float>& expected() {
  static const std::vector<float> scores = run(idt::Program(classifier()), image);
  return scores;
}

// A pool that calls `meanwhile` in the middle of each run.
class InterruptedPool {
 public:
  std::function<void()> meanwhile = [] {};
  const idt::Pool pool{{sizeof(idt_pool_options), 2, 0, loop, this}};

 private:
  static void loop(void* self, size_t count, void (*task)(void*, size_t), void* context) {
    static_cast<InterruptedPool*>(self)->meanwhile();
    for (size_t index = 0; index < count; ++index) {
      task(context, index);
    }
  }
};

TEST(Ownership, O1ReleasingFreesEverythingAndNullIsIgnored) {
  expected();
  const size_t live = live_allocations();
  run(idt::Program(classifier()), image);
  idt_pool_release(nullptr);
  idt_weights_cache_release(nullptr);
  idt_workspace_release(nullptr);
  idt_graph_release(nullptr);
  idt_program_release(nullptr);
  idt_execution_release(nullptr);
  EXPECT_EQ(live_allocations(), live);
}

TEST(Ownership, O2HandlesAreReleasedInAnyOrder) {
  const idt::Shape small = {1, 5, 4, 4};
  const std::vector<float> scores = run(idt::Program(classifier()), small);
  std::array order = {0, 1, 2, 3, 4};
  do {
    std::optional<idt::Pool> pool(std::in_place, 2);
    std::optional<idt::WeightsCache> cache(std::in_place);
    std::optional<idt::Workspace> workspace(std::in_place);
    std::optional<idt::Graph> graph(classifier());
    std::optional<idt::Program> program(std::in_place, *graph, &*pool, &*cache);
    idt::Execution execution(*program, &*workspace);
    const std::function<void()> releases[] = {[&] { pool.reset(); }, [&] { cache.reset(); },
                                              [&] { workspace.reset(); }, [&] { graph.reset(); },
                                              [&] { program.reset(); }};
    for (const int next : order) {
      releases[next]();
    }
    ASSERT_EQ(run(execution, small), scores);
  } while (std::ranges::next_permutation(order).found);
}

TEST(Ownership, O3ArgumentsAreCopiedAndBuffersBorrowed) {
  idt::Graph graph;
  {
    std::string name = "a name too long to be stored inline";
    std::vector<float> factors(100, 2);
    graph.output("y", graph.input(name, {100}) * graph.constant({100}, factors));
    name[0] = '?';
    factors.assign(100, 9);
  }
  const idt::Program program(graph);
  EXPECT_STREQ(program.inputs()[0].name, "a name too long to be stored inline");
  idt::Execution execution(program);
  std::vector<float> input(100, 1);
  std::vector<float> output(100);
  execution.bind_input(0, input);
  execution.bind_output(0, output);
  input[99] = 4;
  execution.invoke();
  EXPECT_EQ(output[99], 8);
}

TEST(Ownership, O4ResultsLastAsLongAsTheirCallsSay) {
  const idt::Program program(classifier());
  const idt_tensor_info port = program.outputs()[0];
  idt::Execution execution(program);
  const std::vector<float> input = noise(image);
  execution.reshape({image});
  execution.bind_input(0, input);
  const std::vector<idt_step> steps = execution.profile();
  const std::string first_kernel = steps.front().kernel;
  const void* data = nullptr;
  idt_tensor_info info;
  idt::check(idt_execution_output(execution.get(), 0, &data, &info));
  run(program, {1, 5, 9, 9});
  const auto* scores = static_cast<const float*>(data);
  EXPECT_EQ(std::vector(scores, scores + 14), expected());
  run(execution, {1, 5, 9, 9});
  EXPECT_EQ(steps.front().kernel, first_kernel);
  EXPECT_STREQ(port.name, "scores");
}

TEST(Ownership, O5AProgramIgnoresLaterChangesToItsGraph) {
  idt::Graph graph = classifier();
  const idt::Program program(graph);
  graph.output("more", idt::relu(graph.input("other", {3})));
  EXPECT_EQ(run(program, image), expected());
  EXPECT_EQ(idt::Program(graph).outputs().size(), 2);
}

TEST(Threads, T1SharedObjectsServeManyThreadsAtOnce) {
  for (const size_t workers : {1, 2}) {
    const idt::Pool pool(workers);
    const idt::WeightsCache cache;
    const idt::Workspace workspace;
    const idt::Program common(classifier(), &pool, &cache);
    std::vector<std::jthread> threads(4);
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        const idt::Program own(classifier(), &pool, &cache);
        for (const idt::Program* program : {&common, &own}) {
          idt::Execution execution(*program, &workspace);
          EXPECT_EQ(run(execution, image), expected());
          workspace.trim();
          EXPECT_EQ(run(*program, image), expected());
          EXPECT_GT(cache.bytes(), 0);
        }
      });
    }
  }
}

TEST(Threads, T2OverlappingCallsAreRefusedAndAHandleMayChangeThreads) {
  InterruptedPool host;
  const idt::Graph graph = classifier();
  size_t overlaps = 0;
  host.meanwhile = [&] {
    ++overlaps;
    EXPECT_TRUE(refused(idt_graph_add_output(graph.get(), "y", 1), "graph is in use", IDT_BUSY));
  };
  idt::Execution execution(idt::Program(graph, &host.pool));
  EXPECT_GT(std::exchange(overlaps, 0), 0);
  const auto overlap = [&] {
    ++overlaps;
    EXPECT_TRUE(refused(idt_execution_invoke(execution.get()), "execution is in use", IDT_BUSY));
  };
  host.meanwhile = [&] {
    overlap();
    std::thread(overlap).join();
  };
  std::thread([&] { EXPECT_EQ(run(execution, image), expected()); }).join();
  EXPECT_EQ(run(execution, image), expected());
  EXPECT_EQ(overlaps, 4);
}

TEST(Threads, T2AHostMayStartAnotherRunWhileItWaits) {
  InterruptedPool host;
  const idt::Workspace workspace;
  const idt::Program program(classifier(), &host.pool);
  idt::Execution outer(program, &workspace);
  size_t nested = 0;
  host.meanwhile = [&] {
    if (nested++ == 0) {
      EXPECT_EQ(run(program, image), expected());
      EXPECT_TRUE(refused(idt_workspace_trim(workspace.get()), "workspace is in use", IDT_BUSY));
    }
  };
  EXPECT_EQ(run(outer, image), expected());
  EXPECT_EQ(nested, 2);
}

TEST(Threads, T3AnotherThreadOrASignalHandlerCancels) {
  InterruptedPool host;
  idt::Execution execution(idt::Program(classifier(), &host.pool));
  static idt_execution* running = nullptr;
  running = execution.get();
  constexpr auto cancel = [](int /*signal*/) { idt_execution_set_cancelled(running, true); };
  const auto previous = std::signal(SIGINT, cancel);
  const std::vector<float> input = noise(image);
  std::vector<float> output(14);
  for (const bool by_signal : {true, false}) {
    host.meanwhile = [&] { by_signal ? void(std::raise(SIGINT)) : std::thread(cancel, 0).join(); };
    execution.reshape({image});
    execution.bind_input(0, input);
    execution.bind_output(0, output);
    EXPECT_TRUE(refused(idt_execution_invoke(running), "cancelled", IDT_CANCELLED));
    host.meanwhile = [] {};
    EXPECT_EQ(idt_execution_invoke(running), IDT_CANCELLED);
    EXPECT_EQ(output, std::vector<float>(14));
    execution.set_cancelled(false);
    EXPECT_EQ(run(execution, image), expected());
  }
  std::signal(SIGINT, previous);
}

TEST(Threads, T4EachHasItsOwnLastError) {
  idt_workspace_trim(nullptr);
  std::thread([] {
    EXPECT_STREQ(idt_last_error(), "");
    EXPECT_TRUE(refused(idt_execution_invoke(nullptr), "execution is NULL"));
  }).join();
  const idt::Workspace succeeds;
  EXPECT_STREQ(idt_last_error(), "workspace is NULL");
}

TEST(Threads, T4TheLastErrorServesWhileAThreadEnds) {
  struct Late {
    ~Late() { EXPECT_TRUE(refused(idt_execution_invoke(nullptr), "execution is NULL")); }
  };
  std::thread([] {
    thread_local const Late late;
    idt_graph* graph = nullptr;
    EXPECT_NE(idt_graph_load(std::string(9000, 'x').c_str(), &graph), IDT_OK);
    EXPECT_LT(std::string_view(idt_last_error()).size(), 4096);
  }).join();
}

// ThreadSanitizer cannot start a thread after a fork.
#if !defined(_WIN32) && !defined(__SANITIZE_THREAD__)
TEST(Threads, T5AForkedChildHasWorkersOfItsOwn) {
  const idt::Pool pool(2);
  idt::Execution execution(idt::Program(classifier(), &pool));
  ASSERT_EQ(run(execution, image), expected());
  const pid_t child = fork();
  if (child == 0) {
    _exit(run(execution, image) == expected() ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0);
}
#endif

}  // namespace
}  // namespace idaten::testing
