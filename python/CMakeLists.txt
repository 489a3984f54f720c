# The Python package. It is importable from the build folder's python/, and is what a wheel holds.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
find_package(nanobind CONFIG QUIET)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "Missing dependency: run ${Python_EXECUTABLE} -m pip install nanobind")
endif()

nanobind_add_module(idaten_python NB_SUPPRESS_WARNINGS NOMINSIZE
                    native/arrays.cpp native/embeddings.cpp native/graphs.cpp native/interruption.cpp
                    native/language_models.cpp native/module.cpp native/runners.cpp
                    native/session.cpp native/tflite_models.cpp)
target_link_libraries(idaten_python PRIVATE idaten_api)
target_compile_definitions(idaten_python PRIVATE IDATEN_VERSION="${PROJECT_VERSION}")
set(package ${CMAKE_CURRENT_BINARY_DIR}/idaten)
set_target_properties(idaten_python PROPERTIES OUTPUT_NAME _native
                                               LIBRARY_OUTPUT_DIRECTORY ${package})

file(MAKE_DIRECTORY ${package})
foreach(name __init__.py _arguments.py _embeddings.py _graph.py _interpreter.py _llm.py _native.pyi
             _options.py _session.py _subgraph.py py.typed)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/idaten/${name} ${package}/${name} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS idaten_python LIBRARY DESTINATION idaten)
endif()
