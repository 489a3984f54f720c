idaten_add_test(convolution SOURCES convolution_test.cpp USES idaten_runtime)
