idaten_add_test(reference SOURCES evaluator_test.cpp operators_test.cpp USES idaten_reference)
