if(NOT idaten_compact)
  target_sources(idaten_lowering PRIVATE family.cpp)
endif()
