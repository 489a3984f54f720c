add_executable(idaten
  bandwidth_probe.cpp bench.cpp chat.cpp common.cpp cpu.cpp embed.cpp inspect.cpp main.cpp
  perplexity.cpp profile.cpp quantize.cpp report.cpp run.cpp serve.cpp terminal.cpp tokenize.cpp
  grammar/examples.cpp grammar/grammar.cpp
  graphs/bench.cpp graphs/engine.cpp graphs/infer.cpp graphs/inputs.cpp graphs/inspect.cpp
  graphs/memory_plan.cpp graphs/npy.cpp
  job/binding.cpp job/job.cpp job/mpi_ranks.cpp job/watchdog.cpp)
target_include_directories(idaten PRIVATE .)
target_link_libraries(idaten PRIVATE idaten_frontends idaten_hub idaten_llm idaten_server
                                     CLI11::CLI11 PkgConfig::edit)
target_compile_definitions(idaten PRIVATE IDATEN_VERSION="${PROJECT_VERSION}")
if(IDATEN_MPI AND mpi_FOUND)
  target_link_libraries(idaten PRIVATE PkgConfig::mpi)
  target_compile_definitions(idaten PRIVATE IDATEN_MPI OMPI_SKIP_MPICXX)
endif()
# To make room for changing it at installation, CMake would end the search path for libraries with
# an empty entry, which means the current folder.
set_target_properties(idaten PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
                      BUILD_WITH_INSTALL_RPATH ON INSTALL_RPATH_USE_LINK_PATH ON)
if(SKBUILD)
  install(TARGETS idaten DESTINATION ${SKBUILD_SCRIPTS_DIR})
else()
  install(TARGETS idaten)
endif()
