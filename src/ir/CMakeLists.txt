idaten_add_layer(ir SOURCES builder.cpp graph.cpp schema.cpp USES idaten_quant)
