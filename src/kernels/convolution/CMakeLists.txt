idaten_add_kernels(table.cpp)
