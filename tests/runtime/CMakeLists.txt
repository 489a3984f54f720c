idaten_add_test(runtime
  SOURCES allocations.cpp cuts_test.cpp execution_test.cpp memory_planner_test.cpp
          products_test.cpp row_operators_test.cpp sharing_test.cpp sparse_test.cpp step_order_test.cpp
          weights_cache_test.cpp
  USES idaten_runtime idaten_test_kernels)

# Apart from the rest, since it needs layers above the core.
idaten_add_test(decoder SOURCES allocations.cpp decoder_test.cpp shards_test.cpp
                USES idaten_models idaten_runtime idaten_test_kernels)

idaten_add_test(ranks SOURCES ranks_test.cpp USES idaten_models idaten_runtime idaten_test_kernels)

idaten_add_test(experts SOURCES allocations.cpp experts_test.cpp
                USES idaten_runtime idaten_test_kernels)

# Apart too, so that an emulator's quick set builds no more than it runs.
idaten_add_test(mixed_cores SOURCES mixed_cores_test.cpp USES idaten_runtime idaten_test_kernels)

idaten_add_test(delta_net SOURCES delta_net_test.cpp USES idaten_runtime idaten_test_kernels)
