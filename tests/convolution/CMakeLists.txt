idaten_add_test(convolution SOURCES chain_test.cpp convolution_test.cpp
  USES idaten_runtime idaten_test_kernels)
