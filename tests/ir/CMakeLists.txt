idaten_add_test(ir SOURCES graph_test.cpp layout_test.cpp USES idaten_ir)
