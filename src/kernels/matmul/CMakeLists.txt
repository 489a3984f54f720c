idaten_add_kernels(matmul.cpp)
