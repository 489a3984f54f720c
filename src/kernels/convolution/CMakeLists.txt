idaten_add_kernels(depthwise.cpp packing.cpp product.cpp store.cpp table.cpp winograd.cpp)
