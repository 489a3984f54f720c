idaten_add_layer(reference SOURCES evaluator.cpp operators.cpp USES idaten_ir)
