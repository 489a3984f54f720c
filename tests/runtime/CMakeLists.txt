idaten_add_test(runtime
  SOURCES allocations.cpp decoder_test.cpp execution_test.cpp memory_planner_test.cpp
  USES idaten_models idaten_runtime)
