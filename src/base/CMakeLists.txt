idaten_add_layer(base SOURCES file.cpp mapped_file.cpp shape.cpp USES fmt::fmt-header-only)
