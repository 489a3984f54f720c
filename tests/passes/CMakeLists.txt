idaten_add_test(passes SOURCES passes_test.cpp USES idaten_passes idaten_reference)
