idaten_add_layer(containers SOURCES metadata.cpp USES idaten_quant)
