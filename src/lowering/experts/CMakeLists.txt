if(NOT idaten_compact)
  target_sources(idaten_lowering PRIVATE linear.cpp routing.cpp schedule.cpp tiles.cpp)
endif()
