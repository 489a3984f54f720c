# One program holds every target, since linking takes longer than starting. See scripts/fuzz.sh.
add_executable(idaten_fuzz
  graphs.cpp language_models.cpp main.cpp mutators.cpp server.cpp texts.cpp
  ${PROJECT_SOURCE_DIR}/apps/cli/graphs/npy.cpp ${PROJECT_SOURCE_DIR}/apps/cli/terminal.cpp)
target_include_directories(idaten_fuzz PRIVATE .. ${PROJECT_SOURCE_DIR}/apps/cli)
target_link_libraries(idaten_fuzz PRIVATE idaten_frontends idaten_server idaten_server_apis Boost::beast)
# The second is platform::require_memory, which main.cpp replaces.
target_link_options(idaten_fuzz PRIVATE -fsanitize=fuzzer
  LINKER:--wrap=_ZN6idaten8platform14require_memoryEmSt17basic_string_viewIcSt11char_traitsIcEE)
set_target_properties(idaten_fuzz PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
