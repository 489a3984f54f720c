idaten_add_layer(aten
  SOURCES importer.cpp node.cpp scope.cpp view.cpp
          operators/elementwise.cpp operators/image.cpp operators/indexing.cpp operators/layers.cpp
          operators/quantisation.cpp operators/reductions.cpp operators/shapes.cpp
  USES idaten_frontends)
target_compile_options(idaten_aten PRIVATE $<$<NOT:$<CONFIG:Debug>>:-Os>)
