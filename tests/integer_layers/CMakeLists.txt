idaten_add_test(integer_layers SOURCES integer_layers_test.cpp
                USES idaten_runtime idaten_test_kernels)
