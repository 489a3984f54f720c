add_executable(kernels_benchmark main.cpp graph_kernels.cpp model_kernels.cpp)
target_link_libraries(kernels_benchmark PRIVATE idaten_lowering benchmark::benchmark)
# The tests' random data.
target_include_directories(kernels_benchmark PRIVATE ${PROJECT_SOURCE_DIR}/tests)
