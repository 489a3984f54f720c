idaten_add_layer(base SOURCES file.cpp shape.cpp USES fmt::fmt-header-only)
