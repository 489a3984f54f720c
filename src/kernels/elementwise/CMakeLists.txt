idaten_add_kernels(binary.cpp cast.cpp copy.cpp images.cpp lines.cpp table.cpp unary.cpp)
