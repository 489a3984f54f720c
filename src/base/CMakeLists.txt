idaten_add_layer(base
  SOURCES digest.cpp error.cpp file.cpp file_${idaten_system}.cpp mapped_file.cpp partial_file.cpp
          shape.cpp
  USES fmt::fmt-header-only)
# A 32-bit system otherwise refuses files over 2 GiB.
target_compile_definitions(idaten_base PRIVATE _FILE_OFFSET_BITS=64)
