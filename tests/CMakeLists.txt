include(GoogleTest)

foreach(layer base platform quant kernels ir reference passes runtime graphs convolution
              elementwise integer_layers api integrations targets)
  add_subdirectory(${layer})
endforeach()

if(NOT IDATEN_CORE_ONLY)
  foreach(layer containers text/tokenizer text/grammar text/chat text/reply llm)
    add_subdirectory(${layer})
  endforeach()
endif()

# For tests/python/test_ranks.py.
if(IDATEN_MPI AND mpi_FOUND)
  add_library(log_collectives MODULE support/log_collectives.cpp)
  target_compile_definitions(log_collectives PRIVATE OMPI_SKIP_MPICXX)
  target_link_libraries(log_collectives PRIVATE PkgConfig::mpi)
  set_target_properties(log_collectives PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
endif()
