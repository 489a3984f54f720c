idaten_add_plugin(litert PACKAGE idaten_litert
  SOURCES builtin_options.cpp delegate.cpp host_graph.cpp kernel.cpp)
