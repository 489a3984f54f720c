idaten_add_test(quant SOURCES codec_test.cpp stacks_test.cpp stored_tensor_test.cpp USES idaten_quant)
