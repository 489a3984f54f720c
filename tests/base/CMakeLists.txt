idaten_add_test(base SOURCES file_test.cpp half_test.cpp shape_test.cpp USES idaten_base)
