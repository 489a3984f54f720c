// Big and little cores in one plan. Every thread here changes its kind after each task.
#include <gtest/gtest.h>

#include <atomic>

#include "platform/core_types.h"
#include "quant/codec.h"
#include "runtime/runner.h"
#include "support/each_isa.h"

namespace idaten::runtime {
namespace {

using namespace idaten::testing;

// A tier whose matmuls all lead to one format's kernel, and are counted.
template <bool InOrder>
struct Spy {
  Spy(const kernels::Isa& tier, quant::Format format)
      : kernel(tier.matmul(format)), set(*tier.kernels), isa(tier) {
    real = &tier.matmul(format);
    calls = 0;
    kernel.crossing = nullptr;
    kernel.multiply = [](const kernels::Matmul& matmul, const kernels::MatmulTask& task,
                         std::byte* scratch) {
      real->multiply(matmul, task, scratch);
      ++calls;
      platform::pretend_in_order_core(!InOrder);
    };
    floats = {kernel, kernel};
    std::ranges::fill(integers.by_format, kernel);
    set.float_matmul = &floats;
    set.bf16_matmul = &kernel;
    set.integer_matmul = &integers;
    isa.kernels = &set;
  }
  ~Spy() { platform::pretend_in_order_core({}); }

  static inline const kernels::MatmulKernel* real = nullptr;
  static inline std::atomic<size_t> calls = 0;

  kernels::MatmulKernel kernel;
  kernels::FloatMatmulKernels floats;
  kernels::IntegerMatmulKernels integers;
  kernels::KernelSet set;
  kernels::Isa isa;
};

using MixedCores = IsaTest;
INSTANTIATE_TEST_SUITE_P(, MixedCores,
                         ::testing::ValuesIn(kernels::compiled_isas().begin(),
                                             kernels::compiled_isas().end()));

TEST_P(MixedCores, ShareAMatmulAndGiveTheBitsOfEitherKindAlone) {
  kernels::Isa big = isa();
  big.in_order = nullptr;
  // A tier without a variant plays both parts, which still tests the choice between them.
  const kernels::Isa& little = isa().in_order != nullptr ? *isa().in_order : big;
  for (const quant::FormatInfo& info : quant::formats) {
    if (!quant::can_encode(info.format)) {
      continue;
    }
    Sketch sketch;
    sketch.output(sketch.project(sketch.matrix(256), 134, {.format = info.format, .segments = 3}));
    Spy<false> usual(big, info.format);
    Spy<true> in_order(little, info.format);
    usual.isa.in_order = &in_order.isa;
    Runner alone(sketch.graph, {.threads = 1, .isa = big});
    Runner mixed(sketch.graph, {.threads = 2, .isa = usual.isa});
    for (const size_t rows : {1, 3, 7, 41}) {
      const Feeds feeds = sketch.feeds(rows);
      usual.calls = in_order.calls = 0;
      ASSERT_TRUE(each(same_bits, mixed.run(feeds), alone.run(feeds)))
          << info.name << ", " << rows << " rows";
    }
    // The tallest product has more tasks than threads.
    EXPECT_GT(usual.calls, 0) << info.name;
    EXPECT_GT(in_order.calls, 0) << info.name;
  }
}

}  // namespace
}  // namespace idaten::runtime
