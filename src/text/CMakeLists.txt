idaten_add_layer(unicode SOURCES unicode.cpp USES idaten_base PkgConfig::utf8proc)
